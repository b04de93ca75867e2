package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// A Layer is a gzipped layer that has no media type yet.
type Layer interface {
	Digest() (v1.Hash, error)
	DiffID() (v1.Hash, error)
	Size() (int64, error)
	Compressed() (io.ReadCloser, error)
	Uncompressed() (io.ReadCloser, error)
}

type typedLayer struct {
	Layer
	mediaType types.MediaType
}

func (l typedLayer) MediaType() (types.MediaType, error) { return l.mediaType, nil }

// A Step is all that one run does to an image.
type Step struct {
	Layer       Layer // nil if only the config changes
	Settings    []Setting
	Annotations map[string]string // an empty value removes one
	// CreatedBy and Comment make its entry in the history.
	CreatedBy, Comment string
	Created            time.Time // zero keeps the image's date
	// Final makes a step that cannot be popped. Its way back would hold the secret that a setting replaces.
	Final bool
}

// stepsKey is the field of the config that lists a wayBack for each step, oldest
// first. Registries and engines keep it. A build on top of the image drops it, and
// by then the steps cannot be popped anyway.
const stepsKey = "layerpatch"

const wayBackVersion = 1

// A wayBack turns a config and manifest into those that a step was pushed on, byte for byte.
type wayBack struct {
	Version  int    `json:"version"`
	Config   undone `json:"config"`
	Manifest undone `json:"manifest"`
}

type undone struct {
	Digest v1.Hash `json:"digest"`
	Undo   []undo  `json:"undo"`
}

// Push returns the image with a step on top. It may be called only on an image from [Edit] or [Image.Pop].
func (i *Image) Push(step Step) (*Image, error) {
	pushed := &Image{base: i.base, kept: i.kept}
	config, manifest := newDocument(i.config), newDocument(i.manifest)
	if n := len(members(config.get("rootfs", "diff_ids"))); n != i.kept {
		config.fail("it lists %d layers, and the manifest %d", n, i.kept)
	}
	if step.Layer != nil {
		if err := pushed.addLayer(step.Layer, config, manifest); err != nil {
			return nil, err
		}
	}
	for _, s := range step.Settings {
		config.apply(s)
	}
	config.date(step)
	manifest.forget("config")
	manifest.deleteWithHolder("annotations", sociIndexKey)
	for _, key := range slices.Sorted(maps.Keys(step.Annotations)) {
		if value := step.Annotations[key]; value != "" {
			manifest.set(value, "annotations", key)
		} else {
			manifest.deleteWithHolder("annotations", key)
		}
	}
	if !step.Final {
		config.append(wayBack{wayBackVersion, undone{Digest(i.config), config.undo}, undone{Digest(i.manifest), manifest.undo}}, stepsKey)
	}
	var err error
	if pushed.config, err = config.bytes(); err != nil {
		return nil, fmt.Errorf("config of %s: %w", Digest(i.manifest), err)
	}
	manifest.redescribe(pushed.config, "config")
	if pushed.manifest, err = manifest.bytes(); err != nil {
		return nil, fmt.Errorf("manifest %s: %w", Digest(i.manifest), err)
	}
	return pushed, nil
}

func (i *Image) addLayer(layer Layer, config, manifest *document) error {
	family, err := i.MediaType()
	digest, digestErr := layer.Digest()
	diffID, diffErr := layer.DiffID()
	size, sizeErr := layer.Size()
	top := typedLayer{layer, types.OCILayer}
	if family == types.DockerManifestSchema2 {
		top.mediaType = types.DockerLayer
	}
	i.top = top
	config.append(diffID, "rootfs", "diff_ids")
	manifest.append(map[string]any{"mediaType": top.mediaType, "digest": digest, "size": size}, "layers")
	return cmp.Or(err, digestErr, diffErr, sizeErr)
}

// date gives a config the step's date and its entry in the history, which has one for every layer or for none.
func (d *document) date(step Step) {
	if !step.Created.IsZero() {
		d.set(step.Created.UTC().Format(time.RFC3339), "created")
	}
	if len(members(d.get("history"))) == 0 {
		return
	}
	entry := map[string]any{"created_by": step.CreatedBy, "comment": step.Comment}
	if date := d.get("created"); date.Exists() {
		entry["created"] = json.RawMessage(date.Raw)
	}
	if step.Layer == nil {
		entry["empty_layer"] = true
	}
	d.append(entry, "history")
}

// Pop returns the image that the last step was pushed on. It returns nil if
// there is no step, or if another tool has changed the config since.
func (i *Image) Pop() *Image {
	config := newDocument(i.config)
	steps := members(config.get(stepsKey))
	var back wayBack
	if len(steps) == 0 || json.Unmarshal([]byte(steps[len(steps)-1].value.Raw), &back) != nil || back.Version != wayBackVersion {
		return nil
	}
	config.deleteWithHolder(stepsKey, strconv.Itoa(len(steps)-1))
	popped := &Image{base: i.base}
	var ok bool
	if popped.config, ok = config.undone(back.Config.Undo); !ok || Digest(popped.config) != back.Config.Digest {
		return nil
	}
	popped.kept = len(members(newDocument(popped.config).get("rootfs", "diff_ids")))
	if added := i.Depth() - popped.kept; added != 0 && added != 1 {
		return nil
	}
	if popped.manifest = i.manifestBefore(popped, back.Manifest); popped.manifest == nil {
		return nil
	}
	return popped
}

func (i *Image) manifestBefore(popped *Image, back undone) []byte {
	d := newDocument(i.manifest)
	d.redescribe(popped.config, "config")
	for range 2 { // as it is, and without the annotation that a mirror adds after the step
		if raw, ok := d.undone(back.Undo); ok && Digest(raw) == back.Digest {
			return raw
		}
		d.deleteWithHolder("annotations", MirrorKey)
	}
	// The manifest has been written anew since, as docker save does. The image's ID, which is its config's, still comes back.
	return i.shorten(d, popped)
}

// shorten makes a manifest that of a popped image, whose config it describes already.
func (i *Image) shorten(d *document, popped *Image) []byte {
	if popped.kept < i.Depth() {
		d.delete("layers", strconv.Itoa(popped.kept))
	}
	if label := newDocument(popped.config).get("config", "Labels", SummaryKey); label.Exists() {
		d.set(label.Str, "annotations", SummaryKey)
	} else {
		d.deleteWithHolder("annotations", SummaryKey)
	}
	if d.err != nil {
		return nil
	}
	return []byte(d.text)
}

// Drop is Pop for a step that kept no way back, as the first releases did not. Its
// layer is known by the last entry of the history, and summary is the label without it.
// The result has the layers and settings of the step's source, in other bytes.
func (i *Image) Drop(comment, summary string) *Image {
	config := newDocument(i.config)
	history := members(config.get("history"))
	if len(history) == 0 || i.kept == 0 || history[len(history)-1].value.Get("comment").Str != comment {
		return nil
	}
	// A tool may have added a layer without an entry, and then the top layer is not the step's.
	if ofLayers := slices.DeleteFunc(slices.Clone(history), func(m member) bool { return m.value.Get("empty_layer").Bool() }); len(ofLayers) != i.kept {
		return nil
	}
	config.delete("history", strconv.Itoa(len(history)-1))
	config.delete("rootfs", "diff_ids", strconv.Itoa(i.kept-1))
	if summary == "" {
		config.deleteWithHolder("config", "Labels", SummaryKey)
	} else {
		config.set(summary, "config", "Labels", SummaryKey)
	}
	dropped := &Image{base: i.base, kept: i.kept - 1, config: []byte(config.text)}
	manifest := newDocument(i.manifest)
	manifest.redescribe(dropped.config, "config")
	manifest.deleteWithHolder("annotations", MirrorKey)
	if dropped.manifest = i.shorten(manifest, dropped); dropped.manifest == nil {
		return nil
	}
	return dropped
}

// SummaryKey is the label, and the annotation, in which a patched image lists its patches.
const SummaryKey = "layerpatch.patches"
