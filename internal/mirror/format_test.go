package mirror

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

// What version 1 has left in repositories and registries. Later versions must read
// it, so these texts never change: a new format gets new ones.
const (
	configVersion1 = `version: 1
mirrors:
  - from: docker.io/pytorch/pytorch
    to: registry.example/ml/pytorch
    patches: [torch]
    skip: [cached-hash-pickle]
    platforms: [linux/arm64, linux/amd64]
    tags: {list: [2.10], include: [-runtime$], exclude: [rocm], versions: '<3', newest: 1}
    to-tag: 'p-{{tag}}'
    copy-if-missing: true
    overwrite: true
`
	sourceVersion1 = "sha256:1111111111111111111111111111111111111111111111111111111111111111"
	anchorVersion1 = "sha256:2222222222222222222222222222222222222222222222222222222222222222"

	stampedVersion1 = `{"annotations":{"layerpatch.mirror":"{\"version\":1,\"source\":\"` + sourceVersion1 + `\",\"recipe\":\"abc\",\"missing\":true,` +
		`\"anchor\":\"` + anchorVersion1 + `\",\"seal\":\"dbdddb98e04e3ad1cf5c4940e8acf3c2c8ea4d06d3f39daa9e695b74e1698674\"}"},"manifests":[],"schemaVersion":2}`

	recordStartVersion1 = `{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",` +
		`"artifactType":"application/vnd.layerpatch.mirror.record.v1",` +
		`"config":{"mediaType":"application/vnd.oci.empty.v1+json","digest":"sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a","size":2},` +
		`"layers":[{"mediaType":"application/vnd.oci.empty.v1+json","digest":"sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a","size":2}],` +
		`"subject":{"mediaType":"application/vnd.oci.image.index.v1+json","digest":"` + sourceVersion1 + `","size":321},` +
		`"annotations":{"layerpatch.mirror":"{\"version\":1,\"source\":\"` + sourceVersion1 + `\"`
)

func hash(t *testing.T, text string) v1.Hash {
	t.Helper()
	h, err := v1.NewHash(text)
	must(t, err)
	return h
}

func TestConfigVersion1(t *testing.T) {
	config, err := loadText(t, configVersion1)
	must(t, err)
	e := config.entries[0]
	var got []string
	for _, tag := range e.plan(t.Context(), func() ([]string, error) {
		return []string{"1-runtime", "2-runtime", "2.1-devel", "2.2-rocm-runtime", "3-runtime"}, nil
	}) {
		got = append(got, tag.Destination())
	}
	equal(t, "tags", fmt.Sprint(got), "[registry.example/ml/pytorch:p-2-runtime registry.example/ml/pytorch:p-2.10]")
	equal(t, "options", fmt.Sprint(e.options.Skip, e.options.Platforms, e.CopyIfMissing, e.Overwrite), "[cached-hash-pickle] [linux/arm64 linux/amd64] true true")
}

func TestStampVersion1(t *testing.T) {
	got, ok := readStamp([]byte(stampedVersion1))
	got.Seal = ""
	equal(t, "sealed", ok, true)
	equal(t, "stamp", got, stamp{Version: 1, Source: hash(t, sourceVersion1), Recipe: "abc", Missing: true, Anchor: hash(t, anchorVersion1)})
	_, ok = readStamp([]byte(strings.Replace(stampedVersion1, `"manifests":[]`, `"manifests":[{}]`, 1)))
	equal(t, "sealed after a change", ok, false)
}

func TestRecordsVersion1(t *testing.T) {
	subject := v1.Descriptor{MediaType: types.OCIImageIndex, Digest: hash(t, sourceVersion1), Size: 321}
	for s, end := range map[stamp]string{
		{Source: subject.Digest}:                               `}"}}`,
		{Source: subject.Digest, Recipe: "abc"}:                `,\"recipe\":\"abc\"}"}}`,
		{Source: subject.Digest, Recipe: "abc", Missing: true}: `,\"recipe\":\"abc\",\"missing\":true}"}}`,
	} {
		equal(t, "record", string(recordV1(subject, s)), recordStartVersion1+end)
	}
}

func TestRecordVersion2(t *testing.T) {
	stamps := []stamp{{Version: 1, Source: hash(t, sourceVersion1), From: "f", Recipe: "abc"}}
	start, _, _ := strings.Cut(recordStartVersion1, `"subject"`)
	text := strings.Replace(start, "record.v1", "record.v2", 1) +
		`"annotations":{"layerpatch.mirror.stamps":"[{\"version\":1,\"source\":\"` + sourceVersion1 + `\",\"from\":\"f\",\"recipe\":\"abc\"}]"}}`
	equal(t, "record", string(newRecord(stamps)), text)
	equal(t, "stamps", fmt.Sprint(record(text).stamps()), fmt.Sprint(stamps))
	config, err := loadText(t, configVersion1)
	must(t, err)
	equal(t, "origin", config.entries[0].origin(), manifest.Digest([]byte("index.docker.io/pytorch/pytorch")).Hex[:32])
}

func TestRecipeVersion1(t *testing.T) {
	set := &rewrite.Set{Name: "empty"}
	opts := patch.Options{Sets: []*rewrite.Set{set}, Skip: []string{"b", "a", "b"}, Platforms: []v1.Platform{{OS: "linux", Architecture: "arm64"}}}
	equal(t, "recipe", recipeOf(opts), manifest.Digest([]byte(`[["`+set.Fingerprint()+`"],["a","b"],["linux/arm64"]]`)).Hex)
}

func TestShardsVersion1(t *testing.T) {
	equal(t, "owner", Shard{523, 1000}.owns(hash(t, anchorVersion1)), true)
}

func FuzzStamp(f *testing.F) {
	f.Add(stampedVersion1)
	f.Add(`{"annotations":{"layerpatch.mirror":"{\"version\":1}"}}`)
	f.Fuzz(func(t *testing.T, manifest string) {
		_, ok := readStamp([]byte(manifest))
		equal(t, "sealed", ok, manifest == stampedVersion1)
	})
}
