#!/bin/sh
# sign.sh SRC DST KEY patches an image and signs the result with cosign 3.
# KEY is a file from "cosign generate-key-pair", unlocked by $COSIGN_PASSWORD.
set -eu

# This is NAME@DIGEST, so the signature is for what was pushed even if the tag moves.
image=$(layerpatch apply "$1" "$2")

# The last three flags keep the signature out of Sigstore's public log. Verify it with
#   cosign verify --key cosign.pub --insecure-ignore-tlog --new-bundle-format=false DST
cosign sign --yes --key "$3" --tlog-upload=false --use-signing-config=false --new-bundle-format=false "$image"
echo "$image"
