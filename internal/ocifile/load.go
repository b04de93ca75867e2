package ocifile

import (
	"context"
	"encoding/json"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// A Load collects verified blobs in the temporary directory, for an archive
// that goes straight into a Docker engine. Close removes them.
type Load struct{ *blobStage }

// NewLoad returns a Load without blobs.
func NewLoad() (Load, error) {
	stage, err := newBlobStage(os.TempDir())
	return Load{stage}, err
}

// WriteArchive writes an image as "docker load" reads it, with the given names. The
// first held layers are listed but left out: an engine that has them does not look for them.
//
// There is no index.json. Docker's containerd store would take an index whose
// blobs are missing, whereas it refuses a manifest.json that lists missing files.
func (l Load) WriteArchive(ctx context.Context, w io.Writer, image *descriptor.Links, held int, names []string) (err error) {
	item := dockerItem{RepoTags: names, Layers: make([]string, len(image.Layers))}
	if item.Config, err = blobFileName(image.Config.Digest); err != nil {
		return err
	}
	for i, layer := range image.Layers {
		if item.Layers[i], err = blobFileName(layer.Digest); err != nil {
			return err
		}
	}
	list, err := json.Marshal([]dockerItem{item})
	if err != nil {
		return err
	}
	blobs := append([]v1.Descriptor{*image.Config}, image.Layers[held:]...)
	return archivePlan{stage: l.blobStage, blobs: blobs, files: []namedBytes{{dockerManifestFile, list}}, keep: true}.writeTo(ctx, w)
}
