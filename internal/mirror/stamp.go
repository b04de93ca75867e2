package mirror

import (
	"bytes"
	"encoding/json"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/store"
)

// stampKey is the annotation that holds a stamp.
const stampKey = manifest.MirrorKey

const stampVersion = 1

// A stamp says what a result was made from. It names no tag, destination or date,
// so that a source gets one digest wherever to and whenever it is mirrored.
type stamp struct {
	Version int     `json:"version"`
	Source  v1.Hash `json:"source"`
	// From is the origin of the entry that wrote it. The first layerpatch left it out.
	From   string `json:"from,omitempty"`
	Recipe string `json:"recipe,omitempty"`
	// Missing says that some rule's package is not in the image, which copy-if-missing allowed.
	Missing bool `json:"missing,omitempty"`
	// Anchor is what anchorOf gave for the source. With it, a shard knows its tags without pulling them.
	Anchor v1.Hash `json:"anchor,omitzero"`
	// Seal is the SHA-256 of the manifest with blankSeal in the seal's place. An image
	// that someone builds on a result inherits its annotations, but breaks the seal.
	Seal string `json:"seal,omitempty"`
}

// blankSeal stands in for the seal while that is computed. The source cannot contain it, as no manifest can hold its own digest.
func (s stamp) blankSeal() string { return "seal-" + s.Source.Hex }

func (s stamp) annotations() map[string]string {
	s.Version = stampVersion
	text, _ := json.Marshal(s) // strings and numbers cannot fail
	return map[string]string{stampKey: string(text)}
}

// readStamp returns a manifest's stamp, if it has one that was made for this very manifest.
func readStamp(raw []byte) (s stamp, ok bool) {
	if json.Unmarshal([]byte(annotationOf(raw, stampKey)), &s) != nil {
		return stamp{}, false
	}
	blank := bytes.Replace(raw, []byte(s.Seal), []byte(s.blankSeal()), 1)
	return s, s.Version == stampVersion && manifest.Digest(blank).Hex == s.Seal
}

// seal returns a patched image or index with s in its annotations.
func (s stamp) seal(patched manifest.Artifact) (manifest.Artifact, error) {
	s.Seal = s.blankSeal()
	blank, err := manifest.Annotate(patched, s.annotations())
	if err != nil {
		return nil, err
	}
	digest, _ := blank.Digest() // it is in memory
	s.Seal = digest.Hex
	return manifest.Annotate(patched, s.annotations())
}

// annotationOf returns "" if a manifest lacks the annotation or cannot be parsed.
func annotationOf(raw []byte, key string) string {
	var fields struct{ Annotations map[string]string }
	_ = json.Unmarshal(raw, &fields)
	return fields.Annotations[key]
}

// takesAnnotations is false for a Docker manifest list, which gcr.io refuses if it has any.
func takesAnnotations(artifact store.Artifact) bool {
	mediaType, _ := artifact.MediaType() // an artifact that cannot tell fails when it is patched
	return mediaType != types.DockerManifestList
}
