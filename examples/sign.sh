#!/bin/sh
# sign.sh SRC DST KEY patches an image and signs the result with cosign 3.
# KEY is a file from "cosign generate-key-pair", unlocked by $COSIGN_PASSWORD.
set -eu

# This is NAME@DIGEST, so the signature is for what was pushed even if the tag moves.
image=$(layerpatch apply "$1" "$2")

# Two configs that name no service keep the signature out of Sigstore's public log. Verify it with
#   cosign verify --key cosign.pub --insecure-ignore-tlog DST
configs=$(mktemp -d)
trap 'rm -r "$configs"' EXIT
cosign signing-config create --out "$configs/signing.json"
cosign trusted-root create --out "$configs/root.json"
cosign sign --yes --key "$3" --signing-config "$configs/signing.json" --trusted-root "$configs/root.json" "$image"
echo "$image"
