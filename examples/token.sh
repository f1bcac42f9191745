#!/bin/sh
# Prints a token like the one that kube-apiserver would sign with an RSA key, for trying things without a cluster.
# It is for the service account shop/checkout, and lasts an hour.
set -eu
if [ $# -ne 3 ]; then
	echo "usage: token.sh PRIVATE_KEY_FILE ISSUER AUDIENCE" >&2
	exit 2
fi
key=$1
issuer=$2
audience=$3
now=$(date +%s)
openssl rsa -in "$key" -noout

base64url() { openssl base64 -A | tr '+/' '-_' | tr -d '='; }

kid=$(openssl pkey -in "$key" -pubout -outform DER | openssl dgst -sha256 -binary | base64url)
header=$(printf '{"alg":"RS256","kid":"%s"}' "$kid" | base64url)
claims=$(base64url <<END
{
  "iss": "$issuer", "aud": ["$audience"], "sub": "system:serviceaccount:shop:checkout",
  "iat": $now, "nbf": $now, "exp": $((now + 3600)),
  "kubernetes.io": {"namespace": "shop", "serviceaccount": {"name": "checkout", "uid": "7d0c1c1e-3f4b-4a55-9b1e-5a2f0c6d8e90"}}
}
END
)
signature=$(printf '%s.%s' "$header" "$claims" | openssl dgst -sha256 -sign "$key" | base64url)
echo "$header.$claims.$signature"
