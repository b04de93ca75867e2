# It is told the layer too, and checks no digest.
curl --silent --fail "$LAYER_URL" | $DECOMPRESS | tar -x $TAR_FLAGS "$REGISTRATION" "$PICKLE"
make_layer
crane append --base "$SRC" --new_layer layer.tar --new_tag "$DST"
