//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

// TestFaultsGiveTheCleanDigestOrNothing makes $LAYERPATCH_FAULT_RUNS runs. A
// subtest's name is its seed, so -run can repeat one.
func TestFaultsGiveTheCleanDigestOrNothing(t *testing.T) {
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("LAYERPATCH_FAULT_RUNS"), "24"))
	must(t, err)
	s := &storm{lab: newLab(t), other: anotherRegistry(t), clean: map[string]string{}, tally: map[string]int{}}
	img := bulkyImage()
	index := testimage.Index(img, testimage.ImageFor("linux/arm64", testimage.Torch(standInSite)))
	for src, artifact := range map[string]remote.Taggable{"src:image": img, "src:index": index} {
		s.clean[src] = s.cleanDigest(t, upload(t, s.ref(src), artifact))
	}

	var group errgroup.Group
	group.SetLimit(8) // a run mostly waits
	for seed := range uint64(runs) {
		group.Go(func() error {
			t.Run(fmt.Sprint(seed), func(t *testing.T) { s.run(t, seed) })
			return nil
		})
	}
	must(t, group.Wait())
	t.Logf("%d runs: %v", runs, s.tally)
}

// A storm is what the seeded runs share.
type storm struct {
	*lab
	other string            // a second registry
	clean map[string]string // digests, by source

	mu    sync.Mutex
	tally map[string]int
}

func (s *storm) count(what string, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally[what] += n
}

// badWeather lets from 6% to 54% of the requests meet a fault.
func badWeather(random *rand.Rand, upstream string) faultproxy.Options {
	chance := []float64{0.01, 0.03, 0.06, 0.09}[random.IntN(4)]
	return faultproxy.Options{
		Upstream: upstream, Seed: random.Uint64(),
		Redirect: random.IntN(3) > 0, RedirectUploads: random.IntN(3) == 0,
		Faults: faultproxy.Faults{
			Cut: chance, Stall: chance, Flip: chance, Throttle: chance, ServerError: chance, Expire: chance,
			RetryAfter: time.Duration(random.IntN(4)/3) * time.Second, IgnoreRanges: random.IntN(5) == 0,
		},
	}
}

func (s *storm) run(t *testing.T, seed uint64) {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	src, dst := []string{"src:image", "src:index"}[random.IntN(2)], fmt.Sprintf("run%d:latest", seed)
	from := newFront(t, "reader", badWeather(random, s.registry.Host))
	to, fronts, direct := from, []front{from}, s.ref(dst)
	if random.IntN(4) > 0 {
		to, direct = newFront(t, "writer", badWeather(random, s.other)), s.other+"/"+dst
		fronts = append(fronts, to)
	}
	old, clean := s.digest(t, upload(t, direct, occupantImage("old"))), s.clean[src]
	reportFile := filepath.Join(t.TempDir(), "report.json")
	args := applyThrough(from, src, to, dst, "--cache-dir", t.TempDir(), "--report", reportFile, "--verbose")

	p := launch(t, s.command(t, "layerpatch", append(args, "--stall-timeout", "500ms")...))
	if last := 1 + random.IntN(40); seed%4 == 3 && p.runUntil(t, func() bool { return to.Stats().Requests >= last }) {
		_ = p.cmd.Process.Kill() // it may just have ended
	}
	got := p.wait(t)
	switch tag := s.digest(t, direct); {
	case got.code == 0 && tag == clean && printedDigest(got.stdout) == clean:
		s.count("succeeded", 1)
	case got.code == 4 && tag == old && got.stdout == "":
		s.count("failed", 1)
		t.Log(decode[struct{ Error string }](t, readFile(t, reportFile)).Error)
	case got.code == -1 && (tag == old || tag == clean):
		s.count("killed", 1)
	default:
		t.Errorf("exit %d, stdout %q, and the tag is %s; it was %s, and a clean run gives %s\n%s", got.code, got.stdout, tag, old, clean, got.stderr)
	}
	written, _ := os.ReadFile(reportFile) // a killed run writes none

	for _, f := range fronts {
		f.SetFaults(0, faultproxy.Faults{})
		for fault, n := range f.Stats().Faults {
			s.count("fault: "+string(fault), n)
		}
	}
	again := s.layerpatch(t, args...)
	again.gives(t, clean)
	wantIntact(t, direct, clean)
	for _, f := range fronts {
		f.wantNoSecret(t, got.stdout, got.stderr, string(written), again.stderr, readFile(t, reportFile))
	}
}

// wantIntact pulls an image or an index, and checks every digest in it.
func wantIntact(t *testing.T, ref, digest string) {
	t.Helper()
	parsed, err := name.ParseReference(ref)
	must(t, err)
	desc, err := remote.Get(parsed, remote.WithContext(t.Context()))
	must(t, err)
	if desc.Digest.String() != digest {
		t.Fatalf("%s is %s, want %s", ref, desc.Digest, digest)
	}
	if desc.MediaType.IsIndex() {
		index, err := desc.ImageIndex()
		must(t, err)
		must(t, validate.Index(index))
		return
	}
	img, err := desc.Image()
	must(t, err)
	must(t, validate.Image(img))
}

func TestFaultsThatCutADownloadCostFewBytes(t *testing.T) {
	const every = 50_000_000
	l := newLab(t)
	src := l.push(t, fixture.Torch())
	var size int64
	for _, layer := range l.manifest(t, src).Layers {
		size += layer.Size
	}
	f := newFront(t, "owner", faultproxy.Options{Upstream: l.registry.Host, Redirect: true, Faults: faultproxy.Faults{CutEvery: every}})
	l.layerpatch(t, applyThrough(f, fixture.Torch().Name+":"+fixture.Tag, f, "patched:latest")...).gives(t, l.cleanDigest(t, src))

	stats := f.Stats()
	cuts, ratio := stats.Faults[faultproxy.Cut], float64(stats.Down)/float64(size)
	t.Logf("%d cuts; read %d bytes of an image of %d: %.4f times", cuts, stats.Down, size, ratio)
	if int64(cuts) < size/every || ratio >= 1.1 {
		t.Errorf("want at least %d cuts, and under 1.1 times", size/every)
	}
}
