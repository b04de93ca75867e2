package checkout_test

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

const (
	site            = "opt/venv/lib/python3.12/site-packages"
	one, two, three = "n = 1\n", "n = 2\n", "n = 3\n"
	binary          = "\x00"
	// gone, as a file's content, deletes it. A content that starts with link makes a symbolic link.
	gone, link = "(gone)", "-> "
)

type files map[string]string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// with returns a copy that has the changes.
func (f files) with(changes files) files {
	all := maps.Clone(f)
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_, content string) bool { return content == gone })
	return all
}

func (f files) under(prefix string) files {
	moved := files{}
	for name, content := range f {
		moved[prefix+name] = content
	}
	return moved
}

// A repo is a real git checkout.
type repo struct {
	t   *testing.T
	dir string
}

// released returns a checkout with one commit, which has the tag unless that is "".
func released(t *testing.T, tag string, content files) repo {
	t.Helper()
	testtool.Need(t, "git")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	r := repo{t, t.TempDir()}
	r.git("init", "-q")
	if r.commit(content); tag != "" {
		r.git("tag", tag)
	}
	return r
}

func (r repo) git(args ...string) string {
	r.t.Helper()
	out, err := exec.Command("git", append([]string{"-C", r.dir, "-c", "user.name=T", "-c", "user.email=t@example.com"}, args...)...).CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r repo) write(content files) {
	r.t.Helper()
	for name, text := range content {
		name = filepath.Join(r.dir, name)
		err := os.RemoveAll(name)
		if err == nil && text != gone {
			err = os.MkdirAll(filepath.Dir(name), 0o755)
		}
		if target, isLink := strings.CutPrefix(text, link); err == nil && isLink {
			err = os.Symlink(target, name)
		} else if err == nil && text != gone {
			err = os.WriteFile(name, []byte(text), 0o644)
		}
		if err != nil {
			r.t.Fatal(err)
		}
	}
}

func (r repo) commit(content files) {
	r.t.Helper()
	r.write(content)
	r.git("add", "-A")
	r.git("commit", "-q", "--allow-empty", "-m", "Change")
}

func (r repo) patcher(opts rewrite.SyncOptions) *patch.Patcher {
	rule := must(rewrite.Sync(r.t.Context(), r.dir, opts))
	return must(patch.New(patch.Options{Sets: []*rewrite.Set{{Rules: []rewrite.Rule{rule}}}}))
}

// sync returns the synced image and its first outcome, and makes sure that a second run adds nothing.
func (r repo) sync(img v1.Image, opts rewrite.SyncOptions) (v1.Image, patch.Outcome) {
	r.t.Helper()
	p := r.patcher(opts)
	synced, report, err := p.Image(r.t.Context(), img)
	if err != nil {
		r.t.Fatal(err)
	}
	if again, _, err := p.Image(r.t.Context(), synced); err != nil || must(again.Digest()) != must(synced.Digest()) {
		r.t.Fatalf("the second run did not leave the image alone: %v", err)
	}
	return synced, report.Images[0].Outcomes[0]
}

func (r repo) wantRefusal(img v1.Image, says ...string) {
	r.t.Helper()
	_, _, err := r.patcher(rewrite.SyncOptions{}).Image(r.t.Context(), img)
	for _, text := range says {
		if err == nil || !strings.Contains(err.Error(), text) {
			r.t.Errorf("got %v, want an error with %q", err, text)
		}
	}
}

func image(version string, installed files) v1.Image {
	return testimage.Image(testimage.Distribution(site, "serve", version, installed))
}

// wantInstalled compares all of the site but its metadata.
func wantInstalled(t *testing.T, img v1.Image, want files) {
	t.Helper()
	fsys := must(must(patch.New(patch.Options{Sets: []*rewrite.Set{rewrite.Torch()}})).Files(t.Context(), img))
	defer fsys.Close()
	wantFiles(t, must(fs.Sub(fsys, site)), want)
}

func wantFiles(t *testing.T, fsys fs.FS, want files) {
	t.Helper()
	got := files{}
	err := fs.WalkDir(fsys, ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && !strings.Contains(name, ".dist-info/") {
			got[name] = string(must(fs.ReadFile(fsys, name)))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for name := range got.with(want) {
		have, isThere := got[name]
		if text, wanted := want[name]; have != text || isThere != wanted {
			t.Errorf("%s: got %q (there: %v), want %q (there: %v)", name, have, isThere, text, wanted)
		}
	}
}
