regctl() { command regctl --host "reg=${SRC%%/*},tls=disabled" "$@"; }
for file in "$REGISTRATION" "$PICKLE"; do
	mkdir -p "${file%/*}"
	regctl image get-file "$SRC" "$file" "$file"
done
make_layer
regctl image mod "$SRC" --layer-add tar=layer.tar --create "$DST"
