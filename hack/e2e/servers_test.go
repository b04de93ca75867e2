//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testregistry"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

// onEachServer runs a test with the lab's own registry, and another real server at host.
func onEachServer(t *testing.T, test func(t *testing.T, l *lab, server testregistry.Server, host string)) {
	t.Helper()
	t.Parallel()
	for _, server := range []testregistry.Server{testregistry.Distribution2, testregistry.Distribution3, testregistry.Olareg, testregistry.Zot} {
		t.Run(string(server), func(t *testing.T) {
			if _, err := exec.LookPath(string(server)); err != nil && server == testregistry.Zot {
				t.Skip("zot takes minutes to build, so it is tested only where it is on PATH")
			}
			testtool.Need(t, string(server))
			l := newLab(t)
			registry, err := server.Start(t.Context(), scratch(t))
			must(t, err)
			t.Cleanup(registry.Close)
			test(t, l, server, registry.Host)
		})
	}
}

func TestServersTakeAndGiveImages(t *testing.T) {
	onEachServer(t, func(t *testing.T, l *lab, _ testregistry.Server, host string) {
		t.Helper()
		arm := testimage.ImageFor("linux/arm64", testimage.Torch(standInSite))
		src := upload(t, l.ref("src:1"), testimage.Index(bulkyImage(), arm))
		clean := l.cleanDigest(t, src)
		apply := func(args ...string) result {
			return l.layerpatch(t, append([]string{"apply", "--no-cache"}, args...)...)
		}

		apply(src, host+"/pushed:1", "--no-clobber").gives(t, clean)
		wantIntact(t, host+"/pushed:1", clean)
		apply(src, host+"/pushed:1", "--no-clobber").exits(t, 4)
		apply(src, host+"/pushed:1").gives(t, clean)

		must(t, crane.Copy(src, host+"/own:1"))
		for _, dst := range []string{l.ref("pulled:1"), host + "/mounted:1", host + "/own:1"} {
			apply(host+"/own:1", dst).gives(t, clean)
			wantIntact(t, dst, clean)
		}

		// A download is resumed, an upload resumed or repeated, and one that is always cut is sent in chunks.
		cuts := newFront(t, "owner", faultproxy.Options{Upstream: host, Faults: faultproxy.Faults{CutEvery: 1 << 20}})
		l.layerpatch(t, "check", "--no-cache", cuts.Host+"/pushed:1", "--ca-file", cuts.caFile, "--src-creds", cuts.creds).ok(t)
		bulk := func(seed byte) []testimage.Entry {
			return []testimage.Entry{testimage.File("bulk", noise(seed, 3<<20))}
		}
		for i, opts := range []faultproxy.Options{
			{Upstream: host, Faults: faultproxy.Faults{CutUploadsEvery: 5 << 20}},
			{Upstream: host, Quirks: faultproxy.Quirks{MaxUpload: 2 << 20, CutStatus: 500}},
		} {
			to, dst := newFront(t, "owner", opts), fmt.Sprint("/cut", i, ":1")
			src := upload(t, l.ref("src:2"), testimage.Image(testimage.Torch(standInSite), bulk(byte(10+i)), bulk(byte(20+i))))
			clean := l.cleanDigest(t, src)
			apply(src, to.Host+dst, "--ca-file", to.caFile, "--dest-creds", to.creds).gives(t, clean)
			wantIntact(t, host+dst, clean)
			if to.Stats().Faults[faultproxy.Cut] == 0 {
				t.Errorf("%s: nothing was cut", dst)
			}
		}
	})
}

func dockerList(t *testing.T, note string) v1.ImageIndex {
	t.Helper()
	layer, err := crane.Layer(map[string][]byte{"note": []byte(note)})
	must(t, err)
	img, err := mutate.AppendLayers(testimage.Image(testimage.Torch(standInSite)), layer)
	must(t, err)
	img = mutate.ConfigMediaType(mutate.MediaType(img, types.DockerManifestSchema2), types.DockerConfigJSON)
	return mutate.IndexMediaType(mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: img}), types.DockerManifestList)
}

// mirrorOnce runs a config of one entry, and returns the status of each source tag.
func (l *lab) mirrorOnce(t *testing.T, entry string) map[string]string {
	t.Helper()
	config := filepath.Join(t.TempDir(), "mirror.yaml")
	writeFile(t, config, "version: 1\nmirrors: [{"+entry+"}]\n")
	statuses := map[string]string{}
	for _, tag := range decode[struct {
		Tags []struct {
			Status string
			Source struct{ Name string }
		}
	}](t, l.layerpatch(t, "mirror", config, "--report", "-").ok(t)).Tags {
		statuses[tag.Source.Name[strings.LastIndex(tag.Source.Name, ":")+1:]] = tag.Status
	}
	return statuses
}

func TestServersHoldAMirror(t *testing.T) {
	onEachServer(t, func(t *testing.T, l *lab, server testregistry.Server, host string) {
		t.Helper()
		// The proxy adds what gcr.io, Artifactory and Nexus do.
		proxy, err := faultproxy.Start(faultproxy.Options{Upstream: host, Quirks: faultproxy.Quirks{PlainLists: true, ForbidMissing: true, JunkTags: true}})
		must(t, err)
		defer proxy.Close()
		entry := fmt.Sprintf("from: %s, to: %s/mirror", l.ref("upstream"), proxy.Host)
		if server == testregistry.Zot {
			refused := l.layerpatch(t, "apply", upload(t, l.ref("docker:1"), dockerList(t, "")), host+"/docker:1")
			refused.exits(t, 4)
			wantText(t, refused.stderr, "refuses Docker media types", "--format oci")
			entry += ", format: oci"
		}
		for _, note := range []string{"first", "second"} {
			broken := upload(t, l.ref("upstream:broken"), testimage.Image(testimage.Torch(standInSite), []testimage.Entry{testimage.File("note", note)}))
			l.layerpatch(t, "apply", broken, l.ref("upstream:fixed")).ok(t)
			upload(t, l.ref("upstream:list"), dockerList(t, note))
			wantSameMap(t, l.mirrorOnce(t, entry), map[string]string{"broken": "patched", "fixed": "copied", "list": "patched"})
			wantSameMap(t, l.mirrorOnce(t, entry), map[string]string{"broken": "up-to-date", "fixed": "up-to-date", "list": "up-to-date"})
		}
		back := fmt.Sprintf("from: %s/mirror, to: %s", proxy.Host, l.ref("back"))
		wantSameMap(t, l.mirrorOnce(t, back), map[string]string{"broken": "copied", "fixed": "copied", "list": "copied"})

		converted := l.layerpatch(t, "apply", "--format", "oci", l.ref("upstream:list"), host+"/converted:1").ok(t)
		wantIntact(t, host+"/converted:1", printedDigest(converted))
		if text := l.tool(t, "crane", "manifest", "--platform", "linux/amd64", host+"/converted:1").ok(t); strings.Contains(text, "vnd.docker") {
			t.Errorf("the converted image is %s", text)
		}
	})
}

// Distribution has no referrers API, and olareg and zot have one.
func TestServersPassSignaturesOn(t *testing.T) {
	onEachServer(t, func(t *testing.T, l *lab, _ testregistry.Server, host string) {
		t.Helper()
		l.env = append(l.env, "COSIGN_PASSWORD=")
		key := scratch(t) + "/cosign"
		l.tool(t, "cosign", "generate-key-pair", "--output-key-prefix", key).ok(t)
		src := upload(t, l.ref("src:1"), testimage.Image(testimage.Torch(standInSite)))
		signed := strings.TrimSpace(l.tool(t, checkout+"/examples/sign.sh", src, l.ref("signed:1"), key+".key").ok(t))
		// Most published images are signed under tags, as cosign did before version 3.
		byTags := []string{"--key", key + ".key", "--yes", "--tlog-upload=false", "--use-signing-config=false", "--new-bundle-format=false", signed}
		writeFile(t, key+".json", "{}")
		l.tool(t, "cosign", append([]string{"sign"}, byTags...)...).ok(t)
		l.tool(t, "cosign", append([]string{"attest", "--predicate", key + ".json"}, byTags...)...).ok(t)

		l.layerpatch(t, "apply", l.ref("signed:1"), host+"/applied:1").gives(t, printedDigest(signed))
		wantSameMap(t, l.mirrorOnce(t, fmt.Sprintf("from: %s/applied, to: %s", host, l.ref("mirrored"))), map[string]string{"1": "copied"})
		for _, ref := range []string{host + "/applied:1", l.ref("mirrored:1")} {
			for _, command := range []string{"verify", "verify --new-bundle-format=false", "verify-attestation --new-bundle-format=false"} {
				verified := l.tool(t, "cosign", append(strings.Fields(command), "--key", key+".pub", "--insecure-ignore-tlog", ref)...).ok(t)
				if command == "verify" { // it would fall back to the tags
					wantText(t, verified, "https://sigstore.dev/cosign/sign/v1")
				}
			}
		}
	})
}

// LAYERPATCH_SLOW_LIMITS=1 plays ECR Public's one request a second, which takes over five minutes.
func TestMirrorKeepsToARateLimit(t *testing.T) {
	l := newLab(t)
	quirks := faultproxy.Quirks{RequestRate: 40}
	if os.Getenv("LAYERPATCH_SLOW_LIMITS") != "" {
		quirks.RequestRate = 1
	}
	proxy, err := faultproxy.Start(faultproxy.Options{Upstream: l.registry.Host, Quirks: quirks})
	must(t, err)
	defer proxy.Close()
	want := map[string]string{}
	for i := range 60 {
		tag := fmt.Sprint(i)
		upload(t, l.ref("upstream:"+tag), testimage.Image(testimage.Torch(standInSite), []testimage.Entry{testimage.File("note", tag)}))
		want[tag] = "patched"
	}
	wantSameMap(t, l.mirrorOnce(t, fmt.Sprintf("from: %s/upstream, to: %s", proxy.Host, l.ref("mirror"))), want)
	stats := proxy.Stats()
	if t.Logf("%d of %d requests were refused", stats.Faults[faultproxy.Throttle], stats.Requests); stats.Faults[faultproxy.Throttle] == 0 {
		t.Error("the limit was never reached")
	}
}
