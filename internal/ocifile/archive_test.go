package ocifile_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/ocifile"
	"github.com/layerpatch/layerpatch/store"
)

func TestArchiveFromBeforeDocker25(t *testing.T) {
	r := newFileRig(t)
	archive, image := oldDockerSave("app:v1")
	r.save("old.tar", archive)
	r.save("zipped", gzipOfBytes(archive))
	r.pipe.Write(gzipOfBytes(archive))
	// The same config and plain layers, under OCI types, are the same manifest.
	for _, ref := range []string{"old.tar", "old.tar:docker.io/library/app:v1", "old.tar:v1", "zipped:app:v1", "-"} {
		r.holds("docker-archive:"+ref, image)
	}
	r.put("docker-archive:old.tar:new:v1", seededImage(1))
	r.holds("docker-archive:old.tar:app:v1", image)
}

func TestArchiveLayersAreHashedOnlyIfTheirNamesDoNotTell(t *testing.T) {
	image := seededImage(1)
	layers := sure(image.Layers())
	content := func(i int) string { return string(sure(io.ReadAll(sure(layers[i].Compressed())))) }
	archive := func(first string) []byte {
		named := sure(layers[0].Digest()).Hex + ".tar.gz"
		return tarOfFiles("config", string(sure(image.RawConfigFile())), named, first, "b/layer.tar", content(1),
			"manifest.json", `[{"Config": "config", "Layers": ["`+named+`", "b/layer.tar"]}]`)
	}
	r := newFileRig(t)
	r.save("sound.tar", archive(content(0)))
	r.holds("docker-archive:sound.tar", image)
	r.save("damaged.tar", archive(content(0)[:100]+"damage"+content(0)[106:]))
	r.fails(r.write("oci:out", sure(r.open("docker-archive:damaged.tar")), store.CreateOptions{}), "corrupt")
}

func TestArchiveWithAnEmptyIndexIsReadByItsManifest(t *testing.T) {
	r := newFileRig(t)
	r.put("docker-archive:-", seededImage(1))
	r.save("in.tar", tarOfFiles(append(filesOfTar(r.pipe.Bytes()), ocifile.IndexFile, `{"schemaVersion": 2, "manifests": null}`)...))
	r.holds("docker-archive:in.tar", seededImage(1))
}

func TestArchiveWithSomePlatformsSaved(t *testing.T) {
	r := newFileRig(t)
	index := seededIndex("amd64", "arm64", "s390x")
	r.put("docker-archive:-:app", index)
	manifest := func(i int) string { return sure(platformImage(index, i).Digest()).Hex }
	layer := func(i int) string { return sure(platformImage(index, i).Manifest()).Layers[0].Digest.Hex }

	r.save("one.tar", tarOfFiles(filesOfTar(r.pipe.Bytes(), manifest(1), layer(2))...))
	r.holds("docker-archive:one.tar", platformImage(index, 0))
	r.put("docker-archive:one.tar:other", seededImage(1))
	r.holds("docker-archive:one.tar:app", platformImage(index, 0))
	r.ok(r.write("docker-archive:one.tar:app", seededImage(2), store.CreateOptions{Expect: new(sure(platformImage(index, 0).Digest()))}))

	r.save("two.tar", tarOfFiles(filesOfTar(r.pipe.Bytes(), layer(1))...))
	got := sure(r.get("docker-archive:two.tar").(v1.ImageIndex).IndexManifest()).Manifests
	if len(got) != 2 || got[0].Digest.Hex != manifest(0) || got[1].Platform.Architecture != "s390x" {
		t.Errorf("want amd64 and s390x, got %v", got)
	}

	r.save("none.tar", tarOfFiles(filesOfTar(r.pipe.Bytes(), layer(0), layer(1), layer(2))...))
	r.fails(r.openError("docker-archive:none.tar"), layer(0), "not found")
}

func TestArchiveManifestNamesAmd64AndSuitsCrane(t *testing.T) {
	r := newFileRig(t)
	_, plain := oldDockerSave()
	mixed := sure(mutate.AppendLayers(plain, seededLayer(9, types.OCILayer)))
	index := seededIndex("arm64", "amd64")
	for path, c := range map[string]struct {
		written store.Artifact
		want    v1.Image
	}{"mixed.tar": {mixed, mixed}, "index.tar": {index, platformImage(index, 1)}} {
		r.put("docker-archive:"+path+":app:v1", c.written, "v2")
		r.holds("docker-archive:"+path, c.written)
		r.put("oci:by-crane", sure(tarball.ImageFromPath(path, nil)))
		r.holdsContent("oci:by-crane", c.want)
	}
}

func TestArchiveTagComesBeforeTheTagOfADockerName(t *testing.T) {
	r := newFileRig(t)
	r.put("oci-archive:p.tar:keep", seededImage(1))
	r.put("docker-archive:p.tar:two:keep", seededImage(2))
	r.holds("oci-archive:p.tar:keep", seededImage(1))
	r.put("oci-archive:p.tar:keep", seededImage(3))
	r.holds("oci-archive:p.tar:keep", seededImage(3))
	r.holds("docker-archive:p.tar:two:keep", seededImage(2))
}

func TestArchiveOnAPipe(t *testing.T) {
	r := newFileRig(t)
	w := sure(ocifile.Create(t.Context(), fileRef("docker-archive:-"), r.pipe))
	stageImage(t.Context(), w, seededImage(1), 0)
	r.ok(w.Close())
	if r.pipe.Len() > 0 {
		t.Error("written before the image was whole")
	}
	r.put("docker-archive:-:app", seededImage(1))
	r.put("docker-archive:out.tar:app", seededImage(1))
	if !bytes.Equal(r.pipe.Bytes(), sure(os.ReadFile("out.tar"))) {
		t.Error("a pipe and a file differ")
	}
	r.holds("docker-archive:-", seededImage(1))
}

func TestArchiveOnAStalledPipeIsCancelled(t *testing.T) {
	r := newFileRig(t)
	for _, job := range []func(context.Context, *io.PipeReader, *io.PipeWriter, func()) error{
		func(ctx context.Context, in *io.PipeReader, out *io.PipeWriter, cancel func()) error {
			go func() { _, _ = out.Write([]byte("start")); cancel() }()
			_, err := ocifile.Open(ctx, fileRef("oci-archive:-"), in)
			return err
		},
		func(ctx context.Context, in *io.PipeReader, out *io.PipeWriter, cancel func()) error {
			go func() { _, _ = in.Read(make([]byte, 1)); cancel() }()
			d := sure(sure(store.New(store.Options{Stdout: out})).Create(ctx, sure(store.ParseRef("oci-archive:-")), store.CreateOptions{}))
			defer d.Close()
			_, err := d.Commit(ctx, seededImage(1))
			return err
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		in, out := io.Pipe()
		if err := job(ctx, in, out, cancel); !errors.Is(err, context.Canceled) || r.snapshot() != "\n." {
			t.Errorf("got %v, and left behind: %s", err, r.snapshot())
		}
		in.Close()
	}
}

func TestArchiveReplacesOnlyAnArchive(t *testing.T) {
	r := newFileRig(t)
	r.save("notes", []byte("mine"))
	r.fails(r.write("oci-archive:notes", seededImage(1), store.CreateOptions{}), "left as it is", "not a tar archive")
	r.fails(r.write("oci-archive:.", seededImage(1), store.CreateOptions{}), "not a regular file")
	if runtime.GOOS == "windows" {
		return
	}
	r.ok(errors.Join(os.WriteFile("private", nil, 0o600), os.Symlink("private", "link")))
	r.put("oci-archive:link", seededImage(1))
	r.holds("oci-archive:private", seededImage(1))
	if mode := sure(os.Stat("private")).Mode(); mode != 0o600 {
		t.Errorf("the mode became %v", mode)
	}
}

func TestArchiveMistakesAndLimits(t *testing.T) {
	r := newFileRig(t)
	sound, _ := oldDockerSave()
	flipped := gzipOfBytes(sound)
	flipped[len(flipped)-6]++
	item := func(layers string) []byte {
		return tarOfFiles("c", `{"rootfs": {"diff_ids": ["`+manifest.Digest(nil).String()+`"]}}`, "loop", "-> loop",
			"out", "-> ../../etc/passwd", "manifest.json", `[{"Config": "c", "Layers": [`+layers+`]}]`)
	}
	for want, archive := range map[string][]byte{
		"is empty":                nil,
		"not a tar archive":       bytes.Repeat([]byte("text"), 500),
		"cut short":               sound[:2000],
		"checksum":                flipped,
		"neither index.json":      tarOfFiles("etc/passwd", "an exported container"),
		"0 layers are listed":     item(``),
		"out: not found":          item(`"out"`),
		"limit of 40 links":       item(`"loop"`),
		"non-hex":                 tarOfFiles(ocifile.IndexFile, `{"manifests": [{"digest": "sha256:../../x"}]}`),
		"limit of 1024 bytes":     tarOfFiles(strings.Repeat("n", ocifile.MaxArchivePath+1), ""),
		"limit of 16 MiB":         tarOfFiles(ocifile.IndexFile, strings.Repeat(" ", ocifile.MaxJSONFileSize+1)),
		"limit of 50000 entries":  tarOfFiles(ocifile.IndexFile, `{"manifests": [`+strings.Repeat("{},", ocifile.MaxFileImages)+`{}]}`),
		"limit of 100000 entries": bytes.Repeat(sure(ocifile.TarHeader("a", 0)), ocifile.MaxArchiveEntries+1),
	} {
		r.save("in.tar", archive)
		r.fails(r.openError("docker-archive:in.tar"), "docker-archive:in.tar", want)
	}
	r.save("in.tar", slices.Concat(bytes.Repeat(sure(ocifile.TarHeader("a", 0)), ocifile.MaxArchiveEntries-5), sound))
	r.get("docker-archive:in.tar")
}

func FuzzArchive(f *testing.F) {
	old, _ := oldDockerSave("app:v1")
	f.Add(old)
	f.Fuzz(ocifile.ReadWholeArchive)
}

// FuzzArchiveLists gets past tar's checksums, to the two files that list images.
func FuzzArchiveLists(f *testing.F) {
	var archive bytes.Buffer
	index := seededIndex("amd64", "arm64", "s390x")
	d := sure(sure(store.New(store.Options{Stdout: &archive})).Create(f.Context(), sure(store.ParseRef("docker-archive:-:app")), store.CreateOptions{}))
	defer d.Close()
	sure(d.Commit(f.Context(), index))
	files := filesOfTar(archive.Bytes(), sure(platformImage(index, 1).Digest()).Hex)
	content := func(name string) string { return files[slices.Index(files, name)+1] }
	f.Add(content(ocifile.IndexFile), content("manifest.json"))
	f.Add(`{"manifests": null}`, content("manifest.json"))
	f.Fuzz(func(t *testing.T, index, manifest string) {
		ocifile.ReadWholeArchive(t, tarOfFiles(slices.Concat(files, []string{ocifile.IndexFile, " " + index, "manifest.json", " " + manifest})...))
	})
}

// An outline gives the same image as the archive, though it has no layers.
func FuzzOutline(f *testing.F) {
	old, _ := oldDockerSave("app:v1")
	f.Add(old)
	f.Fuzz(func(t *testing.T, archive []byte) {
		outline, err := ocifile.ReadOutline(t.Context(), bytes.NewReader(archive), func(io.Reader, int64) error { return nil })
		var got, want v1.Descriptor
		if r, openErr := outline.Open(t.Context(), ocifile.Ref{}); err == nil && openErr == nil {
			got, _ = r.Resolve(t.Context())
		}
		if r, err := ocifile.Open(t.Context(), fileRef("docker-archive:-"), bytes.NewReader(archive)); err == nil {
			defer r.Close()
			want, _ = r.Resolve(t.Context())
		}
		if got.Digest != want.Digest && (got.Size > 0 && want.Size > 0 || bytes.Equal(archive, old)) {
			t.Errorf("the outline has %s, and the archive %s", got.Digest, want.Digest)
		}
	})
}
