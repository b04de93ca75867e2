package mirror

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestSelection(t *testing.T) {
	signature := "sha256-" + strings.Repeat("ab", 32)
	all := []string{"latest", "2.1", "2.10", "2.9.1-cuda9-runtime", "2.9.1-cuda12-runtime", "2.10.0-rc1-cuda12-devel", "v2.11.0", signature, signature + ".sig"}
	for tags, want := range map[string]string{
		"{}":                                      "2.1 2.9.1-cuda9-runtime 2.9.1-cuda12-runtime 2.10 2.10.0-rc1-cuda12-devel latest v2.11.0",
		"{list: [2.10, 2.10, 007, no]}":           "2.10 007 no",
		"{list: [" + signature + ".sig]}":         signature + ".sig",
		"{include: ['-runtime$', ^l]}":            "2.9.1-cuda9-runtime 2.9.1-cuda12-runtime latest",
		"{include: [cuda], exclude: [9-, devel]}": "2.9.1-cuda12-runtime",
		"{versions: '>=2.10'}":                    "2.10 2.10.0-rc1-cuda12-devel v2.11.0",
		"{versions: 2.10}":                        "2.10 2.10.0-rc1-cuda12-devel",
		"{newest: 2}":                             "2.10 v2.11.0",
		"{newest: 1, include: [runtime]}":         "2.9.1-cuda12-runtime",
		"{newest: 1, list: [latest]}":             "latest v2.11.0",
		"{newest: 9, exclude: [cuda]}":            "2.1 2.10 v2.11.0",
	} {
		entries, err := parse("m.yaml", []byte(configWith("tags: "+tags)))
		must(t, err)
		var got []string
		for _, tag := range entries[0].plan(t.Context(), func() ([]string, error) { return all, nil }) {
			got = append(got, tag.from)
		}
		equal(t, tags, strings.Join(got, " "), want)
	}
}

func TestTwoSourcesForOneTagAreRefusedBeforeAnyWrite(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:1", torchImage("a"))
	r.src.push(t, "app:2", torchImage("b"))
	r.src.push(t, "fork:2", torchImage("c"))
	for _, entries := range [][]string{
		{app(""), "{from: SRC/fork, to: docker://DST/app/}"},
		{app("to-tag: stable")},
		{app(""), app("skip: [cached-hash-pickle]")},
		{app(""), app("tags: {list: [1]}, to-tag: 2")},
	} {
		for _, shard := range []Shard{{}, {0, 2}, {1, 2}} {
			if _, err := r.try(t.Context(), Options{Shard: shard}, entries...); !errors.Is(err, ErrConfig) {
				t.Errorf("%q, shard %v: %v", entries, shard, err)
			}
			r.wantIdle()
		}
	}
	tags, err := r.try(t.Context(), Options{}, app(""), app("tags: {newest: 1}"))
	must(t, err)
	equal(t, "tags of entries that overlap and agree", len(withStatus(tags, Patched)), 2)
}

func TestAnUnlistedSourceHoldsBackOnlyTheTagsThatItMayWrite(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:1", torchImage("a"))
	r.src.push(t, "app:1-fork", torchImage("b"))
	r.src.intercept(func(req *http.Request) int {
		if strings.HasPrefix(req.URL.Path, "/v2/fork/") {
			return http.StatusForbidden
		}
		return 0
	})
	r.run(app(""), "{from: SRC/fork, to: DST/app, to-tag: '{{tag}}-fork'}").want(statuses{"1": Patched, "1-fork": Failed, "": Failed})
}

func TestResultsInTheSourceRepositoryAreNoSources(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:1", torchImage("a"))
	config := []string{"{from: SRC/app, to: SRC/app, to-tag: '{{ tag }}-patched'}", "{from: SRC/app, to: SRC/app, to-tag: 'p-{{tag}}'}"}
	r.run(config...).want(statuses{"1-patched": Patched, "p-1": Patched})
	r.run(config...).want(statuses{"1-patched": UpToDate, "p-1": UpToDate})
}

func TestATagThatTheTemplateMakesTooLongFailsAlone(t *testing.T) {
	entries, err := parse("m.yaml", []byte(configWith("to-tag: 'p-{{tag}}'")))
	must(t, err)
	tags := entries[0].plan(t.Context(), func() ([]string, error) { return []string{"a", strings.Repeat("b", 127)}, nil })
	if got := []Status{tags[0].Status, tags[1].Status}; !slices.Equal(got, []Status{Pending, Failed}) {
		t.Errorf("statuses = %v", got)
	}
}

func TestANumberWithoutADotIsNewestOnlyAmongItsLike(t *testing.T) {
	equal(t, "with versions", strings.Join(newest([]string{"8314502", "2.10.0", "20260101-cuda12.8", "v2.9"}, 3), " "), "2.10.0 v2.9")
	equal(t, "alone", strings.Join(newest([]string{"9", "latest", "10"}, 1), " "), "10")
}

func TestASourceThatIsNamedLikeAResultIsLogged(t *testing.T) {
	r := newRig(t)
	r.src.push(t, "app:1", torchImage("a"))
	r.src.push(t, "app:v2", torchImage("b"))
	const entry = "{from: SRC/app, to: SRC/app, to-tag: 'v{{tag}}'"
	r.run(entry + "}").want(statuses{"v1": Patched})
	_, log := r.logged(entry + "}")
	equal(t, "v2 alone is logged", strings.Contains(log, `"tags":"v2"`), true)
	tags, log := r.logged(entry + ", tags: {list: [v2], include: [.]}}")
	equal(t, "tags, with v2 listed", len(tags), 2)
	equal(t, "logged, with v2 listed", strings.Contains(log, "left out"), false)
}
