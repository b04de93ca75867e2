//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
)

// A mirrorLab has two Distribution servers, each behind a proxy that counts and asks for a login.
type mirrorLab struct {
	*lab
	target   *fixture.Registry
	from, to *faultproxy.Proxy
	layers   map[string]int64 // the sizes of the source's, by digest
}

func newMirrorLab(t *testing.T) *mirrorLab {
	t.Helper()
	m := &mirrorLab{lab: newLab(t), layers: map[string]int64{}}
	var err error
	m.target, err = fixture.StartRegistry(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, m.target.Close()) })
	before := func(registry *fixture.Registry, password string) *faultproxy.Proxy {
		proxy, err := faultproxy.Start(faultproxy.Options{Upstream: registry.Host, Auth: &faultproxy.Auth{User: "me", Password: password}})
		must(t, err)
		t.Cleanup(proxy.Close)
		return proxy
	}
	m.from, m.to = before(m.registry, "reads"), before(m.target, "writes")
	m.env = append(m.env, "LAYERPATCH_SRC_CREDS=me:reads", "LAYERPATCH_DEST_CREDS=me:writes")
	return m
}

// release adds n tags to the source: base, each under a small layer of its own.
func (m *mirrorLab) release(t *testing.T, base fixture.Image, n int) {
	t.Helper()
	built, err := base.Build(t.Context())
	must(t, err)
	must(t, m.registry.Push(t.Context(), built, "upstream:"+base.Name+".0")) // which links its layers in
	for i := range n {
		tag := fmt.Sprint(base.Name, ".", i)
		own, err := crane.Layer(map[string][]byte{"etc/release": []byte(tag)})
		must(t, err)
		img, err := mutate.AppendLayers(built.Image, own)
		must(t, err)
		m.publish(t, tag, img)
	}
}

func (m *mirrorLab) publish(t *testing.T, tag string, img v1.Image) {
	t.Helper()
	must(t, crane.Push(img, m.ref("upstream:"+tag), crane.WithContext(t.Context())))
	manifest, err := img.Manifest()
	must(t, err)
	for _, layer := range manifest.Layers {
		m.layers[layer.Digest.String()] = layer.Size
	}
}

// args returns the arguments that mirror the source into a repository, with no cache to help.
func (m *mirrorLab) args(t *testing.T, repository string, more ...string) []string {
	t.Helper()
	config := filepath.Join(t.TempDir(), "mirror.yaml")
	writeFile(t, config, fmt.Sprintf("version: 1\nmirrors:\n  - from: %s/upstream\n    to: %s/%s\n", m.from.Host, m.to.Host, repository))
	return append([]string{"mirror", config, "--no-cache"}, more...)
}

// mirror runs to the end, and returns how many tags have each status.
func (m *mirrorLab) mirror(t *testing.T, repository string) map[string]int {
	t.Helper()
	m.from.ResetStats()
	m.to.ResetStats()
	counts := map[string]int{}
	for _, tag := range decode[struct{ Tags []struct{ Status string } }](t, m.layerpatch(t, m.args(t, repository, "--report", "-")...).ok(t)).Tags {
		counts[tag.Status]++
	}
	return counts
}

func (m *mirrorLab) mirrored(t *testing.T, repository string) map[string]string {
	t.Helper()
	repository = m.target.Host + "/" + repository
	tags, err := crane.ListTags(repository, crane.WithContext(t.Context()))
	must(t, err)
	digests := map[string]string{}
	for _, tag := range tags {
		digests[tag] = m.digest(t, repository+":"+tag)
	}
	return digests
}

func wantSameMap[V comparable](t *testing.T, got, want map[string]V) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("got  %v\nwant %v", got, want)
	}
}

func TestMirrorOf200TagsMovesEachLayerOnce(t *testing.T) {
	m := newMirrorLab(t)
	m.release(t, fixture.Torch(), 100)
	m.release(t, fixture.Torch210Sources(), 99)
	// One tag needs no patch.
	m.layerpatch(t, "apply", m.push(t, fixture.Tiny()), m.ref("fixed:1")).ok(t)
	m.publish(t, "fixed", m.pull(t, m.ref("fixed:1")))

	wantSameMap(t, m.mirror(t, "mirror"), map[string]int{"patched": 199, "copied": 1})
	down, up := m.from.Stats().DownByDigest, m.to.Stats().UpByDigest
	for digest, size := range m.layers {
		if down[digest] != size || up[digest] != size {
			t.Errorf("layer %s has %d bytes: %d were read and %d uploaded", digest, size, down[digest], up[digest])
		}
	}
	tag := ":" + fixture.Torch().Name + ".57"
	applied := m.layerpatch(t, "apply", m.ref("upstream"+tag), m.ref("applied:1")).ok(t)
	if got, want := m.manifest(t, m.target.Host+"/mirror"+tag), m.manifest(t, strings.TrimSpace(applied)); got.Config.Digest != want.Config.Digest {
		t.Errorf("the mirror has the image %s, and apply makes %s", got.Config.Digest, want.Config.Digest)
	}

	wantSameMap(t, m.mirror(t, "mirror"), map[string]int{"up-to-date": 200})
	if from, to := m.from.Stats(), m.to.Stats(); from.Down+to.Down+to.Up > 0 || from.ByKind["GET manifests"]+to.ByKind["PUT manifests"] > 0 {
		t.Errorf("the second run asked the source for %v, and the destination for %v", from.ByKind, to.ByKind)
	}
}

func TestMirrorInShardsOrKilledEqualsOneRun(t *testing.T) {
	m := newMirrorLab(t)
	for n := range 8 {
		m.release(t, fixture.Files(n+1), 5)
	}
	wantSameMap(t, m.mirror(t, "whole"), map[string]int{"patched": 40})
	want := m.mirrored(t, "whole")

	t.Run("four shards at once", func(t *testing.T) {
		m.from.ResetStats()
		var waits []func() error
		for i := range 4 {
			shard := m.command(t, "layerpatch", m.args(t, "sharded", "--shard", "4")...)
			shard.Env = append([]string{fmt.Sprint("JOB_COMPLETION_INDEX=", i)}, shard.Env...)
			must(t, shard.Start())
			waits = append(waits, shard.Wait)
		}
		for _, wait := range waits {
			must(t, wait())
		}
		wantSameMap(t, m.mirrored(t, "sharded"), want)
		down := m.from.Stats().DownByDigest
		maps.DeleteFunc(down, func(digest string, _ int64) bool { return m.layers[digest] == 0 })
		wantSameMap(t, down, m.layers)
	})

	t.Run("killed", func(t *testing.T) {
		doomed := m.command(t, "layerpatch", m.args(t, "killed", "--jobs", "1")...)
		doomed.Env = append([]string{"TMPDIR=" + t.TempDir()}, doomed.Env...) // which it cannot clear
		log, err := doomed.StderrPipe()
		must(t, err)
		must(t, doomed.Start())
		for lines := bufio.NewScanner(log); lines.Scan() && !strings.Contains(lines.Text(), "patched"); {
			t.Log(lines.Text())
		}
		must(t, doomed.Process.Kill())
		if doomed.Wait() == nil {
			t.Fatal("the run ended before it was killed")
		}
		if counts := m.mirror(t, "killed"); counts["up-to-date"] == 0 || counts["patched"] == 0 {
			t.Errorf("the next run had %v", counts)
		}
		wantSameMap(t, m.mirrored(t, "killed"), want)
	})
}
