package mirror

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// stampKey is the annotation that holds a stamp.
const stampKey = "layerpatch.mirror"

const stampVersion = 1

// A stamp says what a result was made from. It names no tag, repository or date,
// so that an image gets one digest wherever and whenever it is mirrored.
type stamp struct {
	Version int     `json:"version"`
	Source  v1.Hash `json:"source"`
	Recipe  string  `json:"recipe,omitempty"`
	// Missing says that some rule's package is not in the image, which copy-if-missing allowed.
	Missing bool `json:"missing,omitempty"`
	// Anchor spares a shard a pull of the source to learn whose the tag is.
	Anchor v1.Hash `json:"anchor,omitzero"`
	// Seal is the SHA-256 of the manifest with blankSeal in the seal's place. An image
	// that someone builds on a result inherits its annotations, but breaks the seal.
	Seal string `json:"seal,omitempty"`
}

// blankSeal is nowhere else in a result, as no manifest can hold its own digest.
func (s stamp) blankSeal() string { return "seal-" + s.Source.Hex }

func (s stamp) annotations() map[string]string {
	s.Version = stampVersion
	text, _ := json.Marshal(s) // strings and numbers cannot fail
	return map[string]string{stampKey: string(text)}
}

// readStamp returns a manifest's stamp, if it has one that was made for this very manifest.
func readStamp(raw []byte) (s stamp, ok bool) {
	var manifest struct{ Annotations map[string]string }
	if json.Unmarshal(raw, &manifest) != nil || json.Unmarshal([]byte(manifest.Annotations[stampKey]), &s) != nil {
		return stamp{}, false
	}
	blank := bytes.Replace(raw, []byte(s.Seal), []byte(s.blankSeal()), 1)
	return s, s.Version == stampVersion && digestOf(blank).Hex == s.Seal
}

// sealed returns the annotations that put s on a manifest. digestWith is as for a patch.Annotator.
func (s stamp) sealed(digestWith func(map[string]string) v1.Hash) map[string]string {
	s.Seal = s.blankSeal()
	s.Seal = digestWith(s.annotations()).Hex
	return s.annotations()
}

func digestOf(content []byte) v1.Hash {
	sum := sha256.Sum256(content)
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum[:])}
}
