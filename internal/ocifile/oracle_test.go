package ocifile_test

import (
	"encoding/json"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	ggcrregistry "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
	"github.com/layerpatch/layerpatch/store"
)

const oracleName = "registry.example/app:v1"

// run runs a program on files alone, with the working directory as its home, and returns its output.
func (r *fileRig) run(command string) string {
	r.Helper()
	args := strings.Fields(command)
	cmd := exec.Command(testtool.Need(r, args[0]), args[1:]...)
	dir := sure(filepath.Abs("."))
	cmd.Env = append(os.Environ(), "HOME="+dir, "TMPDIR="+dir)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		r.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return string(out)
}

// forEachShape runs a test on each kind of image. want is what a tool that takes one linux/amd64 image gets.
func forEachShape(t *testing.T, test func(r *fileRig, a store.Artifact, want v1.Image)) {
	t.Helper()
	_, plain := oldDockerSave()
	index := seededIndex("arm64", "amd64")
	for label, a := range map[string]store.Artifact{
		"oci":    seededImage(1),
		"docker": imageOfLayers("amd64", seededLayer(1, types.DockerLayer), seededLayer(2, types.DockerLayer)),
		"mixed":  sure(mutate.AppendLayers(plain, seededLayer(9, types.OCILayer))),
		"index":  index,
	} {
		t.Run(label, func(t *testing.T) {
			r := newFileRig(t)
			r.put("oci:layout:v1", a)
			r.put("oci-archive:oci.tar:"+oracleName, a)
			r.put("docker-archive:docker.tar:"+oracleName, a, "v2")
			r.put("docker-archive:docker.tgz:"+oracleName, a)
			want, ok := a.(v1.Image)
			if !ok {
				want = platformImage(index, 1)
			}
			test(r, a, want)
		})
	}
}

func hasDockerTypes(a store.Artifact) bool { return sure(a.MediaType()) == types.DockerManifestSchema2 }

func TestFileFormsWithSkopeo(t *testing.T) {
	testtool.Need(t, "skopeo")
	forEachShape(t, func(r *fileRig, a store.Artifact, want v1.Image) {
		const skopeo = "skopeo --insecure-policy --override-os linux --override-arch amd64 copy "
		// Not docker.tgz: Debian's skopeo 1.9 fails on gzipped archives, crane's through GNU gzip too.
		ours := []string{"docker-archive:docker.tar:registry.example/app:v2"}
		if ours = append(ours, "oci-archive:oci.tar"); !hasDockerTypes(a) { // which it cannot find by name
			ours = append(ours, "oci:layout:v1")
		}
		for _, from := range ours {
			for _, to := range []string{"oci:theirs:v1", "oci-archive:theirs:v1", "docker-archive:theirs:app:v1"} {
				r.run(skopeo + from + " " + to)
				r.holdsContent(to, want)
				r.ok(os.RemoveAll("theirs"))
			}
		}
	})
}

func TestFileFormsWithCrane(t *testing.T) {
	testtool.Need(t, "crane")
	forEachShape(t, func(r *fileRig, a store.Artifact, want v1.Image) {
		// crane takes files only to and from a registry.
		host := r.loopbackRegistry()
		r.run("crane push layout " + host + "/layout")
		if got := strings.TrimSpace(r.run("crane digest " + host + "/layout")); got != sure(a.Digest()).String() {
			r.Errorf("crane read the layout as %s", got)
		}
		r.run("crane push docker.tar " + host + "/archive")
		for format, ref := range map[string]string{"tarball": "docker-archive:", "legacy": "docker-archive:", "oci": "oci:"} {
			r.run("crane pull --format " + format + " " + host + "/archive " + format)
			r.holdsContent(ref+format, want)
		}
	})
}

func TestFileFormsWithRegctl(t *testing.T) {
	testtool.Need(t, "regctl")
	forEachShape(t, func(r *fileRig, a store.Artifact, _ v1.Image) {
		r.run("regctl image export --name " + oracleName + " ocidir://layout:v1 theirs.tar")
		r.holds("docker-archive:theirs.tar:"+oracleName, a)
		for _, ours := range []string{"oci.tar", "docker.tgz"} {
			r.run("regctl image import ocidir://from-" + ours + ":v1 " + ours)
			r.holds("oci:from-"+ours+":v1", a)
		}
	})
}

func TestFileFormsWithUmoci(t *testing.T) {
	testtool.Need(t, "umoci")
	forEachShape(t, func(r *fileRig, a store.Artifact, want v1.Image) {
		if a != store.Artifact(want) || hasDockerTypes(a) {
			r.Skip("umoci takes one image, with OCI types")
		}
		r.run("umoci unpack --rootless --image layout:v1 bundle") // which checks every diff ID
		r.run("umoci config --image layout:v1 --tag theirs --config.user me")
		r.holdsContent("oci:layout:theirs", want)
	})
}

func TestFileFormsWithPodman(t *testing.T) {
	testtool.Need(t, "podman")
	forEachShape(t, func(r *fileRig, a store.Artifact, want v1.Image) {
		state := sure(os.MkdirTemp("/tmp", "podman")) //nolint:usetesting // podman refuses a long path
		defer os.RemoveAll(state)
		podman := "podman --storage-driver vfs --events-backend none --root " + state + "/root --runroot " + state + "/run --tmpdir " + state + "/tmp "
		if a != store.Artifact(want) && runtime.GOARCH != "amd64" {
			r.Skip("podman takes this machine's platform from an index")
		}
		for _, path := range []string{"docker.tar", "docker.tgz", "oci.tar"} {
			r.run(podman + "rmi --all --force")
			r.run(podman + "load --input " + path)
			var got []struct{ RootFS struct{ Layers []v1.Hash } }
			r.ok(json.Unmarshal([]byte(r.run(podman+"image inspect "+oracleName)), &got))
			if !slices.Equal(got[0].RootFS.Layers, sure(want.ConfigFile()).RootFS.DiffIDs) {
				r.Errorf("%s: podman has the layers %v", path, got)
			}
		}
		for format, transport := range map[string]string{"docker-archive": "docker-archive:", "oci-archive": "oci-archive:", "oci-dir": "oci:"} {
			r.run(podman + "save --format " + format + " --output " + format + "-out " + oracleName)
			r.holdsContent(transport+format+"-out:"+oracleName, want)
		}
	})
}

func (r *fileRig) loopbackRegistry() string {
	server := httptest.NewServer(ggcrregistry.New(ggcrregistry.Logger(log.New(io.Discard, "", 0))))
	r.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
