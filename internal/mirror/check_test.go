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
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
	"github.com/layerpatch/layerpatch/store"
)

func TestWhatOthersWroteIsOverwrittenOnlyIfAsked(t *testing.T) {
	r := newRig(t)
	for _, tag := range []string{"unrelated", "plain-copy", "applied", "applied-on-top", "appended"} {
		r.src.push(t, "app:"+tag, torchImage("a"))
	}
	r.run(app(""))
	ours := r.dst.image(t, "app:appended")

	set, err := rewrite.Load(r.write("note.yaml", noteSet("mine")), rewrite.LoadOptions{})
	must(t, err)
	patcher, err := patch.New(patch.Options{Sets: []*rewrite.Set{set}})
	must(t, err)
	onTop, _, err := patcher.Image(t.Context(), ours)
	must(t, err)
	extra, err := crane.Layer(map[string][]byte{"mine": nil})
	must(t, err)
	appended, err := mutate.AppendLayers(ours, extra)
	must(t, err)
	for _, heir := range []v1.Image{onTop, appended} {
		manifest, err := heir.Manifest()
		must(t, err)
		equal(t, "the stamp is inherited", manifest.Annotations[stampKey] != "", true)
	}

	failed, patched := statuses{}, statuses{}
	for tag, img := range map[string]v1.Image{
		"unrelated": plainImage("b"), "plain-copy": torchImage("a"), "applied": fixedImage(t, "a"), "applied-on-top": onTop, "appended": appended,
	} {
		r.dst.push(t, "app:"+tag, img)
		failed[tag], patched[tag] = Failed, Patched
	}
	before := r.dst.digests(t)
	for name, tag := range r.run(app("")).want(failed) {
		equal(t, name+" is foreign", errors.Is(tag.Err, ErrForeign), true)
	}
	equal(t, "tags are untouched", maps.Equal(r.dst.digests(t), before), true)
	r.run(app("overwrite: true")).want(patched)
}

func TestACopyThatNeedsNoPatchIsAdopted(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:1", fixedImage(t, "a"))
	r.dst.push(t, "app:1", fixedImage(t, "a"))
	r.run(app("")).want(statuses{"1": UpToDate})
	r.src.push(t, "app:1", torchImage("b"))
	r.run(app("")).want(statuses{"1": Patched})
}

func TestATagThatMovesMeanwhileIsKept(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:old", torchImage("a"))
	r.run(app(""))
	r.src.push(t, "app:old", torchImage("b"))
	r.src.push(t, "app:new", torchImage("b"))
	r.src.intercept(func(req *http.Request) int {
		if req.Method == http.MethodGet && strings.Contains(req.URL.Path, "/manifests/") {
			if err := errors.Join(crane.Push(plainImage("c"), r.dst.host+"/app:old"), crane.Push(plainImage("c"), r.dst.host+"/app:new")); err != nil {
				t.Error(err)
			}
		}
		return 0
	})
	for name, tag := range r.run(app("")).want(statuses{"old": Failed, "new": Failed}) {
		equal(t, name+" has moved", errors.Is(tag.Err, store.ErrTagMoved), true)
		equal(t, name, r.dst.digests(t)[name], digest(t, plainImage("c")))
	}
}

func TestARegistryThatRefusesRecords(t *testing.T) {
	r := newRig(t)
	r.dst.intercept(func(req *http.Request) int {
		if bytes.Contains(peek(req), []byte(`"artifactType"`)) {
			return http.StatusBadRequest
		}
		return 0
	})
	r.src.push(t, "app:1", fixedImage(t, "a"))
	r.run(app("")).want(statuses{"1": Copied})
	r.run(app("")).want(statuses{"1": UpToDate})
	r.src.push(t, "app:1", fixedImage(t, "b"))
	r.run(app("")).want(statuses{"1": Failed})
	r.run(app("overwrite: true")).want(statuses{"1": Copied})
}

func TestAnIndexThatHasLostAnImageIsMended(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:patched", testimage.Index(torchImage("a")))
	r.src.push(t, "app:copied", testimage.Index(fixedImage(t, "b")))
	nested := testimage.Index(fixedImage(t, "c"))
	r.src.push(t, "app:nested", mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: nested}))
	tags := r.runWith(Options{Reports: true}, app("")).tags
	lost := []string{tags["patched"].Report.Images[0].NewDigest, tags["copied"].Report.Images[0].Digest, tags["nested"].Report.Images[0].Digest}
	for _, digest := range lost {
		must(t, crane.Delete(r.dst.host+"/app@"+digest))
	}
	for name, tag := range r.run(app("")).want(statuses{"patched": Patched, "copied": Copied, "nested": Copied}) {
		equal(t, name+"'s reason", tag.Reason, reasonDamaged)
	}
	for _, digest := range lost {
		r.dst.image(t, "app@"+digest)
	}
	r.run(app("")).want(statuses{"patched": UpToDate, "copied": UpToDate, "nested": UpToDate})
	r.wantIdle()
}
