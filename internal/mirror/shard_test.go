package mirror

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

func TestShardsTogetherAreOneRun(t *testing.T) {
	const families, shards = 8, 3
	r := newRig(t)
	var shared []string
	for family := range families {
		note := func(text string) []testimage.Entry { return []testimage.Entry{testimage.File("note", text)} }
		base := append(testimage.Torch(site), testimage.File("family", fmt.Sprint(family)))
		r.src.push(t, fmt.Sprint("app:a", family), testimage.Image(base, note("a")))
		r.src.push(t, fmt.Sprint("app:b", family), testimage.Index(testimage.Image(note("b"), base)))
		r.src.push(t, fmt.Sprint("app:c", family), plainImage(fmt.Sprint(family)))
		shared = append(shared, layerDigest(t, testimage.Image(base), 0))
	}
	config := app("copy-if-missing: true")
	r.run(config)
	want := r.dst.digests(t)

	r.dst = newServer(t)
	owners, reads := map[string]int{}, map[string]int{}
	for i := range shards {
		tags := r.runWith(Options{Shard: Shard{i, shards}}, config).tags
		equal(t, fmt.Sprint("shard ", i, " has work"), len(tags) > 0, true)
		for name, tag := range tags {
			equal(t, name+" is written by its one shard", tag.Status == Patched || tag.Status == Copied, true)
			owners[name] = i
		}
		for _, digest := range shared {
			reads[digest] += r.src.count("GET", digest)
		}
	}
	if got := r.dst.digests(t); len(got) != 3*families || !maps.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	for digest, n := range reads {
		equal(t, "reads of "+digest, n, 1)
	}

	for i := range shards {
		idle := statuses{}
		for name, owner := range owners {
			if owner == i {
				idle[name] = UpToDate
			}
		}
		r.runWith(Options{Shard: Shard{i, shards}}, config).want(idle)
		r.wantIdle()
	}
}

func TestParseShard(t *testing.T) {
	for _, c := range []struct{ text, jobIndex, want string }{
		{"1/4", "3", "{1 4}"},
		{"4", "3", "{3 4}"},
		{"/4", "0", "{0 4}"},
		{"4", "", IndexVariable + " is not set"},
		{"4/4", "", "count from 0 to 3"},
		{"-1/4", "", "count from 0 to 3"},
		{"4", "4", "count from 0 to 3"},
		{"0/0", "", "want I/N"},
		{"1/2/3", "", "want I/N"},
		{"", "1", "want I/N"},
	} {
		if got := fmt.Sprint(ParseShard(c.text, c.jobIndex)); !strings.Contains(got, c.want) {
			t.Errorf("ParseShard(%q, %q) = %s, want %s", c.text, c.jobIndex, got, c.want)
		}
	}
}
