package mirror

import (
	"bytes"
	"errors"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/patch"
)

// fromOther is an entry with the same destination as app's, and another source.
const fromOther = "{from: SRC/other, to: DST/app}"

// pushKinds gives a source repository a tag for each way in which a result is stamped.
func (r *rig) pushKinds(repository, note string) {
	r.Helper()
	r.src.push(r.T, repository+":patched", torchImage(note))
	r.src.push(r.T, repository+":copied", fixedImage(r.T, note))
	r.src.push(r.T, repository+":list", mutate.IndexMediaType(testimage.Index(torchImage(note)), types.DockerManifestList))
}

func all(status Status) statuses {
	return statuses{"patched": status, "copied": status, "list": status}
}

var written = statuses{"patched": Patched, "copied": Copied, "list": Patched}

func TestTheTagOfAnotherSourcesMirrorIsKept(t *testing.T) {
	r := newRig(t)
	r.pushKinds("other", "a") // so the other source has these digests too, though under no tag
	r.pushKinds("other", "b")
	r.pushKinds("app", "a")
	r.run(app("")).want(written)
	before := r.dst.digests(t)
	for name, tag := range r.run(fromOther).want(all(Failed)) {
		equal(t, name+" is foreign", errors.Is(tag.Err, ErrForeign), true)
		equal(t, name+"'s reason", tag.Reason, reasonOtherMirror)
	}
	equal(t, "tags are untouched", maps.Equal(r.dst.digests(t), before), true)
	r.run("{from: SRC/other, to: DST/app, overwrite: true}").want(written)
	r.run(app("")).want(all(Failed))
}

func TestFromMayMoveToACopy(t *testing.T) {
	r := newRig(t)
	r.pushKinds("app", "a")
	r.pushKinds("other", "a")
	r.run(app("")).want(written)
	r.run(fromOther).want(all(UpToDate))
	equal(t, "pulls", r.src.count("GET", "/manifests/")+r.src.count("GET", "/blobs/"), 0)
	r.run(fromOther).want(all(UpToDate))
	r.wantIdle()
	r.pushKinds("other", "b")
	r.run(fromOther).want(written)
	r.run(app("")).want(all(Failed))
}

// mirrorAsVersion1 leaves in the destination what the first layerpatch made of two tags.
func (r *rig) mirrorAsVersion1(note string) {
	r.Helper()
	config, err := loadText(r.T, "version: 1\nmirrors: [{from: a.example/app, to: b.example/app}]")
	must(r.T, err)
	broken, fixed, recipe := torchImage(note), fixedImage(r.T, note), config.entries[0].recipe
	r.src.push(r.T, "app:patched", broken)
	r.src.push(r.T, "app:copied", fixed)

	patcher, err := patch.New(patch.Options{})
	must(r.T, err)
	patched, _, err := patcher.Apply(r.Context(), broken)
	must(r.T, err)
	patched, err = stamp{Source: hash(r.T, digest(r.T, broken)), Recipe: recipe}.seal(patched)
	must(r.T, err)
	r.dst.push(r.T, "app:patched", patched)
	r.dst.push(r.T, "app:copied", fixed)
	subject, err := partial.Descriptor(fixed)
	must(r.T, err)
	for _, recipe := range []string{"", recipe} {
		rec := recordV1(*subject, stamp{Source: subject.Digest, Recipe: recipe})
		artifact, err := partial.CompressedToImage(rec)
		must(r.T, err)
		r.dst.push(r.T, "app@"+manifest.Digest(rec).String(), artifact)
	}
}

func TestTagsOfTheFirstVersionStayTheirMirrors(t *testing.T) {
	both := func(status Status) statuses { return statuses{"patched": status, "copied": status} }
	move := func(r *rig, repository string) {
		r.src.push(r.T, repository+":patched", torchImage("b"))
		r.src.push(r.T, repository+":copied", torchImage("b"))
	}
	t.Run("the source has moved", func(t *testing.T) {
		r := newRig(t)
		r.mirrorAsVersion1("a")
		move(r, "app")
		move(r, "other")
		r.run(fromOther).want(both(Failed))
		r.run(app("")).want(both(Patched))
	})
	t.Run("the source moves later, and deletes its old images", func(t *testing.T) {
		r := newRig(t)
		r.mirrorAsVersion1("a")
		r.run(app("")).want(both(UpToDate))
		equal(t, "pulls", r.src.count("GET", "/manifests/"), 0)
		for _, old := range r.src.digests(t) {
			must(t, crane.Delete(r.src.host+"/app@"+old))
		}
		move(r, "app")
		r.run(app("")).want(both(Patched))
	})
}

func TestNoManifestPinsAnImageOrAnnotatesADockerList(t *testing.T) {
	r := newRig(t)
	r.pushKinds("app", "a")
	r.dst.intercept(func(req *http.Request) int {
		isList := req.Header.Get("Content-Type") == string(types.DockerManifestList)
		if body := peek(req); bytes.Contains(body, []byte(`"subject"`)) || isList && bytes.Contains(body, []byte(`"annotations"`)) {
			t.Errorf("pushed %s", body)
		}
		return 0
	})
	r.run(app("")).want(written)
	r.run(app("")).want(all(UpToDate))
	r.wantIdle()

	tags, err := crane.ListTags(r.dst.host + "/app")
	must(t, err)
	equal(t, "tags with the two records", len(tags), 5)
	for _, tag := range tags {
		if strings.HasSuffix(tag, ".layerpatch") {
			must(t, crane.Delete(r.dst.host+"/app:"+tag))
		}
	}
	r.run(app("")).want(all(UpToDate))
	r.pushKinds("app", "b")
	r.run(app("")).want(written)
}

func TestEntriesThatCopyOneImageShareItsRecord(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:1", fixedImage(t, "a"))
	entries := []string{app(""), app("to-tag: b, skip: [cached-hash-pickle]")}
	r.run(entries...).want(statuses{"1": Copied, "b": Copied})
	r.run(entries...).want(statuses{"1": UpToDate, "b": UpToDate})
	r.wantIdle()
}

func TestFormatOCI(t *testing.T) {
	r := newRig(t)
	r.pushKinds("app", "a")
	r.src.push(t, "app:copied", mutate.MediaType(fixedImage(t, "a"), types.DockerManifestSchema2))
	r.run(app("")).want(written)
	r.dst.intercept(func(req *http.Request) int {
		if strings.HasPrefix(req.Header.Get("Content-Type"), "application/vnd.docker.") {
			return http.StatusUnsupportedMediaType
		}
		return 0
	})
	r.run(app("format: oci")).want(written)
	r.run(app("format: OCI")).want(all(UpToDate))
	r.wantIdle()
}

func TestASignatureThatComesLateFollowsACopy(t *testing.T) {
	r := newRig(t)
	fixed, broken, signature := fixedImage(t, "a"), torchImage("b"), plainImage("signature")
	r.src.push(t, "app:copied", fixed)
	r.src.push(t, "app:patched", broken)
	r.run(app(""))
	signatureTag := func(img v1.Image) string { return "app:" + strings.Replace(digest(t, img), ":", "-", 1) + ".sig" }
	r.src.push(t, signatureTag(fixed), signature)
	r.src.push(t, signatureTag(broken), signature)
	r.run(app("")).want(statuses{"copied": UpToDate, "patched": UpToDate})
	equal(t, "signature", digest(t, r.dst.image(t, signatureTag(fixed))), digest(t, signature))
	equal(t, "manifests written", r.dst.count("PUT", "/manifests/"), 1)
	r.run(app(""))
	r.wantIdle()
}
