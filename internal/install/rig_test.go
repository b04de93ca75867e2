package install_test

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testwheel"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

const site = "usr/local/lib/python3.12/site-packages"

// A rig is an image with Python 3.12 in /usr/local, and an index.
type rig struct {
	t      *testing.T
	files  map[string]string // "-> TARGET" is a link
	config v1.Config
	dir    string // of the index, and of files to install
	index  rewrite.IndexOptions
	logs   strings.Builder
	before []rewrite.Rule // run ahead of the packages
	image  patch.Artifact // once a run has begun
}

func newRig(t *testing.T) *rig {
	t.Helper()
	testwheel.Isolate(t)
	r := &rig{t: t, files: testwheel.Python("usr/local", "3.12.4"), dir: t.TempDir()}
	server := httptest.NewServer(testwheel.Index{Dir: r.dir})
	t.Cleanup(server.Close)
	r.index.IndexURL = server.URL + "/simple"
	return r
}

// contents splits the description of a release, "a-1.0", into its wheel's name, files and fields.
// A detail is a field of METADATA, or else FILE=CONTENT. The one default file has the release in it.
func contents(release string, details []string) (name string, files map[string]string, fields []string) {
	module, _, _ := strings.Cut(release, "-")
	files = map[string]string{module + "/__init__.py": "# " + release + "\n"}
	for _, detail := range details {
		if file, content, _ := strings.Cut(detail, "="); strings.Contains(file, ": ") {
			fields = append(fields, detail)
		} else {
			files[file] = content
		}
	}
	if strings.Count(release, "-") == 1 {
		release += "-py3-none-any"
	}
	return release + ".whl", files, fields
}

// offer puts a wheel in the index, and returns its file's name.
func (r *rig) offer(release string, details ...string) string {
	name, files, fields := contents(release, details)
	testwheel.Write(r.dir, name, files, fields...)
	return name
}

// has installs a release into a site of the image.
func (r *rig) has(site, release string, details ...string) {
	name, files, fields := contents(release, details)
	for file, content := range testwheel.Files(name, files, fields...) {
		r.files[path.Join(site, file)] = content
	}
}

func (r *rig) add(files map[string]string) { maps.Copy(r.files, files) }

func (r *rig) write(name, text string) string {
	r.must(os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o644))
	return name
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// run applies a rule, and keeps its result as the image. It returns a line for each outcome, or the error.
func (r *rig) run(p rewrite.Packages) string {
	r.t.Helper()
	if r.image == nil {
		var entries []testimage.Entry
		for _, name := range slices.Sorted(maps.Keys(r.files)) {
			if target, isLink := strings.CutPrefix(r.files[name], "-> "); isLink {
				entries = append(entries, testimage.Symlink(name, target))
			} else {
				entries = append(entries, testimage.File(name, r.files[name]))
			}
		}
		image, err := mutate.Config(testimage.Image(entries), r.config)
		r.must(err)
		r.image = image
	}
	p.Dir, p.Index = r.dir, rewrite.NewIndex(r.index)
	rule, err := p.Rule("packages")
	if err != nil {
		return "error: " + err.Error()
	}
	patcher, err := patch.New(patch.Options{Sets: []*rewrite.Set{{Name: "test", Rules: append(slices.Clip(r.before), rule)}}})
	r.must(err)
	result, report, err := patcher.Apply(zerolog.New(zerolog.SyncWriter(&r.logs)).WithContext(r.t.Context()), r.image)
	if report == nil {
		return "error: " + err.Error()
	} else if err == nil {
		r.image = result
	}
	var lines []string
	for _, o := range report.Images[0].Outcomes {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(o.Outcome, o.Package, o.Version, strings.Replace(o.Location, "/"+site, "", 1), "|", o.Detail)), " "))
		lines = append(lines, o.Skipped...)
	}
	return strings.Join(lines, "\n")
}

// expect runs a rule, whose outcomes must start with the wanted lines. "…" in one stands for any text.
// If they have no conflict, a second run must change nothing.
func (r *rig) expect(p rewrite.Packages, want ...string) {
	r.t.Helper()
	got := r.run(p)
	if !slices.EqualFunc(strings.Split(got, "\n"), want, matches) {
		r.t.Fatalf("%q, %q gave\n%s\nwant\n%s", p.Install, p.Uninstall, got, strings.Join(want, "\n"))
	}
	if strings.Contains(got, "conflict") || strings.HasPrefix(got, "error") {
		return
	}
	if again := r.run(p); strings.Contains(again, "applied") || !strings.HasPrefix(again, "already") {
		r.t.Fatalf("the second run gave\n%s", again)
	}
}

func matches(line, pattern string) bool {
	for i, part := range strings.Split(pattern, "…") {
		before, after, found := strings.Cut(line, part)
		if !found || i == 0 && before != "" {
			return false
		}
		line = after
	}
	return true
}

func install(items ...string) rewrite.Packages   { return rewrite.Packages{Install: items} }
func uninstall(names ...string) rewrite.Packages { return rewrite.Packages{Uninstall: names} }

func noDeps(p rewrite.Packages) rewrite.Packages { p.NoDeps = true; return p }

func into(p rewrite.Packages, pythons ...string) rewrite.Packages { p.Pythons = pythons; return p }

// check compares files of the image, from the site or from "/", with patterns. An empty one is for no file.
func (r *rig) check(want map[string]string) {
	r.t.Helper()
	patcher, err := patch.New(patch.Options{})
	r.must(err)
	fsys, err := patcher.Files(r.t.Context(), r.image)
	r.must(err)
	defer fsys.Close()
	for name, pattern := range want {
		file, absolute := strings.CutPrefix(name, "/")
		if !absolute {
			file = path.Join(site, name)
		}
		got := ""
		if info, err := fs.Lstat(fsys, file); err == nil {
			text, _ := fs.ReadFile(fsys, file)
			got = fmt.Sprintf("%o %s", info.Mode().Perm(), text)
		}
		if !matches(cmp.Or(got, "absent"), cmp.Or(pattern, "absent")) {
			r.t.Errorf("%s is %q, want %q", name, got, pattern)
		}
	}
}
