package patch_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/patch"
)

func entry(add mutate.Appendable, platform string, annotations ...string) mutate.IndexAddendum {
	desc := v1.Descriptor{Platform: must(v1.ParsePlatform(platform)), Annotations: map[string]string{}}
	for pair := range slices.Chunk(annotations, 2) {
		desc.Annotations[pair[0]] = pair[1]
	}
	return mutate.IndexAddendum{Add: add, Descriptor: desc}
}

// artifact has an image's config, as BuildKit's attestations do, and a layer that is no tar.
func artifact(content string) v1.Image {
	return must(mutate.AppendLayers(testimage.ImageFor("unknown/unknown"), static.NewLayer([]byte(content), "application/vnd.in-toto+json")))
}

func statuses(report *patch.Report) (all []patch.Status) {
	for _, image := range report.Images {
		all = append(all, image.Status)
	}
	return all
}

func TestAnIndexKeepsWhatStillHoldsAndDropsTheRest(t *testing.T) {
	amd64, arm64 := testimage.ImageFor("linux/amd64", testimage.Torch(site)), testimage.ImageFor("linux/arm64", testimage.Torch(site))
	plain := testimage.ImageFor("linux/s390x", entries{file("a", "")})
	old := must(amd64.Digest()).String()
	nydus := entry(must(mutate.AppendLayers(testimage.Image(), static.NewLayer([]byte("n"), "application/vnd.oci.image.layer.nydus.blob.v1"))), "linux/amd64")
	nydus.Platform.OSFeatures = []string{"nydus.remoteimage.v1"}
	soci := mutate.Annotations(mutate.ConfigMediaType(artifact("ztoc"), "application/vnd.amazon.soci.index.v2+json"), map[string]string{"com.amazon.soci.image-manifest-digest": old})
	idx := mutate.AppendManifests(mutate.Annotations(empty.Index, map[string]string{"top": "kept"}).(v1.ImageIndex),
		entry(amd64, "linux/amd64", "mine", "kept", "com.amazon.soci.index-digest", "stale"),
		mutate.IndexAddendum{Add: testimage.Index(arm64)},
		entry(plain, "linux/s390x"),
		entry(testimage.ImageFor("windows/amd64", testimage.Torch(site)), "windows/amd64"),
		entry(artifact("about plain"), "unknown/unknown", "vnd.docker.reference.digest", must(plain.Digest()).String()),
		mutate.IndexAddendum{Add: static.NewLayer([]byte("{}"), "application/x-other")},
		entry(artifact("about amd64"), "unknown/unknown", "vnd.docker.reference.digest", old),
		entry(soci.(v1.Image), "linux/amd64"),
		entry(mutate.Subject(artifact("signature"), must(testimage.Index(arm64).IndexManifest()).Manifests[0]).(v1.Image), "unknown/unknown"),
		nydus,
	)

	patched, report, err := patcher().Index(t.Context(), idx)
	if err != nil {
		t.Fatal(err)
	}
	want := slices.Concat(slices.Repeat([]patch.Status{patch.Patched}, 2), slices.Repeat([]patch.Status{patch.Carried}, 4), slices.Repeat([]patch.Status{patch.Dropped}, 4))
	if got := statuses(report); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	before, after := must(idx.IndexManifest()), must(patched.IndexManifest())
	sameDigest := func(a, b v1.Descriptor) bool { return a.Digest == b.Digest }
	if !slices.EqualFunc(after.Manifests[2:], before.Manifests[2:6], sameDigest) || after.Annotations["top"] != "kept" {
		t.Errorf("the index is %s", must(patched.RawManifest()))
	}
	if first := after.Manifests[0]; len(first.Annotations) != 1 || first.Annotations["mine"] != "kept" || first.Platform.Architecture != "amd64" {
		t.Errorf("the first entry is %+v", first)
	}
	if err := validate.Index(must(patched.ImageIndex(after.Manifests[1].Digest))); err != nil {
		t.Error(err)
	}
	if again, report, err := patcher().Index(t.Context(), patched); err != nil || report.Changed || must(again.Digest()) != must(patched.Digest()) {
		t.Errorf("the second run did not leave the index alone: %v", err)
	}
}

func TestPlatformsChooseWhatIsPatched(t *testing.T) {
	idx := testimage.Index(testimage.ImageFor("linux/amd64", testimage.Torch(site)), testimage.ImageFor("linux/arm64", testimage.Torch(site)))
	for drop, other := range map[bool]patch.Status{false: patch.Carried, true: patch.Dropped} {
		_, report, err := must(patch.New(patch.Options{Platforms: []v1.Platform{{OS: "linux", Architecture: "arm64"}}, DropOthers: drop})).Index(t.Context(), idx)
		if err != nil || !slices.Equal(statuses(report), []patch.Status{other, patch.Patched}) {
			t.Errorf("DropOthers %t: got %v, %v", drop, statuses(report), err)
		}
	}
}

func TestOnePlatformsConflictFailsTheIndex(t *testing.T) {
	odd := entries{file(site+"/torch/_guards.py", "def dataclass_with_cached_hash(cls):\n    cls.__reduce__ = other\n")}
	idx := testimage.Index(testimage.Image(testimage.Torch(site)), testimage.ImageFor("linux/arm64", testimage.Torch(site), odd))
	if patched, _, err := patcher().Apply(t.Context(), idx); !errors.Is(err, patch.ErrConflict) || patched != nil {
		t.Errorf("got %v, %v", patched, err)
	}
}

type countedLayer struct {
	v1.Layer
	reads *atomic.Int32
}

func (l countedLayer) Compressed() (io.ReadCloser, error) {
	l.reads.Add(1)
	return l.Layer.Compressed()
}

func TestPlatformsShareTheScanOfALayer(t *testing.T) {
	shared := countedLayer{must(testimage.Image(testimage.Torch(site)).Layers())[0], new(atomic.Int32)}
	idx := testimage.Index(must(mutate.AppendLayers(testimage.ImageFor("linux/amd64"), shared)), must(mutate.AppendLayers(testimage.ImageFor("linux/arm64"), shared)))
	if _, _, err := patcher().Index(t.Context(), idx); err != nil || shared.reads.Load() != 1 {
		t.Errorf("%d reads, %v", shared.reads.Load(), err)
	}
}

func choosing(opts patch.Options, platforms ...string) *patch.Patcher {
	for _, platform := range platforms {
		opts.Platforms = append(opts.Platforms, *must(v1.ParsePlatform(platform)))
	}
	return must(patch.New(opts))
}

func torchFor(platform string) v1.Image { return testimage.ImageFor(platform, testimage.Torch(site)) }

func TestAPlatformMayBeSpeltAsByUname(t *testing.T) {
	idx := testimage.Index(torchFor("linux/amd64"), torchFor("linux/arm64"))
	for _, amd64 := range []string{"linux/x86_64", "linux/x86-64"} {
		_, report, err := choosing(patch.Options{}, amd64, "linux/aarch64").Index(t.Context(), idx)
		if err != nil || !slices.Equal(statuses(report), []patch.Status{patch.Patched, patch.Patched}) {
			t.Errorf("%s: got %v, %v", amd64, statuses(report), err)
		}
	}
}

func TestAChosenPlatformThatIsAbsentIsAnError(t *testing.T) {
	idx := testimage.Index(torchFor("linux/amd64"), torchFor("linux/arm64"))
	strict := choosing(patch.Options{}, "linux/amd64", "linux/arm46")
	_, _, errApply := strict.Apply(t.Context(), idx)
	_, errFiles := strict.Files(t.Context(), idx)
	_, report, err := choosing(patch.Options{AllowAbsentPlatforms: true}, "linux/amd64", "linux/arm46").Apply(t.Context(), idx)
	if err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{errApply, errFiles, report.AbsentPlatforms()} {
		if !errors.Is(err, patch.ErrMissing) || !strings.Contains(err.Error(), "linux/arm46, only for linux/amd64, linux/arm64") {
			t.Errorf("got %v", err)
		}
	}
	if _, _, err := choosing(patch.Options{AllowAbsentPlatforms: true, AllowMissing: true}, "linux/arm46").Apply(t.Context(), idx); !errors.Is(err, patch.ErrMissing) {
		t.Errorf("with none of the platforms: %v", err)
	}
}

// A sparseIndex has only one of the images that it lists.
type sparseIndex struct {
	wholeIndex
	only v1.Hash
}

type wholeIndex = v1.ImageIndex // as a field, ImageIndex would hide the method of that name

func (x sparseIndex) Image(digest v1.Hash) (v1.Image, error) {
	if digest != x.only {
		return nil, errors.New("not in this copy")
	}
	return x.wholeIndex.Image(digest)
}

func TestWhatIsNotChosenIsNotRead(t *testing.T) {
	amd64, arm64 := torchFor("linux/amd64"), torchFor("linux/arm64")
	idx := sparseIndex{mutate.AppendManifests(empty.Index,
		entry(arm64, "linux/arm64"),
		entry(artifact("about arm64"), "unknown/unknown", "vnd.docker.reference.digest", must(arm64.Digest()).String()),
		entry(amd64, "linux/amd64"),
		entry(artifact("about amd64"), "unknown/unknown", "vnd.docker.reference.digest", must(amd64.Digest()).String()),
	), must(amd64.Digest())}
	for drop, other := range map[bool]patch.Status{false: patch.Carried, true: patch.Dropped} {
		_, report, err := choosing(patch.Options{DropOthers: drop}, "linux/amd64").Index(t.Context(), idx)
		if err != nil {
			t.Fatal(err)
		}
		if got := statuses(report); !slices.Equal(got, []patch.Status{other, other, patch.Patched, patch.Dropped}) {
			t.Errorf("DropOthers %t: got %v", drop, got)
		}
	}
}

func TestANestedIndexWithNothingLeftIsDropped(t *testing.T) {
	idx := mutate.AppendManifests(testimage.Index(torchFor("linux/amd64")), mutate.IndexAddendum{Add: testimage.Index(torchFor("linux/arm64"))})
	patched, _, err := choosing(patch.Options{DropOthers: true}, "linux/amd64").Index(t.Context(), idx)
	if err != nil {
		t.Fatal(err)
	}
	if len(must(patched.IndexManifest()).Manifests) != 1 {
		t.Errorf("the index is %s", must(patched.RawManifest()))
	}
}
