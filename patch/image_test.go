package patch_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/patch"
)

// A rawImage has a manifest and a config of the test's writing.
type rawImage struct {
	v1.Image
	manifest, config string
}

func (i rawImage) RawManifest() ([]byte, error)    { return []byte(i.manifest), nil }
func (i rawImage) RawConfigFile() ([]byte, error)  { return []byte(i.config), nil }
func (i rawImage) Manifest() (*v1.Manifest, error) { return partial.Manifest(i) }
func (i rawImage) Digest() (v1.Hash, error)        { return partial.Digest(i) }

// literalTorch is an image whose bytes depend on no library, with extra JSON in its config and manifest.
func literalTorch(config, manifest string) rawImage {
	img := testimage.Image(testimage.Torch(site))
	layer := must(img.Layers())[0]
	config = fmt.Sprintf(`{"os": "linux", "architecture": "amd64", "rootfs": {"type": "layers", "diff_ids": [%q]}%s}`, must(layer.DiffID()), config)
	digest, size, _ := v1.SHA256(strings.NewReader(config))
	return rawImage{plainLayer{img}, fmt.Sprintf(
		`{"schemaVersion": 2, "config": {"mediaType": %q, "digest": %q, "size": %d}, "layers": [{"mediaType": %q, "digest": %q, "size": 1}]%s}`,
		types.OCIConfigJSON, digest, size, types.OCIUncompressedLayer, must(layer.DiffID()), manifest), config}
}

// A plainLayer is an image that knows its layer by the digest of the tar.
type plainLayer struct{ v1.Image }

func (i plainLayer) LayerByDigest(digest v1.Hash) (v1.Layer, error) { return i.LayerByDiffID(digest) }

func decode(raw []byte) (object map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	must(0, decoder.Decode(&object))
	return object
}

// If this fails, images that users have patched get another digest from the same input.
func TestTheDigestIsTheSameInEveryVersion(t *testing.T) {
	patched, _ := apply(t, patcher(), literalTorch(`, "created": "2026-01-02T03:04:05Z", "history": [{"created_by": "a && b"}]`, ""))
	if got, want := must(patched.Digest()).String(), "sha256:7d24649c829695e570bc9b74fd0edb74899be60df368bb322cc1d2759d934c02"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestConfigAndManifestKeepEveryField(t *testing.T) {
	img := literalTorch(
		`, "vendor": {"big": 12345678901234567890, "html": "<&>"}, "config": {"StopTimeout": 3, "Healthcheck": {"StartInterval": 5}, "Labels": {"a": "b"}, "Cmd": null}`,
		`, "vendor": [1.50], "annotations": {"a": "b", "com.amazon.soci.index-digest": "stale"}`)
	patched, _ := apply(t, patcher(), img)
	provenance := fmt.Sprintf(`[{"version":1,"source":%q,"rules":["idempotent-registration","cached-hash-pickle"],"recorded":true}]`, must(img.Digest()))

	config, want := decode(must(patched.RawConfigFile())), decode([]byte(img.config))
	want["config"].(map[string]any)["Labels"] = map[string]any{"a": "b", patch.ProvenanceKey: provenance}
	want["rootfs"].(map[string]any)["diff_ids"] = []any{must(must(patched.Layers())[0].DiffID()).String(), must(must(patched.Layers())[1].DiffID()).String()}
	want["layerpatch"] = config["layerpatch"]
	if !reflect.DeepEqual(config, want) { // and so has gained neither history nor a date
		t.Errorf("config is\n%v, want\n%v", config, want)
	}
	manifest := decode(must(patched.RawManifest()))
	if fmt.Sprint(manifest["vendor"]) != "[1.50]" || !reflect.DeepEqual(manifest["annotations"], map[string]any{"a": "b", patch.ProvenanceKey: provenance}) {
		t.Errorf("manifest is %v", manifest)
	}
}

func TestTheResultIsAValidImageOfItsFamily(t *testing.T) {
	oci := testimage.Image(testimage.Torch(site))
	for want, img := range map[types.MediaType]v1.Image{types.OCILayer: oci, types.DockerLayer: mutate.MediaType(oci, types.DockerManifestSchema2)} {
		patched, _ := apply(t, patcher(), img)
		if err := validate.Image(patched); err != nil {
			t.Error(err)
		}
		layers, history := must(patched.Manifest()).Layers, must(patched.ConfigFile()).History
		if len(layers) != 2 || layers[0].Digest != must(img.Manifest()).Layers[0].Digest || layers[1].MediaType != want {
			t.Errorf("layers are %+v", layers)
		}
		if len(history) != 2 || !strings.Contains(history[1].CreatedBy, "cached-hash-pickle") || !strings.Contains(history[1].Comment, must(img.Digest()).String()) {
			t.Errorf("history is %+v", history)
		}
	}
}

func TestStoredProvenanceOpensAndIsKept(t *testing.T) {
	const stored = `[{"version":1,"source":"sha256:aa","rules":["one","two"]},{"version":2,"source":"sha256:bb","rules":["three"],"later":true}]`
	patched, report := apply(t, patcher(), literalTorch(fmt.Sprintf(`, "config": {"Labels": {"layerpatch.patches": %q}}`, stored), ""))
	if got := fmt.Sprint(report.Earlier); got != "[{1 sha256:aa [one two]} {2 sha256:bb [three]}]" {
		t.Errorf("read as %s", got)
	}
	if label := must(patched.ConfigFile()).Config.Labels[patch.ProvenanceKey]; !strings.HasPrefix(label, strings.TrimSuffix(stored, "]")+",{") {
		t.Errorf("rewritten as %s", label)
	}
}

func TestAnImageThatOneMoreLayerWouldBreakIsRefused(t *testing.T) {
	for count, want := range map[int]error{124: nil, 125: layer.ErrLimit} {
		layers := append(slices.Repeat([]entries{{file("a", "")}}, count-1), testimage.Torch(site))
		if _, _, err := patcher().Image(t.Context(), testimage.Image(layers...)); !errors.Is(err, want) {
			t.Errorf("%d layers: got %v, want %v", count, err, want)
		}
	}
}

func TestAnImageWithAnArtifactTypeIsPatched(t *testing.T) {
	if _, report := apply(t, patcher(), literalTorch("", `, "artifactType": "application/vnd.example.model"`)); report.Status != patch.Patched {
		t.Errorf("it was %s", report.Status)
	}
}

func TestSkippingEveryRuleIsRefused(t *testing.T) {
	if _, err := patch.New(patch.Options{Skip: []string{"idempotent-registration", "cached-hash-pickle"}}); err == nil {
		t.Error("no error")
	}
}
