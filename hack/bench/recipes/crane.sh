crane export "$SRC" - | tar -x $TAR_FLAGS "$REGISTRATION" "$PICKLE"
make_layer
crane append --base "$SRC" --new_layer layer.tar --new_tag "$DST"
