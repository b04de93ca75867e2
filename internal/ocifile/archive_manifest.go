package ocifile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/interruptible"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/rs/zerolog"
)

// dockerManifest returns the manifest.json that goes with an index, and the
// blobs that only it needs. Docker without the containerd store, podman,
// skopeo and crane read this file and not index.json.
func (w *archiveWriter) dockerManifest(ctx context.Context, index *fileIndex) ([]dockerItem, []v1.Descriptor, error) {
	items := []dockerItem{}
	var blobs []v1.Descriptor
	position := map[v1.Hash]int{}
	for _, entry := range index.entries {
		if _, ok := position[entry.Digest]; !ok {
			image, ok, err := w.dockerImage(ctx, entry)
			if err != nil {
				return nil, nil, err
			} else if !ok {
				continue
			}
			item, layers, err := w.dockerItem(ctx, image)
			if err != nil {
				return nil, nil, err
			}
			position[entry.Digest] = len(items)
			items, blobs = append(items, item), append(blobs, layers...)
		}
		if name := entry.Annotations[imageNameAnnotation]; name != "" {
			item := &items[position[entry.Digest]]
			item.RepoTags = append(item.RepoTags, name)
		}
	}
	return items, blobs, nil
}

// dockerImage picks the one image that manifest.json can give a name to. It prefers
// linux/amd64 on every machine, so that all machines write the same archive.
func (w *archiveWriter) dockerImage(ctx context.Context, entry fileEntry) (v1.Descriptor, bool, error) {
	images, err := blobSource(w.open).images(entry.Descriptor)
	if err != nil || len(images) == 0 {
		return v1.Descriptor{}, false, err
	}
	image := images[max(0, slices.IndexFunc(images, func(d v1.Descriptor) bool {
		return d.Platform != nil && d.Platform.OS == "linux" && d.Platform.Architecture == "amd64"
	}))]
	if len(images) > 1 && image.Platform != nil {
		zerolog.Ctx(ctx).Warn().Stringer("platform", image.Platform).
			Msg("the archive holds every platform, but skopeo, crane and Docker without the containerd store load only this one")
	}
	return image, true, nil
}

func (w *archiveWriter) dockerItem(ctx context.Context, image v1.Descriptor) (item dockerItem, layers []v1.Descriptor, err error) {
	blobs := blobSource(w.open)
	manifest, err := blobs.links(image)
	if err != nil {
		return item, nil, err
	}
	if manifest.Config == nil {
		return item, nil, fmt.Errorf("image %s has no config", image.Digest)
	}
	var config dockerConfig
	if _, err := blobs.decode(manifest.Config.Digest, &config); err != nil {
		return item, nil, err
	}
	if item.Config, err = blobFileName(manifest.Config.Digest); err != nil {
		return item, nil, err
	}
	diffIDs := config.RootFS.DiffIDs
	if len(diffIDs) != len(manifest.Layers) {
		return item, nil, fmt.Errorf("image %s has %d layers, but its config has %d", image.Digest, len(manifest.Layers), len(diffIDs))
	}
	item.Layers, item.LayerSources = []string{}, map[v1.Hash]v1.Descriptor{}
	for i, layer := range manifest.Layers {
		if descriptor.IsForeign(layer) {
			item.LayerSources[diffIDs[i]] = layer
		} else if manifest.Layers[0].Digest == diffIDs[0] && layer.Digest != diffIDs[i] {
			// If the first layer is a plain tar, as from "docker save", crane reads all
			// layers as plain tars. So the gzipped layer of a patch needs a plain copy.
			if layer, err = w.stagePlain(ctx, layer, diffIDs[i]); err != nil {
				return item, nil, err
			}
			layers = append(layers, layer)
		}
		name, err := blobFileName(layer.Digest)
		if err != nil {
			return item, nil, err
		}
		item.Layers = append(item.Layers, name)
	}
	return item, layers, nil
}

// stagePlain stages a layer's plain tar beside the layer.
func (w *archiveWriter) stagePlain(ctx context.Context, layer v1.Descriptor, diffID v1.Hash) (v1.Descriptor, error) {
	plain := v1.Descriptor{MediaType: types.OCIUncompressedLayer, Digest: diffID}
	// A tar header needs the size, which only a first pass can tell.
	err := w.decompress(layer, func(r io.Reader) (err error) {
		plain.Size, err = io.Copy(io.Discard, interruptible.Reader(ctx, io.LimitReader(r, maxSpoolSize)))
		if plain.Size == maxSpoolSize {
			return fmt.Errorf("over the limit of %d GiB", maxSpoolSize>>30)
		}
		return err
	})
	if err == nil {
		err = w.decompress(layer, func(r io.Reader) error { return w.put(ctx, plain, r) })
	}
	if err != nil {
		return plain, fmt.Errorf("layer %s: %w", layer.Digest, err)
	}
	return plain, nil
}

func (w *archiveWriter) decompress(layer v1.Descriptor, read func(io.Reader) error) error {
	f, err := w.open(layer.Digest)
	if err != nil {
		return err
	}
	defer f.Close()
	switch layerTypeOf(f) {
	case types.OCILayer:
		r, err := gzip.NewReader(f)
		if err != nil {
			return err
		}
		return read(r)
	case types.OCILayerZStd:
		r, err := zstd.NewReader(f)
		if err != nil {
			return err
		}
		defer r.Close()
		return read(r)
	default:
		return errors.New("it is a plain tar, but not the one that the config names")
	}
}
