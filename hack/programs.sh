#!/bin/sh
# Puts the other parties' programs that the tests run in bin/. It needs Debian 12 with current package lists,
# micromamba and npm. It installs nothing, because installing a Debian server starts it.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
bin=$root/bin
rm -rf "$bin/_debian" "$bin/_conda" "$bin/_npm"
mkdir -p "$bin/_debian/archives/partial" "$bin/_npm"

echo "==> unpacking Debian's packages"
cd "$bin/_debian"
# These come with whichever of their dependencies the machine lacks.
apt-get install -qq --yes --download-only --reinstall --no-install-recommends \
	-o Dir::Cache::archives="$PWD/archives" -o APT::Sandbox::User=root \
	nginx haproxy apache2-bin libapache2-mod-auth-openidc pebble wrk libfaketime \
	containerd runc containernetworking-plugins iptables conntrack iproute2 buildah busybox-static
(cd archives && apt-get download -qq -o APT::Sandbox::User=root prometheus)
for package in archives/*.deb; do dpkg-deb --extract "$package" .; done
rm -r archives
libraries=$(echo "$PWD"/usr/lib/*-linux-gnu "$PWD"/lib/*-linux-gnu | tr ' ' :)
for program in sbin/nginx sbin/haproxy sbin/apache2 bin/pebble bin/wrk bin/promtool; do
	cat >"$bin/${program#*/}" <<-END
		#!/bin/sh
		LD_LIBRARY_PATH='$libraries' LUA_PATH='$(echo "$PWD"/usr/share/luajit-*)/?.lua;;' exec '$PWD/usr/$program' "\$@"
	END
	chmod +x "$bin/${program#*/}"
done

echo "==> installing conda-forge's packages"
micromamba create --yes --quiet --prefix "$bin/_conda" --override-channels --channel conda-forge \
	seaweedfs=4.18 vault=2.0.1 traefik=3.7.1 caddy=2.11.2 coredns=1.8.4 \
	kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 \
	python=3.13 pyjwt=2.15.1 cryptography
for program in weed vault traefik caddy kubectl python; do ln -sf "_conda/bin/$program" "$bin/$program"; done

echo "==> installing npm's packages"
npm install --silent --prefix "$bin/_npm" --ignore-scripts --no-audit --no-fund \
	azurite@3.35.0 jose@6.3.1 jwks-rsa@4.1.0 jsonwebtoken@9.0.3 openid-client@6.9.1
ln -sf _npm/node_modules/.bin/azurite-blob "$bin/azurite-blob"
