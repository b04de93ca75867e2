//go:build e2e

package e2e

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"html"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

type inputs = map[string]string

// exits runs the action, which must end as the command did, with code.
func (j *job) exits(t *testing.T, code int, with inputs) map[string]string {
	t.Helper()
	outputs, ok := j.use(t, with)
	if ok != (code == 0) || outputs["exit-code"] != fmt.Sprint(code) {
		t.Fatalf("succeeded = %t with %v, want exit %d\n%s", ok, outputs, code, j.log)
	}
	if obeyed := j.commands(); len(obeyed) > 0 {
		t.Errorf("the log gives the runner commands: %q", obeyed)
	}
	return outputs
}

// summary renders the job summary as GitHub does, and returns its text with one space between cells.
func (j *job) summary(t *testing.T) string {
	t.Helper()
	page := j.tool(t, "cmark-gfm", "--unsafe", "-e", "table", "-e", "autolink", "-e", "strikethrough", j.temp+"/summary").ok(t)
	text := regexp.MustCompile(`</?(h3|p|table|tr|th|td|code|br)>`).ReplaceAllString(page, " ")
	if strings.Contains(text, "<") {
		t.Errorf("the summary has markup that is not the action's:\n%.3000s", page)
	}
	return html.UnescapeString(strings.Join(strings.Fields(text), " "))
}

func (j *job) cacheKeys(t *testing.T) []string {
	t.Helper()
	keys, err := filepath.Glob(j.caches + "/*")
	must(t, err)
	return keys
}

func TestActionPassesTheLinters(t *testing.T) {
	l := newLab(t)
	clone := l.clone(t)
	l.in(t, clone, "sh", "-c", "shellcheck --external-sources action/*.sh examples/sign.sh").ok(t)

	repository := t.TempDir()
	l.git(t, repository, "init")
	must(t, os.Mkdir(repository+"/tools", 0o755))
	must(t, os.Symlink(clone, repository+"/tools/layerpatch"))
	for _, name := range []string{"github-actions.yml", "mirror-github-actions.yml"} {
		writeFile(t, repository+"/.github/workflows/"+name, readFile(t, clone+"/examples/"+name))
	}

	// actionlint does not look into a composite action's steps, so it gets them as a workflow.
	action := readYAML[struct {
		Inputs map[string]map[string]any
		Runs   struct{ Steps any }
	}](t, "action.yml")
	for _, input := range action.Inputs {
		input["type"] = "string"
	}
	writeYAML(t, repository+"/.github/workflows/steps.yml", map[string]any{
		"on":   map[string]any{"workflow_call": map[string]any{"inputs": action.Inputs}},
		"jobs": map[string]any{"steps": map[string]any{"runs-on": "ubuntu-latest", "steps": action.Runs.Steps}},
	})
	l.in(t, repository, "actionlint").ok(t)
}

func TestActionChecksAndApplies(t *testing.T) {
	l := newLab(t)
	src, dst, repository := l.push(t, fixture.Tiny()), l.ref("patched:1"), t.TempDir()

	j := l.newJob(t, repository)
	if outputs := j.exits(t, 1, inputs{"command": "check", "source": src}); outputs["changed"] != "true" || outputs["image"] != "" {
		t.Errorf("outputs = %v", outputs)
	}
	wantText(t, j.summary(t), "layerpatch check: not patched", pickleRule+" unpatched torch 2.10.0")

	j = l.newJob(t, repository)
	outputs := j.exits(t, 0, inputs{"source": src + "\n", "destination": dst, "patches": "torch\r\n\r\n", "args": " --tag 2\r\n\n--tag=3\n--tag\n4\n"})
	l.wantPatched(t, src, outputs["image"])
	for _, tag := range []string{"1", "2", "3", "4"} {
		if got := l.digest(t, l.ref("patched:"+tag)); got != outputs["digest"] {
			t.Errorf("tag %s is %s, want %s", tag, got, outputs["digest"])
		}
	}
	wantText(t, j.summary(t), "layerpatch apply: done", outputs["digest"], registrationRule+" applied torch 2.10.0")
	if read := decode[struct{ BytesRead int }](t, readFile(t, outputs["report"])).BytesRead; read != 0 || len(j.cacheKeys(t)) != 1 {
		t.Errorf("after a failed run, the next read %d bytes and left the caches %q", read, j.cacheKeys(t))
	}

	j = l.newJob(t, repository)
	if outputs := j.exits(t, 0, inputs{"source": src, "args": "--dry-run"}); outputs["image"] != "" {
		t.Errorf("a dry run gave the image %q", outputs["image"])
	}
	wantText(t, j.summary(t), "layerpatch apply: dry run", pickleRule+" unpatched")
	j.exits(t, 0, inputs{"command": "check", "source": dst})
	wantText(t, j.summary(t), "layerpatch check: nothing to change", pickleRule+" already")
}

func TestActionMirrors(t *testing.T) {
	l := newLab(t)
	src, repository := l.push(t, fixture.Tiny()), t.TempDir()
	config := fmt.Sprintf("version: 1\nmirrors:\n  - {from: %s, to: %s, patches: [torch], tags: {include: ['.']}}\n", strings.TrimSuffix(src, ":"+fixture.Tag), l.ref("mirrored"))
	var summaries []string
	for _, shard := range []string{"0/2", "1/2"} {
		j := l.newJob(t, repository)
		writeFile(t, j.workspace+"/deploy/mirror.yaml", config)
		j.exits(t, 0, inputs{"command": "mirror", "config": "mirror.yaml", "shard": shard, "working-directory": "deploy"})
		summaries = append(summaries, j.summary(t))
	}
	dst := l.ref("mirrored:" + fixture.Tag)
	l.layerpatch(t, "check", dst).ok(t)
	if strings.Count(strings.Join(summaries, "\n"), src+" "+dst+" patched") != 1 {
		t.Errorf("want the tag in one shard's summary:\n%s", summaries)
	}
}

func TestActionKeepsScansFromPublicRepositories(t *testing.T) {
	l := newLab(t)
	src := l.push(t, fixture.Tiny())
	for _, c := range []struct {
		visibility, cache string
		kept              int
	}{{"public", "auto", 0}, {"internal", "auto", 0}, {"", "auto", 0}, {"private", "false", 0}, {"public", "True", 1}} {
		j := l.newJob(t, t.TempDir())
		j.visibility = c.visibility
		j.exits(t, 1, inputs{"command": "check", "source": src, "cache": c.cache})
		if keys := j.cacheKeys(t); len(keys) != c.kept {
			t.Errorf("%+v: saved %q", c, keys)
		}
	}

	// One step's choice does not take along what another step has scanned.
	j := l.newJob(t, t.TempDir())
	private := l.extend(t, src, entry{tar.Header{Name: "app/settings.py"}, "PASSWORD = 1\n"})
	j.exits(t, 1, inputs{"command": "check", "source": private, "cache": "false"})
	j.exits(t, 1, inputs{"command": "check", "source": src, "cache": "true"})
	if saved := l.tool(t, "tar", "-tPf", onlyFile(t, j.caches+"/*/tar")).ok(t); strings.Count(saved, "/sha256-") != 1 {
		t.Errorf("want the scan of one layer in:\n%s", saved)
	}
}

func TestActionBuildsTheCommandOnce(t *testing.T) {
	l := newLab(t)
	l.shareGo(t)
	src, clone, repository := l.push(t, fixture.Tiny()), l.clone(t), t.TempDir()
	l.env = append(l.env, "GOOS=windows") // which is meant for the job's own code
	for _, first := range []bool{true, false} {
		j := l.newJob(t, repository)
		j.action, j.path = clone, pathWithout("layerpatch", "go")
		l.wantPatched(t, src, j.exits(t, 0, inputs{"source": src, "destination": l.ref("patched:built")})["image"])
		if j.installedGo != first {
			t.Errorf("first job = %t, installed Go = %t", first, j.installedGo)
		}
	}
}

func TestActionKeepsTextAsText(t *testing.T) {
	l := newLab(t)
	img := fixture.Tiny()
	const markup = "*a* [b](c) <img src=d> `e` | www.registry.example &amp; ##[error]f"
	site := path.Join("opt", markup+"\n\n# g\n::error::h\ndigest=i", "lib/python3.12/site-packages/torch")
	src := l.extend(t, l.push(t, img),
		entry{tar.Header{Name: site + "/__init__.py"}, ""},
		entry{tar.Header{Name: site + "/_guards.py"}, torchFile(t, fixture.PickleFile)},
	)

	j := l.newJob(t, t.TempDir())
	const shell = `$(touch ran); "x" 'y' *`
	writeFile(t, filepath.Join(j.workspace, shell+".diff"), "--- a/torch/_guards.py\n+++ b/torch/_guards.py\n@@ -1 +1 @@\n-absent\n+new\n")
	outputs := j.exits(t, 3, inputs{"source": src, "destination": l.ref("patched:1"), "patches": shell + ".diff"})
	wantText(t, j.summary(t), "failed with exit code 3", "conflict", markup+" # g ::error::h digest=i")
	if outputs["digest"] != "" {
		t.Errorf("digest = %q", outputs["digest"])
	}

	j.exits(t, 0, inputs{"source": src, "args": "--dry-run"})
	wantText(t, j.log, "##[error]f") // a diff is exact, so here only the action keeps the runner from obeying

	layout := shell + "\nchanged=no"
	outputs = j.exits(t, 0, inputs{"source": src, "destination": "oci:" + layout, "args": "--digestfile " + shell})
	wantText(t, outputs["image"], layout)
	if got := readFile(t, filepath.Join(j.workspace, shell)); got != outputs["digest"] || outputs["changed"] != "true" {
		t.Errorf("the digest file has %q, and the outputs are %v", got, outputs)
	}
	if _, err := os.Stat(j.workspace + "/ran"); err == nil {
		t.Error("an input was run")
	}
}

func TestActionRefusesWrongInputs(t *testing.T) {
	l := newLab(t)
	src := l.ref("absent:1")
	for message, with := range map[string]inputs{
		"command is apply, check or mirror": {"command": "edit"},
		"apply needs source":                {"source": ""},
		"takes no config":                   {"config": "mirror.yaml"},
		"takes no destination":              {"command": "check", "destination": src},
		"mirror needs config":               {"command": "mirror"},
		"cache is true, false or auto":      {"cache": "yes"},
		"args cannot have --report":         {"args": "--report=mine.json"},
	} {
		j, all := l.newJob(t, t.TempDir()), inputs{"source": src}
		maps.Copy(all, with)
		if _, ok := j.use(t, all); ok {
			t.Errorf("%v succeeded", with)
		}
		wantText(t, strings.Join(j.commands(), "\n"), "::error", message)
	}

	j := l.newJob(t, t.TempDir())
	j.exits(t, 2, inputs{"source": src, "args": "--no-such-flag"})
	j.exits(t, 4, inputs{"command": "check", "source": src})
	wantText(t, j.summary(t), "It wrote no report", "failed with exit code 4", "absent:1")
}

func TestActionSummaryStaysUnderGitHubsLimit(t *testing.T) {
	l := newLab(t)
	outcome := map[string]string{"rule": "r", "outcome": "conflict", "detail": strings.Repeat("<", 400)}
	text, err := json.Marshal(map[string]any{"command": "apply", "exitCode": 3, "images": []any{map[string]any{"outcomes": slices.Repeat([]any{outcome}, 1000)}}})
	must(t, err)
	file := t.TempDir() + "/report.json"
	writeFile(t, file, string(text))
	summary := l.tool(t, "jq", "-r", "-f", checkout+"/action/summary.jq", file).ok(t)
	if len(summary) > 1<<20 || !strings.Contains(summary, "more rows") {
		t.Errorf("the summary has %d bytes, and ends with %q", len(summary), summary[max(0, len(summary)-100):])
	}
}
