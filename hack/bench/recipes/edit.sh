# The hand-made fix that every peer recipe calls, on the root directory $1.
edit() {
	sed -i -e '/^ *assert fn not in handlers, fn$/d' \
		-e 's/^ *handlers\[fn\] = handler$/&  # dwct: idempotent registration/' "$1/$REGISTRATION"
	sed -i -e '/field_values = /s/for f in fields)/for f in fields if f.init)/' "$1/$PICKLE"
}

# Edits the two files in the current directory, and makes them a layer.
make_layer() {
	edit .
	tar -cf layer.tar "$REGISTRATION" "$PICKLE"
}
