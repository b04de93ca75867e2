package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/store"
)

func fixedImage(t *testing.T, note string) v1.Image {
	t.Helper()
	patcher, err := patch.New(patch.Options{})
	must(t, err)
	img, _, err := patcher.Image(t.Context(), torchImage(note))
	must(t, err)
	return img
}

// noteSet is a patch set that adds a file to any image.
func noteSet(content string) string {
	return "version: 1\nrules: [{name: motd, add: {file: /motd, content: " + content + "}}]"
}

func TestASecondRunReadsAndWritesNothing(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:broken", torchImage("a"))
	r.src.push(t, "app:fixed", fixedImage(t, "b"))
	r.src.push(t, "app:plain", plainImage("c"))
	r.src.push(t, "app:index", testimage.Index(torchImage("d"), testimage.ImageFor("linux/arm64", testimage.Torch(site))))
	config := app("copy-if-missing: true")

	tags := r.runWith(Options{Reports: true}, config).want(statuses{"broken": Patched, "fixed": Copied, "plain": Copied, "index": Patched})
	from, to := r.src.digests(t), r.dst.digests(t)
	equal(t, "tags", len(to), 4)
	for name, tag := range tags {
		equal(t, name+"'s digest", tag.Digest.String(), to[name])
		equal(t, name+" has its source's digest", to[name] == from[name], tag.Status == Copied)
	}
	equal(t, "the report's digest", tags["broken"].Report.Images[0].NewDigest, to["broken"])
	equal(t, "the new layer", layerDigest(t, r.dst.image(t, "app:broken"), 2), layerDigest(t, fixedImage(t, "a"), 2))

	r.run(config).want(statuses{"broken": UpToDate, "fixed": UpToDate, "plain": UpToDate, "index": UpToDate})
	r.wantIdle()
	equal(t, "requests for a patched tag", r.src.count("HEAD", "/broken")+r.dst.count("GET", "/broken")+r.dst.count("HEAD", "/broken"), 2)
}

func TestAMovedSourceIsRedone(t *testing.T) {
	r := newRig(t)
	for i, step := range []struct {
		img  v1.Image
		want Status
	}{{torchImage("1"), Patched}, {torchImage("2"), Patched}, {fixedImage(t, "3"), Copied}, {fixedImage(t, "4"), Copied}, {torchImage("5"), Patched}} {
		r.src.push(t, "app:latest", step.img)
		tag := r.run(app("")).want(statuses{"latest": step.want})["latest"]
		equal(t, "moved", tag.Reason == reasonMoved, i > 0)
		equal(t, "the note's layer", layerDigest(t, r.dst.image(t, "app:latest"), 1), layerDigest(t, step.img, 1))
	}
}

func TestChangedPatchesAreRedone(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:broken", torchImage("a"))
	r.src.push(t, "app:fixed", fixedImage(t, "b"))
	r.run(app("")).want(statuses{"broken": Patched, "fixed": Copied})
	r.run(app("skip: [cached-hash-pickle]")).want(statuses{"broken": Patched, "fixed": UpToDate})
	r.run(app("skip: [cached-hash-pickle]")).want(statuses{"broken": UpToDate, "fixed": UpToDate})
	r.wantIdle()

	config := app("patches: [torch, note.yaml]")
	for _, content := range []string{"one", "two"} {
		r.write("note.yaml", noteSet(content))
		tags := r.run(config).want(statuses{"broken": Patched, "fixed": Patched})
		equal(t, "reason", tags["fixed"].Reason, reasonPatches)
	}
	r.write("note.yaml", "# saved again\r\n"+strings.ReplaceAll(noteSet("two"), "\n", "\r\n"))
	r.run(app("patches: [torch, ./note.yaml], overwrite: true, copy-if-missing: true")).want(statuses{"broken": UpToDate, "fixed": UpToDate})
	r.wantIdle()
}

func TestASharedLayerIsReadAndUploadedOnce(t *testing.T) {
	notADirectory := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(notADirectory, nil, 0o644))
	for name, opts := range map[string]Options{
		"side by side":   {Jobs: 8},
		"one by one":     {Jobs: 1},
		"unusable cache": {Jobs: 1, Cache: layer.Cache{Dir: notADirectory}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			want := statuses{}
			for i := range 12 {
				r.src.push(t, fmt.Sprint("app:", i), torchImage(fmt.Sprint(i/2)))
				want[fmt.Sprint(i)] = Patched
			}
			r.runWith(opts, app("")).want(want)
			shared := strings.TrimPrefix(layerDigest(t, torchImage(""), 0), "sha256:")
			equal(t, "reads", r.src.count("GET", shared), 1)
			equal(t, "uploads", r.dst.count("PUT", shared), 1)
			equal(t, "pulls, of six digests", r.src.count("GET", "/manifests/"), 6)
		})
	}
}

func TestANewNameForAMirroredImageReadsNoSource(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:1", torchImage("1"))
	r.src.push(t, "app:2", fixedImage(t, "2"))
	r.run(app(""))
	r.src.push(t, "app:old", torchImage("1"))
	r.src.push(t, "app:new", fixedImage(t, "2"))
	r.run(app("")).want(statuses{"1": UpToDate, "2": UpToDate, "old": Patched, "new": Copied})
	equal(t, "pulls", r.src.count("GET", "/manifests/")+r.src.count("GET", "/blobs/"), 0)
	to := r.dst.digests(t)
	equal(t, "old", to["old"], to["1"])
	equal(t, "new", to["new"], to["2"])
}

func TestAFailingTagStopsNoOther(t *testing.T) {
	r := newRig(t)
	r.write("note.yaml", "version: 1\nrules: [{name: note, replace: {file: /note, old: good, new: better}}]")
	r.src.push(t, "app:good", torchImage("good"))
	r.src.push(t, "app:conflict", torchImage("bad"))
	r.src.push(t, "app:missing", plainImage("good"))
	tags := r.run(
		app("patches: [torch, note.yaml], tags: {list: [good, conflict, missing, absent]}"),
		"{from: SRC/app, to: DST/other, tags: {include: [nothing]}}",
	).want(statuses{"good": Patched, "conflict": Failed, "missing": Failed, "absent": Failed, "": Failed})
	for name, want := range map[string]error{"conflict": patch.ErrConflict, "missing": patch.ErrMissing, "absent": store.ErrNotFound, "": ErrConfig} {
		if !errors.Is(tags[name].Err, want) {
			t.Errorf("%q: %v, want %v", name, tags[name].Err, want)
		}
	}
	equal(t, "tags written", len(r.dst.digests(t)), 1)
}

func TestCopyIfMissingPublishesNothingUnpatched(t *testing.T) {
	r := newRig(t)
	r.write("other.yaml", "version: 1\nrules: [{name: other, package: other, replace: {file: other.py, old: a, new: b}}]")
	other := func(code string) []testimage.Entry {
		return testimage.Distribution(site, "other", "1.0", map[string]string{"other.py": code})
	}
	armTorch := testimage.ImageFor("linux/arm64", testimage.Torch(site))
	r.src.push(t, "app:torch-only", torchImage("a"))
	r.src.push(t, "app:conflict", testimage.Image(other("c\n")))
	r.src.push(t, "app:arm-has-torch", testimage.Index(plainImage("b"), armTorch))
	r.src.push(t, "app:arm-only", armTorch)
	const keys = "patches: [torch, other.yaml], platforms: [linux/amd64]"

	r.run(app(keys + ", copy-if-missing: true")).want(statuses{"torch-only": Patched, "conflict": Failed, "arm-has-torch": Copied, "arm-only": Failed})
	equal(t, "the new layer", layerDigest(t, r.dst.image(t, "app:torch-only"), 2), layerDigest(t, fixedImage(t, "a"), 2))
	equal(t, "arm64 was uploaded", r.dst.count("PUT", "/manifests/"+digest(t, armTorch)), 0)

	r.run(app(keys + ", copy-if-missing: true")).want(statuses{"torch-only": UpToDate, "conflict": Failed, "arm-has-torch": UpToDate, "arm-only": Failed})
	r.run(app(keys)).want(statuses{"torch-only": Failed, "conflict": Failed, "arm-has-torch": Failed, "arm-only": Failed})
}

func TestWhatIsNoLinuxImageIsCopiedOnlyIfAsked(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:windows", testimage.ImageFor("windows/amd64", testimage.Torch(site)))
	r.run(app("")).want(statuses{"windows": Failed})
	r.run(app("copy-if-missing: true")).want(statuses{"windows": Copied})
	r.run(app("")).want(statuses{"windows": Failed})
}

func TestADryRunReadsNoLayerAndWritesNothing(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:done", torchImage("a"))
	r.run(app(""))
	r.src.push(t, "app:new", torchImage("b"))
	r.src.push(t, "app:theirs", torchImage("c"))
	r.dst.push(t, "app:theirs", plainImage("d"))
	r.src.push(t, "app:copy", torchImage("e"))
	r.dst.push(t, "app:copy", torchImage("e"))
	tags := r.runWith(Options{DryRun: true}, app("")).want(statuses{"done": UpToDate, "new": Pending, "theirs": Failed, "copy": Pending})
	equal(t, "the plan says that a plain copy may fail", strings.Contains(tags["copy"].Reason, "fails"), true)
	r.wantIdle()
}

func TestARunThatIsStoppedAtAnyWriteContinues(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:broken", torchImage("a"))
	r.src.push(t, "app:fixed", fixedImage(t, "b"))
	r.run(app(""))
	want, writes := r.dst.digests(t), r.dst.count("PUT", "/manifests/")
	equal(t, "writes", writes, 3)

	for stop := range writes {
		r.dst = newServer(t)
		ctx, cancel := context.WithCancel(t.Context())
		r.dst.intercept(func(*http.Request) int {
			if r.dst.count("PUT", "/manifests/") > stop {
				cancel()
				return http.StatusBadRequest
			}
			return 0
		})
		tags, err := r.try(ctx, Options{}, app(""))
		equal(t, "error", err, context.Canceled)
		equal(t, "failed tags", len(withStatus(tags, Failed)), 0)
		r.dst.intercept(nil)
		r.run(app(""))
		if got := r.dst.digests(t); !maps.Equal(got, want) {
			t.Errorf("after %d writes: %v, want %v", stop, got, want)
		}
		r.run(app("")).want(statuses{"broken": UpToDate, "fixed": UpToDate})
		r.wantIdle()
	}
}

func TestAMirrorOfAMirror(t *testing.T) {
	r := newRig(t)
	const second = "{from: DST/app, to: DST/second}"
	for _, note := range []string{"1", "2"} {
		r.src.push(t, "app:latest", torchImage(note))
		r.run(app(""))
		r.run(second).want(statuses{"latest": Copied})
		r.run(second).want(statuses{"latest": UpToDate})
		r.wantIdle()
	}
}

func TestARepositoryThatIsDeniedUntilItExists(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:new", torchImage("a"))
	r.src.push(t, "app:theirs", torchImage("b"))
	r.dst.push(t, "app:theirs", plainImage("c"))
	r.dst.intercept(func(req *http.Request) int {
		if req.Method == http.MethodGet && strings.Contains(req.URL.Path, "/manifests/") {
			return http.StatusForbidden
		}
		return 0
	})
	planned := r.runWith(Options{DryRun: true}, app("")).want(statuses{"new": Pending, "theirs": Pending})
	equal(t, "reason", planned["new"].Reason, reasonDenied)
	r.run(app("")).want(statuses{"new": Patched, "theirs": Failed})
	equal(t, "theirs", r.dst.digests(t)["theirs"], digest(t, plainImage("c")))
}

func TestAnUploadOutlivesTheTagThatBeganIt(t *testing.T) {
	r := newRig(t)
	r.write("note.yaml", "version: 1\nrules: [{name: note, replace: {file: /note, old: good, new: better}}]")
	bad, good := torchImage("bad"), torchImage("good")
	r.src.push(t, "app:bad", bad)
	r.src.push(t, "app:good", good)
	shared, goodDigest := strings.TrimPrefix(layerDigest(t, good, 0), "sha256:"), digest(t, good)
	// The good tag starts, and the upload ends, only once the bad tag has failed.
	failed := make(chan struct{})
	log := zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(_ *zerolog.Event, level zerolog.Level, _ string) {
		if level == zerolog.ErrorLevel {
			close(failed)
		}
	}))
	after := func(method, text string) func(*http.Request) int {
		return func(req *http.Request) int {
			if req.Method != method || !strings.Contains(req.URL.String(), text) {
				return 0
			}
			peek(req) // from when on the server notices a client that leaves
			<-failed
			select {
			case <-req.Context().Done():
				return http.StatusBadRequest
			case <-time.After(50 * time.Millisecond):
				return 0
			}
		}
	}
	r.src.intercept(after(http.MethodGet, goodDigest))
	r.dst.intercept(after(http.MethodPut, shared))
	tags, err := r.try(log.WithContext(t.Context()), Options{}, app("patches: [note.yaml]"))
	must(t, err)
	equal(t, "patched tags", len(withStatus(tags, Patched)), 1)
	equal(t, "uploads", r.dst.count("PUT", shared), 1)
	equal(t, "reads", r.src.count("GET", shared), 1)
}

func TestNoDestinationTakesItsResultFromAnother(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:1", torchImage("a"))
	r.run(app(""))
	r.dst.intercept(func(req *http.Request) int {
		if strings.HasPrefix(req.URL.Path, "/v2/app/") && req.URL.Path != "/v2/app/manifests/1" {
			return http.StatusNotFound
		}
		return 0
	})
	r.run(app(""), "{from: SRC/app, to: DST/second, to-tag: b}", "{from: SRC/app, to: DST/third, to-tag: c}").
		want(statuses{"1": UpToDate, "b": Patched, "c": Patched})
	equal(t, "pulls of the source", r.src.count("GET", "/manifests/"), 1)
}

func TestATagNeedsOnlyTheChosenPlatformsThatItHas(t *testing.T) {
	r := newRig(t)
	s390x := testimage.ImageFor("linux/s390x", testimage.Torch(site))
	r.src.push(t, "app:1", testimage.Index(s390x, torchImage("a")))
	r.src.intercept(func(req *http.Request) int {
		if strings.HasSuffix(req.URL.Path, digest(t, s390x)) {
			return http.StatusNotFound
		}
		return 0
	})
	tags, log := r.logged(app("platforms: [linux/x86-64, linux/arm64]"))
	equal(t, "patched tags", len(withStatus(tags, Patched)), 1)
	equal(t, "warnings", strings.Count(log, "no image for linux/arm64"), 1)
}
