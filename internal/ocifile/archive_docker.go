package ocifile

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/interruptible"
	"github.com/layerpatch/layerpatch/internal/manifest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const zstdMagic = "\x28\xb5\x2f\xfd"

// A dockerItem is one image in manifest.json, which is all that an archive had
// before Docker 25: the names of its files, and no manifest.
type dockerItem struct {
	Config   string
	RepoTags []string
	Layers   []string
	// LayerSources describes foreign layers, by diff ID.
	LayerSources map[v1.Hash]v1.Descriptor `json:",omitempty"`
}

// readDockerManifest makes an index from manifest.json, unless index.json lists the same images.
func (r *Reader) readDockerManifest(ctx context.Context, raw []byte) error {
	items, err := decodeList[dockerItem](raw)
	if err != nil || len(items) == 0 || r.indexCovers(items) {
		return err
	}
	r.index.entries = nil
	importer := dockerImporter{r, map[int64]dockerConfig{}, map[int64]v1.Hash{}}
	total := 0
	for _, item := range items {
		if total += len(item.Layers) + len(item.RepoTags); total > maxArchiveEntries {
			return fmt.Errorf("over the limit of %d layers and names", maxArchiveEntries)
		}
		desc, err := importer.manifest(ctx, item)
		if err != nil {
			return err
		}
		r.index.entries = append(r.index.entries, item.entries(desc)...)
	}
	return nil
}

// indexCovers reports whether index.json has the images of manifest.json. Some
// versions of Docker leave it empty for an image without a name.
func (r *Reader) indexCovers(items []dockerItem) bool {
	if len(r.index.entries) == 0 {
		return false
	}
	names := map[string]bool{}
	for _, entry := range r.index.entries {
		names[fullDockerName(entry.name())] = true
	}
	return !slices.ContainsFunc(items, func(item dockerItem) bool {
		return slices.ContainsFunc(item.RepoTags, func(tag string) bool { return !names[fullDockerName(tag)] })
	})
}

// entries returns what index.json would say of the item.
func (item dockerItem) entries(desc v1.Descriptor) []fileEntry {
	if len(item.RepoTags) == 0 {
		return []fileEntry{{Descriptor: desc}}
	}
	entries := make([]fileEntry, len(item.RepoTags))
	for i, name := range item.RepoTags {
		var err error
		if desc.Annotations, err = dockerAnnotations(name, name); err != nil {
			desc.Annotations = map[string]string{imageNameAnnotation: name}
		}
		entries[i].Descriptor = desc
	}
	return entries
}

// A dockerImporter makes manifests for the items of manifest.json. It reads
// no file of an archive twice, however many items and links lead to it.
type dockerImporter struct {
	*Reader
	configs map[int64]dockerConfig // by the file's offset
	digests map[int64]v1.Hash
}

type dockerConfig struct {
	desc   v1.Descriptor
	RootFS struct {
		DiffIDs []v1.Hash `json:"diff_ids"`
	}
}

// manifest uses OCI media types, as Docker 25 does: Docker's own have none for
// a plain tar that every registry and runtime knows.
func (d dockerImporter) manifest(ctx context.Context, item dockerItem) (v1.Descriptor, error) {
	config, err := d.config(item.Config)
	if err != nil {
		return v1.Descriptor{}, err
	}
	diffIDs := config.RootFS.DiffIDs
	if len(diffIDs) != len(item.Layers) {
		return v1.Descriptor{}, fmt.Errorf("%d layers are listed for %s, which has %d", len(item.Layers), item.Config, len(diffIDs))
	}
	layers := make([]v1.Descriptor, len(diffIDs))
	for i, diffID := range diffIDs {
		if source := item.LayerSources[diffID]; len(source.URLs) > 0 {
			layers[i] = source
			if source.MediaType == types.DockerForeignLayer {
				layers[i].MediaType = types.OCIRestrictedLayer
			}
			// docker save writes the plain tar, which is then the only copy at hand, and has another digest.
			if held, err := d.layer(ctx, item.Layers[i], diffID); err == nil && held.Digest != source.Digest {
				layers[i] = held
			}
		} else if layers[i], err = d.layer(ctx, item.Layers[i], diffID); err != nil {
			return v1.Descriptor{}, err
		}
	}
	return d.invent(types.OCIManifestSchema1,
		v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config.desc, Layers: layers})
}

func (d dockerImporter) config(name string) (dockerConfig, error) {
	f, err := d.files.open(name)
	if err != nil {
		return dockerConfig{}, err
	}
	_, offset, _ := f.Outer()
	config, ok := d.configs[offset]
	if ok {
		return config, nil
	}
	raw, err := f.decode(name, &config)
	if err != nil {
		return config, err
	}
	digest := manifest.Digest(raw)
	if claimed, ok := digestInName(name); ok && claimed != digest {
		return config, fmt.Errorf("%s is corrupt: its digest is %s", name, digest)
	}
	config.desc = v1.Descriptor{MediaType: types.OCIConfigJSON, Digest: digest, Size: int64(len(raw))}
	d.alias(digest, name)
	d.configs[offset] = config
	return config, nil
}

// layer describes a layer without reading it where it can. Whoever reads it later verifies the digest.
func (d dockerImporter) layer(ctx context.Context, name string, diffID v1.Hash) (v1.Descriptor, error) {
	f, err := d.files.open(name)
	if err != nil {
		return v1.Descriptor{}, err
	}
	defer f.Close()
	desc := v1.Descriptor{MediaType: layerTypeOf(f), Digest: diffID, Size: f.Size()}
	if desc.MediaType != types.OCIUncompressedLayer {
		var ok bool
		if desc.Digest, ok = digestInName(name); !ok || desc.Digest == diffID {
			if desc.Digest, err = d.hash(ctx, f); err != nil {
				return desc, err
			}
		}
	}
	d.alias(desc.Digest, name)
	return desc, nil
}

func (d dockerImporter) hash(ctx context.Context, f treeFile) (v1.Hash, error) {
	_, offset, _ := f.Outer()
	digest, ok := d.digests[offset]
	if ok {
		return digest, nil
	}
	digest, _, err := v1.SHA256(interruptible.Reader(ctx, f))
	d.digests[offset] = digest
	return digest, err
}

func (d dockerImporter) alias(digest v1.Hash, name string) {
	files := d.files
	d.aliases.Store(digest, func() (treeFile, error) { return files.open(name) })
}

// layerTypeOf goes by a layer's first bytes, since crane names every layer .tar.gz.
func layerTypeOf(f io.ReaderAt) types.MediaType {
	switch {
	case startsWith(f, gzipMagic):
		return types.OCILayer
	case startsWith(f, zstdMagic):
		return types.OCILayerZStd
	}
	return types.OCIUncompressedLayer
}

// digestInName returns the digest in blobs/sha256/HEX, sha256:HEX, HEX.json or HEX.tar.gz.
func digestInName(name string) (v1.Hash, bool) {
	hex := strings.TrimPrefix(path.Base(name), "sha256:")
	hex = strings.TrimSuffix(strings.TrimSuffix(hex, ".json"), ".tar.gz")
	digest, err := v1.NewHash("sha256:" + hex)
	return digest, err == nil
}
