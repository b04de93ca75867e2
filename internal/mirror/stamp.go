package mirror

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/store"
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
	blank := rawManifest(bytes.Replace(raw, []byte(s.Seal), []byte(s.blankSeal()), 1))
	return s, s.Version == stampVersion && blank.digest().Hex == s.Seal
}

// seal fills in the blank seal of a result that was annotated with s.
func (s stamp) seal(result store.Artifact) (store.Artifact, error) {
	raw, err := result.RawManifest()
	if err != nil {
		return nil, err
	}
	sealed := rawManifest(bytes.Replace(raw, []byte(s.blankSeal()), []byte(rawManifest(raw).digest().Hex), 1))
	if idx, ok := result.(v1.ImageIndex); ok {
		return indexWith{sealed, restOfIndex{idx}}, nil
	}
	return imageWith{sealed, restOfImage{result.(v1.Image)}}, nil
}

// An imageWith or indexWith has another manifest, as far as a store.Destination
// looks. The rest is embedded one level deeper, so that the manifest's methods win.
type (
	imageWith struct {
		rawManifest
		restOfImage
	}
	indexWith struct {
		rawManifest
		restOfIndex
	}
	restOfImage struct{ v1.Image }
	restOfIndex struct{ index }
	index       = v1.ImageIndex // as a field, ImageIndex would hide the method of that name
)

// Layer passes on an entry that is neither an image nor an index. The indexes of patch and store all have it.
func (x indexWith) Layer(digest v1.Hash) (v1.Layer, error) {
	return x.index.(interface {
		Layer(v1.Hash) (v1.Layer, error)
	}).Layer(digest)
}

type rawManifest []byte

func (m rawManifest) digest() v1.Hash {
	sum := sha256.Sum256(m)
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum[:])}
}

func (m rawManifest) RawManifest() ([]byte, error) { return m, nil }
func (m rawManifest) Digest() (v1.Hash, error)     { return m.digest(), nil }
func (m rawManifest) Size() (int64, error)         { return int64(len(m)), nil }
