package manifest

import (
	"slices"
	"strconv"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// ociTypes has the OCI name of each of Docker's media types. The content is the same.
var ociTypes = map[types.MediaType]types.MediaType{
	types.DockerManifestList:                            types.OCIImageIndex,
	types.DockerManifestSchema2:                         types.OCIManifestSchema1,
	types.DockerConfigJSON:                              types.OCIConfigJSON,
	types.DockerLayer:                                   types.OCILayer,
	types.DockerUncompressedLayer:                       types.OCIUncompressedLayer,
	types.DockerForeignLayer:                            types.OCIRestrictedLayer,
	"application/vnd.docker.image.rootfs.diff.tar.zstd": types.OCILayerZStd,
}

// ToOCI returns an image or index with OCI media types in place of Docker's, or nil if it has none of those.
// An attestation of a converted image is dropped, since it names the old digest.
func ToOCI(artifact Artifact) (Artifact, error) {
	switch artifact := artifact.(type) {
	case v1.ImageIndex:
		return indexToOCI(artifact)
	case v1.Image:
		raw, changed, err := retype(artifact)
		if err != nil || !changed {
			return nil, err
		}
		img, err := Edit(artifact)
		if err != nil {
			return nil, err
		}
		return ociImage{img.withManifest(raw)}, nil
	}
	return nil, nil
}

func indexToOCI(index v1.ImageIndex) (Artifact, error) {
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	entries, converted := make([]Entry, len(listed.Manifests)), map[string]bool{}
	for i, desc := range listed.Manifests {
		child, err := Child(index, desc)
		if err == nil {
			entries[i].New, err = ToOCI(child)
		}
		if err != nil {
			return nil, err
		}
		converted[desc.Digest.String()] = entries[i].New != nil
	}
	for i, desc := range listed.Manifests {
		entries[i].Drop = converted[desc.Annotations["vnd.docker.reference.digest"]]
	}
	edited, err := EditIndex(index, entries)
	if err != nil {
		return nil, err
	} else if edited != nil {
		index = edited
	}
	raw, changed, err := retype(index)
	if err != nil || !changed && edited == nil {
		return nil, err
	}
	return ociIndex{&Index{base: index, manifest: raw}}, nil
}

// retype returns an artifact's manifest with the OCI name of its own type and of each descriptor's.
func retype(artifact Artifact) (raw []byte, changed bool, err error) {
	if raw, err = artifact.RawManifest(); err != nil {
		return nil, false, err
	}
	d := newDocument(raw)
	holders := [][]string{nil, {"config"}}
	for _, list := range []string{"layers", "manifests"} {
		for i := range members(d.get(list)) {
			holders = append(holders, []string{list, strconv.Itoa(i)})
		}
	}
	for _, holder := range holders {
		path := append(slices.Clip(holder), "mediaType")
		if oci, ok := ociTypes[types.MediaType(d.get(path...).Str)]; ok {
			d.set(oci, path...)
			changed = true
		}
	}
	raw, err = d.bytes()
	return raw, changed, err
}

// Child returns the image or index that desc names in an index, or nil if desc is of another type.
func Child(index v1.ImageIndex, desc v1.Descriptor) (Artifact, error) {
	switch {
	case desc.MediaType.IsIndex():
		return index.ImageIndex(desc.Digest)
	case desc.MediaType.IsImage():
		return index.Image(desc.Digest)
	}
	return nil, nil
}

type (
	ociImage struct{ *Image }
	ociIndex struct{ *Index }
)

func (ociImage) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
func (ociIndex) MediaType() (types.MediaType, error) { return types.OCIImageIndex, nil }
