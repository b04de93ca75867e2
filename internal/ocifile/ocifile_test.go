package ocifile_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/ocifile"
	"github.com/layerpatch/layerpatch/store"
)

// forEachFile runs a test on each kind of destination, two directories below any that exists.
func forEachFile(t *testing.T, test func(r *fileRig, place string)) {
	t.Helper()
	for _, place := range []string{"oci:a/b/out", "oci-archive:a/b/out.tar", "docker-archive:a/b/out.tar", "docker-archive:a/b/out.tgz"} {
		t.Run(strings.Replace(place, ":a/b/", "-", 1), func(t *testing.T) { test(newFileRig(t), place) })
	}
}

func TestFileKeepsWhatWasLastWrittenUnderEachName(t *testing.T) {
	forEachFile(t, func(r *fileRig, place string) {
		artifacts := []store.Artifact{seededImage(1), seededImage(2), seededIndex("arm64", "amd64"), imageOfLayers("amd64", seededLayer(3, types.DockerLayer))}
		names := []string{"app:v1", "app:v2", "registry.example:5000/app:v1"}
		model, random := map[string]store.Artifact{}, rand.New(rand.NewSource(1))
		for range 12 {
			name, a := names[random.Intn(len(names))], artifacts[random.Intn(len(artifacts))]
			r.put(place+":"+name, a)
			model[name] = a
			for name, a := range model {
				r.holds(place+":"+name, a)
			}
		}
		if left := r.snapshot(); strings.Contains(left, ocifile.ScratchPrefix) {
			r.Error("temporary files are left:", left)
		}
	})
}

func TestFileChoosesAnImage(t *testing.T) {
	forEachFile(t, func(r *fileRig, place string) {
		image, index := seededImage(1), seededIndex("amd64", "arm64")
		r.put(place+":app:v1", image, "latest")
		r.holds(place, image) // two names, one image
		r.put(place+":registry.example/multi:v2", index)
		for _, name := range []string{":app:v1", ":app", ":docker.io/library/app:v1", ":index.docker.io/app:latest", "@" + sure(image.Digest()).String()} {
			r.holds(place+name, image)
		}
		r.holds(place+"@"+sure(platformImage(index, 1).Digest()).String(), platformImage(index, 1))
		r.fails(r.openError(place), place, "several images", "app:v1", "registry.example/multi:v2")
		r.fails(r.openError(place+"@sha256:../../x"), "invalid digest")
		for _, absent := range []string{":app:v3", "@" + sure(image.ConfigName()).String()} {
			if err := r.openError(place + absent); !errors.Is(err, store.ErrNotFound) || !strings.Contains(err.Error(), "multi:v2") {
				r.Errorf("%s: got %v, want store.ErrNotFound and what is there", absent, err)
			}
		}
	})
}

func TestFileWithoutANameReplacesOnlyANamelessImage(t *testing.T) {
	forEachFile(t, func(r *fileRig, place string) {
		if err := r.openError(place); !errors.Is(err, store.ErrNotFound) {
			r.Errorf("before it exists: got %v", err)
		}
		r.put(place, seededImage(1))
		r.put(place, seededImage(2))
		r.holds(place, seededImage(2))
		r.put(place+":app:v1", seededImage(3))
		_, err := r.client.Create(r.Context(), sure(store.ParseRef(place)), store.CreateOptions{})
		r.fails(err, "app:v1", "add :NAME")
		pinned := func(seed int64) string { return place + "@" + sure(seededImage(seed).Digest()).String() }
		r.put(pinned(5), seededImage(5))
		r.holds(pinned(5), seededImage(5))
		r.holds(pinned(2), seededImage(2))
	})
}

func TestFileIsItsOwnSource(t *testing.T) {
	forEachFile(t, func(r *fileRig, place string) {
		r.put(place+":app:v1", seededImage(1))
		r.put(place+":other:v1", seededImage(2))
		patched := sure(mutate.AppendLayers(r.get(place+":app:v1").(v1.Image), seededLayer(3, types.OCILayer)))
		r.ok(r.write(place+":app:v1", patched, store.CreateOptions{Expect: new(sure(seededImage(1).Digest()))}))
		r.holds(place+":app:v1", patched)
		r.holds(place+":other:v1", seededImage(2))

		before := r.snapshot()
		if err := r.write(place+":app:v1", seededImage(4), store.CreateOptions{Expect: new(sure(seededImage(1).Digest()))}); !errors.Is(err, store.ErrTagMoved) {
			r.Errorf("a moved tag: got %v", err)
		}
		if err := r.write(place+":app:v9", seededImage(4), store.CreateOptions{NoClobber: true, Tags: []string{"v1"}}); !errors.Is(err, store.ErrClobber) {
			r.Errorf("an extra tag that exists: got %v", err)
		}
		if after := r.snapshot(); after != before {
			r.Errorf("a refusal changed%s\ninto%s", before, after)
		}
	})
}

func TestFileFailureLeavesNothing(t *testing.T) {
	forEachFile(t, func(r *fileRig, place string) {
		content := []byte("content")
		blob := v1.Descriptor{Digest: manifest.Digest(content), Size: int64(len(content))}
		ctx, cancel := context.WithCancel(r.Context())
		w := sure(ocifile.Create(ctx, fileRef(place), nil))
		r.fails(w.PutBlob(ctx, blob, openBytes([]byte("CONTENT"))), "corrupt")
		r.fails(w.PutBlob(ctx, blob, openBytes(content[1:])), "corrupt")
		r.fails(w.PutBlob(ctx, blob, openBytes(append(content, '!'))), "corrupt")
		if sure(w.HasBlob(ctx, blob)) {
			r.Error("a corrupt blob was kept")
		}
		publish := func(a store.Artifact, guard ocifile.Guard) error {
			n := nodeOf(a)
			return w.Publish(ctx, n.desc, n.raw, []string{""}, guard)
		}
		image := seededImage(1)
		r.fails(publish(image, nil), "not found")
		stageImage(ctx, w, image, 1)
		r.fails(publish(image, func(string, v1.Hash) error { return errors.New("refused") }), "refused")
		cancel()
		r.fails(publish(image, nil), "canceled")
		r.ok(w.Close())
		if left := r.snapshot(); left != "\n." {
			r.Error("left behind:", left)
		}
	})
}

// stageImage puts an image's blobs in a seeded order.
func stageImage(ctx context.Context, w ocifile.Writer, image v1.Image, seed int64) {
	blobs := nodeOf(image).links.AllBlobs()
	for _, i := range rand.New(rand.NewSource(seed)).Perm(len(blobs)) {
		content := sure(io.ReadAll(sure(sure(image.LayerByDigest(blobs[i].Digest)).Compressed())))
		sure(0, w.PutBlob(ctx, blobs[i], openBytes(content)))
	}
}

func TestFileDoesNotDependOnHowBlobsArrive(t *testing.T) {
	forEachFile(t, func(r *fileRig, place string) {
		image, results := seededImage(1), map[string]bool{}
		top := nodeOf(image)
		for seed := range int64(4) {
			w := sure(ocifile.Create(r.Context(), fileRef(place), nil))
			// One put stalls half way, and is given up after others have done its work twice.
			slow, feed := io.Pipe()
			var group errgroup.Group
			group.Go(func() error {
				return w.PutBlob(r.Context(), top.links.Layers[0], func(int64) (io.ReadCloser, error) { return slow, nil })
			})
			sure(feed.Write([]byte("half")))
			stageImage(r.Context(), w, image, seed)
			stageImage(r.Context(), w, seededImage(1+seed), seed)
			feed.CloseWithError(errors.New("abandoned"))
			r.fails(group.Wait(), "abandoned")
			r.ok(errors.Join(w.Publish(r.Context(), top.desc, top.raw, []string{""}, nil), w.Close()))
			r.holds(place, image)
			results[r.snapshot()] = true
			r.ok(os.RemoveAll("a"))
		}
		if len(results) != 1 {
			r.Errorf("results differ: %v", results)
		}
	})
}

func TestFileWritersInSeveralProcessesLoseNothing(t *testing.T) {
	const processes, each = 3, 4
	name := func(place string, n int) string { return fmt.Sprintf("%s:app:%d", place, n) }
	if place := os.Getenv("LAYERPATCH_TEST_PLACE"); place != "" {
		r := &fileRig{T: t, client: sure(store.New(store.Options{}))}
		for i := range each {
			n := each*sure(strconv.Atoi(os.Getenv("LAYERPATCH_TEST_WRITER"))) + i
			r.put(name(place, n), seededImage(int64(n)))
		}
		return
	}
	self := sure(os.Executable())
	forEachFile(t, func(r *fileRig, place string) {
		var group errgroup.Group
		for writer := range processes {
			cmd := exec.Command(self, "-test.run=^"+t.Name()+"$")
			cmd.Env = append(os.Environ(), "LAYERPATCH_TEST_PLACE="+place, "LAYERPATCH_TEST_WRITER="+strconv.Itoa(writer))
			group.Go(func() error {
				if out, err := cmd.CombinedOutput(); err != nil {
					return fmt.Errorf("%w: %s", err, out)
				}
				return nil
			})
		}
		r.ok(group.Wait())
		for n := range processes * each {
			r.holds(name(place, n), seededImage(int64(n)))
		}
	})
}

func TestFileRemovesOnlyWhatAKilledRunLeft(t *testing.T) {
	r := newFileRig(t)
	r.save("out/"+ocifile.StagePrefix+"dead/lock", nil)
	r.save("out/"+ocifile.StagePrefix+"dead/blob", []byte("half"))
	live := sure(ocifile.Create(t.Context(), fileRef("oci:out:live"), nil))
	defer live.Close()
	stageImage(t.Context(), live, seededImage(1), 0)
	r.put("oci:out:v1", seededImage(2))
	top := nodeOf(seededImage(1))
	r.ok(live.Publish(t.Context(), top.desc, top.raw, []string{"live"}, nil))
	r.holds("oci:out:live", seededImage(1))
	if left := r.snapshot(); strings.Contains(left, ocifile.StagePrefix+"dead") {
		t.Error("left behind:", left)
	}
}

func TestFileNamesAreChecked(t *testing.T) {
	r := newFileRig(t)
	r.fails(r.write("oci:out:two words", seededImage(1), store.CreateOptions{}), "not a name")
	r.fails(r.write("docker-archive:out:App", seededImage(1), store.CreateOptions{}), "lower case")
	r.fails(r.write("docker-archive:out", seededImage(1), store.CreateOptions{Tags: []string{"v1"}}), "needs a repository")
	for _, digest := range []v1.Hash{{}, {Algorithm: "..", Hex: "x"}, {Algorithm: "sha256", Hex: strings.Repeat("../", 21) + "x"}} {
		_, err := ocifile.BlobFileName(digest)
		r.fails(err, "invalid digest")
	}
}
