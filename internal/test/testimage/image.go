package testimage

import (
	"bytes"
	"compress/gzip"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Gzip compresses data.
func Gzip(data []byte) []byte {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	must(w.Write(data))
	check(w.Close())
	return buf.Bytes()
}

// Image returns an OCI image for linux/amd64, with a gzipped layer for each list of entries.
func Image(layers ...[]Entry) v1.Image { return ImageFor("linux/amd64", layers...) }

// ImageFor is Image for another platform.
func ImageFor(platform string, layers ...[]Entry) v1.Image {
	p := must(v1.ParsePlatform(platform))
	img := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	img = must(mutate.ConfigFile(img, &v1.ConfigFile{
		OS: p.OS, Architecture: p.Architecture, Variant: p.Variant, Created: v1.Time{Time: Epoch}, RootFS: v1.RootFS{Type: "layers"},
	}))
	for _, entries := range layers {
		blob := Gzip(Tar(entries...))
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(blob)), nil }
		img = must(mutate.AppendLayers(img, must(tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer)))))
	}
	return img
}

// Index returns an OCI index of images, each under its own platform.
func Index(images ...v1.Image) v1.ImageIndex {
	var idx v1.ImageIndex = empty.Index
	for _, img := range images {
		idx = mutate.AppendManifests(idx, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: must(img.ConfigFile()).Platform()}})
	}
	return idx
}
