package ocifile_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/ocifile"
	"github.com/layerpatch/layerpatch/store"
)

func TestLayoutKeepsWhatItDoesNotKnow(t *testing.T) {
	r := newFileRig(t)
	entry := `{"mediaType":"application/x-other","digest":"sha512:` + strings.Repeat("a", 128) + `","size":1,"vendor":12345678901234567890}`
	r.save("out/oci-layout", []byte(ocifile.LayoutVersion))
	r.save("out/index.json", []byte(`{"schemaVersion":2,"vendor":{"a":[1]},"manifests":[`+entry+`]}`))
	r.put("oci:out:v1", seededImage(1), "v2")
	r.holds("oci:out:v2", seededImage(1))
	index := string(sure(os.ReadFile("out/index.json")))
	if !strings.Contains(index, entry) || !strings.Contains(index, `"vendor":{"a":[1]}`) {
		t.Error("fields were lost:", index)
	}
}

func TestLayoutTagIsNotTakenForARepository(t *testing.T) {
	r := newFileRig(t)
	r.put("oci:out:app:latest", seededImage(1))
	r.put("oci:out:app", seededImage(2))
	r.holds("oci:out:app:latest", seededImage(1))
	r.holds("oci:out:app", seededImage(2))
}

func TestLayoutRefusesOtherDirectories(t *testing.T) {
	r := newFileRig(t)
	r.save("notes/todo", []byte("mine"))
	r.save("broken/oci-layout", []byte(ocifile.LayoutVersion))
	r.save("broken/index.json", []byte("{}"))
	before := r.snapshot()
	r.fails(r.write("oci:notes:v1", seededImage(1), store.CreateOptions{}), "oci:notes", "neither empty nor")
	r.fails(r.write("oci:notes/todo:v1", seededImage(1), store.CreateOptions{}), "oci:notes/todo")
	r.fails(r.write("oci:broken:v1", seededImage(1), store.CreateOptions{}), "index.json")
	r.fails(r.openError("oci:notes"), "no OCI layout")
	r.fails(r.openError("oci-archive:notes"), "oci:DIR")
	if after := r.snapshot(); after != before {
		t.Errorf("changed%s\ninto%s", before, after)
	}
}

func TestLayoutRepairsADamagedBlob(t *testing.T) {
	r := newFileRig(t)
	r.put("oci:out:v1", seededImage(1))
	shared := sure(seededImage(1).Manifest()).Layers[0]
	r.save("out/"+sure(ocifile.BlobFileName(shared.Digest)), bytes.Repeat([]byte{0}, int(shared.Size)))
	r.fails(r.write("oci:out:copy", sure(r.open("oci:out:v1")), store.CreateOptions{}), "corrupt")
	r.put("oci:out:v2", seededImage(2))
	r.holds("oci:out:v1", seededImage(1))
	r.holds("oci:out:v2", seededImage(2))
}

func TestLayoutWithAMissingPlatformIsNotNarrowed(t *testing.T) {
	r := newFileRig(t)
	index := seededIndex("amd64", "arm64")
	r.put("oci:in", index)
	r.ok(os.Remove("in/" + sure(ocifile.BlobFileName(sure(platformImage(index, 1).Digest())))))
	r.fails(r.write("oci:out", sure(r.open("oci:in")), store.CreateOptions{}), "not found")
}
