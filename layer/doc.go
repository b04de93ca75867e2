// Package layer reads an image's layers as one file system, and writes changes
// to it as a new layer. It knows no Python and no registries.
//
// A layer is a tar of what changed, applied in order on top of those below:
//
//	a/b            replaces a/b; a directory on a directory keeps what is in it
//	a/.wh.b        a whiteout: hides a/b, but only what lower layers put there
//	a/.wh..wh..opq hides all that lower layers put in a, wherever it stands in the tar
//	a/c → a/b      a hard link: what a/b is at this moment, whatever becomes of a/b
//
// Each layer is unpacked by itself and laid over the others, as in overlayfs. So
// a/b makes a directory a, even where a lower layer has a symbolic link a.
//
// A [Scanner] streams each layer once. It keeps every header, and the content
// of text files, and believes none of it until the blob's digest is verified.
// A scan depends on the digest alone, so a [Cache] can keep it for later runs,
// in which it serves any source that shows it has the blob: see [Prover].
// The scans stack into an [FS], and [FS.Layer] turns a list of changes into a
// layer that alters nothing else.
package layer
