//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/internal/test/testengine"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

// An engineLab has a private engine, which programs reach through a proxy that counts.
type engineLab struct {
	*lab
	*testengine.Engine
	saves, loads, loadedBytes atomic.Int64
}

func newEngineLab(t *testing.T, program string, start func(context.Context, string) (*testengine.Engine, error)) *engineLab {
	t.Helper()
	testtool.Need(t, program)
	e := &engineLab{lab: newLab(t)}
	var err error
	e.Engine, err = start(t.Context(), scratch(t))
	must(t, err)
	t.Cleanup(func() { must(t, e.Close()) })

	counter := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine"
			switch path.Base(r.In.URL.Path) {
			case "get":
				e.saves.Add(1)
			case "load":
				e.loads.Add(1)
				r.Out.Body = io.NopCloser(io.TeeReader(r.Out.Body, byteCounter{&e.loadedBytes}))
			}
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(e.Host, "unix://"))
		}},
	})
	t.Cleanup(counter.Close)
	e.env = append(e.env, "DOCKER_HOST=tcp://"+counter.Listener.Addr().String())
	return e
}

type byteCounter struct{ total *atomic.Int64 }

func (c byteCounter) Write(p []byte) (int, error) {
	c.total.Add(int64(len(p)))
	return len(p), nil
}

func (e *engineLab) docker(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(e.tool(t, "docker", append([]string{"--host", e.Host}, args...)...).ok(t))
}

func (e *engineLab) inspect(t *testing.T, name, field string) string {
	t.Helper()
	return e.docker(t, "image", "inspect", "--format", "{{."+field+"}}", name)
}

// traffic is what a run may ask of the engine.
type traffic struct{ saves, loads, maxLoaded int64 }

// The layer of a patch, with its RECORD, is under a megabyte.
const small, whole = 1 << 20, 1 << 40

// within runs a command that must succeed, and returns the first line of its output.
func (e *engineLab) within(t *testing.T, want traffic, args ...string) string {
	t.Helper()
	first, _, _ := strings.Cut(e.layerpatch(t, args...).ok(t), "\n")
	got := traffic{e.saves.Swap(0), e.loads.Swap(0), e.loadedBytes.Swap(0)}
	if got.saves != want.saves || got.loads != want.loads || got.maxLoaded > want.maxLoaded {
		t.Errorf("%q: the engine's traffic was %+v, want %+v", args, got, want)
	}
	return first
}

func TestEngineRunsPatchedTorch(t *testing.T) {
	e := newEngineLab(t, "dockerd", testengine.StartDocker)
	src := e.push(t, fixture.Torch())
	e.docker(t, "pull", "--quiet", src)
	probe := func(image string) faults {
		return decode[faults](t, e.docker(t, "run", "--rm", "--network", "none", image, fixture.Python, "-c", probeSource(t)))
	}

	id := e.within(t, traffic{1, 1, small}, "apply", "docker-daemon:"+src, "docker-daemon:torch:engine")
	if got := e.inspect(t, "torch:engine", "Id"); got != id {
		t.Errorf("apply printed %s, and the engine has %s", id, got)
	}
	wantFaults(t, probe(id), faults{})
	if again := e.within(t, traffic{0, 1, small}, "apply", "docker-daemon:"+src, "docker-daemon:torch:known"); again != id {
		t.Errorf("the known image became %s, and not %s", again, id)
	}

	e.within(t, traffic{0, 1, small}, "apply", src, "docker-daemon:torch:registry")
	wantFaults(t, probe("torch:registry"), faults{})

	pushed := e.within(t, traffic{saves: 1}, "apply", "docker-daemon:"+src, e.ref("pushed:1"))
	e.docker(t, "image", "rm", "torch:engine", "torch:known")
	if e.docker(t, "pull", "--quiet", pushed); e.inspect(t, pushed, "Id") != id {
		t.Errorf("the pushed image is %s, not the one that was probed", e.inspect(t, pushed, "Id"))
	}
}

func TestEngineServesEveryCommand(t *testing.T) {
	e := newEngineLab(t, "dockerd", testengine.StartDocker)
	arm := testimage.ImageFor("linux/arm64", testimage.Torch(standInSite))
	src := upload(t, e.ref("src:1"), bulkyImage())
	e.within(t, traffic{0, 1, whole}, "apply", src, "docker-daemon:first", "--tag", "also")
	e.docker(t, "pull", "--quiet", src)
	e.docker(t, "tag", src, "app:1")
	const app = "docker-daemon:app:1"

	e.within(t, traffic{saves: 1}, "inspect", "--no-cache", app)
	e.within(t, traffic{saves: 1}, "apply", "--dry-run", app)
	for _, name := range []string{app, "docker-daemon:" + e.inspect(t, "app:1", "Id")} {
		if got := e.within(t, traffic{}, "cat", name, "/etc/motd"); got != "hello" {
			t.Errorf("cat printed %q", got)
		}
	}
	e.layerpatch(t, "check", app).exits(t, 1)
	e.within(t, traffic{saves: 1}, "check", "docker-daemon:first:also")
	e.layerpatch(t, "cache", "prune").ok(t)
	e.within(t, traffic{saves: 1}, "inspect", app)

	// An image is the same from the engine as from its archive. Chunks do not make the engine start over.
	archive := filepath.Join(scratch(t), "saved.tar")
	e.docker(t, "save", "--output", archive, "app:1")
	to := newFront(t, "owner", faultproxy.Options{Upstream: e.registry.Host, Quirks: faultproxy.Quirks{MaxUpload: 2 << 20, CutStatus: 413}})
	chunked := e.layerpatch(t, "apply", app, to.Host+"/chunked:1", "--ca-file", to.caFile, "--dest-creds", to.creds)
	chunked.gives(t, e.cleanDigest(t, "docker-archive:"+archive))
	e.layerpatch(t, "check", "--no-cache", e.ref("chunked:1")).ok(t)
	if saves := e.saves.Swap(0); saves > 5 { // each of the three layers, and of two refused requests, may cost one
		t.Errorf("the upload took %d archives", saves)
	}

	wantText(t, e.layerpatch(t, "apply", "--no-clobber", app, "docker-daemon:first").failure(t), "already exists")
	wantText(t, e.layerpatch(t, "check", "docker-daemon:absent:1").failure(t), "docker-daemon:absent:1: not found in the engine")
	before := e.inspect(t, "app:1", "Id")
	e.within(t, traffic{0, 1, small}, "apply", app, app)
	e.within(t, traffic{1, 1, small}, "revert", app, "docker-daemon:app:reverted")
	if patched, reverted := e.inspect(t, "app:1", "Id"), e.inspect(t, "app:reverted", "Id"); patched == before || reverted != before {
		t.Errorf("%s became %s, and was reverted to %s", before, patched, reverted)
	}

	index := upload(t, e.ref("src:index"), testimage.Index(arm, testimage.Image(testimage.Torch(standInSite))))
	for want, args := range map[string][]string{e.docker(t, "version", "--format", "{{.Server.Arch}}"): nil, "arm64": {"--platform", "linux/arm64"}} {
		id := e.within(t, traffic{0, 1, small}, slices.Concat([]string{"apply", index, "docker-daemon:picked"}, args)...)
		if got := e.inspect(t, id, "Architecture"); got != want {
			t.Errorf("%q gave an image for %s", args, got)
		}
	}
}

// failure returns the stderr of a run that could not read or write an image.
func (r result) failure(t *testing.T) string {
	t.Helper()
	r.exits(t, 4)
	return r.stderr
}

func TestEngineAndContainerdLoadOurArchives(t *testing.T) {
	e := newEngineLab(t, "dockerd", testengine.StartDocker)
	src, dir := upload(t, e.ref("src:1"), bulkyImage()), scratch(t)
	ctr := func(args ...string) string {
		return e.tool(t, "ctr", append([]string{"--address", e.Containerd, "--namespace", "test"}, args...)...).ok(t)
	}
	for _, transport := range []string{"docker-archive", "oci-archive"} {
		file, name := filepath.Join(dir, transport+".tar"), "registry.example/"+transport+":1"
		digest := printedDigest(e.layerpatch(t, "apply", src, transport+":"+file+":"+name).ok(t))
		ctr("images", "import", file)
		wantText(t, ctr("images", "check", "name=="+name), digest, "complete (5/5)", "true")
	}
	e.docker(t, "load", "--input", dir+"/docker-archive.tar")
	e.layerpatch(t, "check", "docker-daemon:registry.example/docker-archive:1").ok(t)
}

func TestEngineMayBePodman(t *testing.T) {
	e := newEngineLab(t, "podman", testengine.StartPodman)
	e.within(t, traffic{0, 1, whole}, "apply", "--skip", pickleRule, upload(t, e.ref("src:1"), bulkyImage()), "docker-daemon:app:1")
	// Podman refuses an archive without the layers that it has, and so gets a second one.
	id := e.within(t, traffic{2, 2, whole}, "apply", "docker-daemon:app:1", "docker-daemon:app:2")
	if got := e.inspect(t, "app:2", "Id"); got != id {
		t.Errorf("apply printed %s, and Podman has %s", id, got)
	}
	e.within(t, traffic{saves: 1}, "check", "docker-daemon:app:2")
	e.within(t, traffic{}, "check", "docker-daemon:app:2")
}

func TestEngineIsFoundAsDockerFindsIt(t *testing.T) {
	e := newEngineLab(t, "dockerd", testengine.StartDocker)
	e.within(t, traffic{0, 1, whole}, "apply", upload(t, e.ref("src:1"), testimage.Image(testimage.Torch(standInSite))), "docker-daemon:app:1")
	bin := t.TempDir()
	nowhere := "unix://" + bin + "/absent.sock"
	e.docker(t, "context", "create", "good", "--docker", "host="+e.Host)
	e.docker(t, "context", "create", "gone", "--docker", "host="+nowhere)
	e.docker(t, "context", "use", "gone")
	// This ssh runs its command here, with the private engine as the remote machine's.
	writeFile(t, bin+"/ssh", fmt.Sprintf("#!/bin/sh\nexec docker --host %s system dial-stdio\n", e.Host))
	must(t, os.Chmod(bin+"/ssh", 0o755))

	for setting, want := range map[string]string{
		"DOCKER_CONTEXT=":                     `no Docker engine answers at ` + nowhere + `, from the Docker context "gone"`,
		"DOCKER_CONTEXT=good":                 "",
		"DOCKER_CONTEXT=typo":                 `the Docker context "typo" does not exist`,
		"DOCKER_HOST=" + e.Host:               "",
		"DOCKER_HOST=" + nowhere:              "no Docker engine answers at " + nowhere + ", from DOCKER_HOST",
		"DOCKER_HOST=ssh://me@engine.invalid": "",
	} {
		check := e.command(t, "layerpatch", "check", "docker-daemon:app:1")
		check.Env = slices.Concat(check.Env, []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "DOCKER_HOST=", setting})
		if got := run(t, check); want == "" {
			got.ok(t)
		} else {
			wantText(t, got.failure(t), want)
		}
	}
}
