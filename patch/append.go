package patch

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/layer"
)

// maxLayers is the depth at which Docker refuses to run an image.
const maxLayers = 125

// sociIndexKey ties an image to a lazy-pull index of its layers, which knows nothing of a new one.
const sociIndexKey = "com.amazon.soci.index-digest"

// appendLayer sets the job's result. It edits the raw manifest and config,
// because mutate.Append drops the fields that it does not know.
func (job *imageJob) appendLayer(top *newLayer, record Provenance, created time.Time) error {
	if n := len(job.manifest.Layers); n >= maxLayers {
		return fmt.Errorf("%w of %d layers: the image has %d, and Docker cannot run one with more; squash some first", layer.ErrLimit, maxLayers, n)
	}
	mediaType, err := job.source.MediaType()
	if err != nil {
		return err
	}
	top.mediaType = types.OCILayer
	if mediaType == types.DockerManifestSchema2 {
		top.mediaType = types.DockerLayer
	}
	provenance, err := appendProvenance(job.config.Config.Labels[ProvenanceKey], record)
	if err != nil {
		return err
	}

	patched := &patchedImage{base: job.source, top: top}
	if patched.config, err = job.editConfig(top.diffID, record, provenance, created); err != nil {
		return fmt.Errorf("config of %s: %w", record.Source, err)
	}
	raw, err := job.source.RawManifest()
	if err != nil {
		return err
	}
	manifest := parseObject(raw)
	manifest.edit("config", func(desc object) { redescribe(desc, patched.config) })
	manifest.append("layers", map[string]any{"mediaType": top.mediaType, "digest": top.digest, "size": top.size})
	manifest.edit("annotations", func(annotations object) {
		delete(annotations.fields, sociIndexKey)
		annotations.set(ProvenanceKey, provenance)
	})
	if patched.manifest, err = manifest.bytes(); err != nil {
		return fmt.Errorf("manifest %s: %w", record.Source, err)
	}
	job.result, job.report.NewDigest, job.report.LayerSize = patched, digestOf(patched.manifest).String(), top.size
	return nil
}

func (job *imageJob) editConfig(diffID v1.Hash, record Provenance, provenance string, created time.Time) ([]byte, error) {
	raw, err := job.source.RawConfigFile()
	if err != nil {
		return nil, err
	}
	config := parseObject(raw)
	config.edit("rootfs", func(rootfs object) {
		if n := len(rootfs.list("diff_ids")); n != len(job.manifest.Layers) {
			config.fail(fmt.Errorf("it lists %d layers, and the manifest %d", n, len(job.manifest.Layers)))
		}
		rootfs.append("diff_ids", diffID)
	})
	config.edit("config", func(runtime object) {
		runtime.edit("Labels", func(labels object) { labels.set(ProvenanceKey, provenance) })
	})
	if !created.IsZero() {
		config.set("created", created.UTC().Format(time.RFC3339))
	}
	// History has an entry for every layer or for none.
	if len(config.list("history")) > 0 {
		step := map[string]any{"created_by": "layerpatch: " + strings.Join(record.Rules, ", "), "comment": "applied to " + record.Source}
		if date := config.fields["created"]; date != nil {
			step["created"] = date
		}
		config.append("history", step)
	}
	return config.bytes()
}

// redescribe points a descriptor at new content.
func redescribe(desc object, content []byte) {
	desc.set("digest", digestOf(content))
	desc.set("size", len(content))
	delete(desc.fields, "data") // the old content, inline
	delete(desc.fields, "urls")
	desc.edit("annotations", func(annotations object) { delete(annotations.fields, sociIndexKey) })
}

func digestOf(content []byte) v1.Hash {
	sum := sha256.Sum256(content)
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum[:])}
}
