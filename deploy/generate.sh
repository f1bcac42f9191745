#!/bin/sh
# Renders the chart into deploy/manifests. With --check it changes nothing, and fails if they differ.
# HELM is the helm to use.
set -eu
deploy=$(dirname "$0")
target=$deploy/manifests/issuer-discovery.yaml

case $* in
'' | --check) ;;
*)
	echo "usage: $0 [--check]" >&2
	exit 2
	;;
esac

# These manifests take a certificate of your own, so they have no Job.
rendered=$("${HELM:-helm}" template issuer-discovery "$deploy/chart" --namespace issuer-discovery --skip-tests --set tls.secretName=issuer-discovery-tls)
manifests=$(
	echo '# Generated from deploy/chart by deploy/generate.sh. DO NOT EDIT.'
	printf '%s\n' "$rendered" | grep -v -e '^# Source: ' -e '^ *helm.sh/chart: ' -e '^ *app.kubernetes.io/managed-by: Helm$' -e '^$'
)

if [ $# -eq 0 ]; then
	printf '%s\n' "$manifests" >"$target"
elif ! printf '%s\n' "$manifests" | diff -u "$target" -; then
	echo "$target is out of step with the chart; run deploy/generate.sh" >&2
	exit 1
fi
