//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

// checkout is the top of the repository.
const checkout = "../.."

// clone commits the working tree to a new repository, and clones that by its
// URL. So the tests see uncommitted work, and need no .git of the checkout's.
func (l *lab) clone(t *testing.T) string {
	t.Helper()
	dir := scratch(t)
	origin, clone := filepath.Join(dir, "origin.git"), filepath.Join(dir, "layerpatch")
	l.git(t, dir, "init", "--bare", origin)
	l.git(t, checkout, "--git-dir", origin, "--work-tree", ".", "add", ".")
	l.git(t, checkout, "--git-dir", origin, "--work-tree", ".", "commit", "--message", "Snapshot")
	l.git(t, dir, "clone", "file://"+origin, clone)
	return clone
}

func (l *lab) git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	identity := []string{"-c", "user.name=test", "-c", "user.email=test@registry.example"}
	return strings.TrimSpace(l.in(t, dir, "git", append(identity, args...)...).ok(t))
}

// in runs a program in a directory.
func (l *lab) in(t *testing.T, dir, program string, args ...string) result {
	t.Helper()
	cmd := l.command(t, program, args...)
	cmd.Dir = dir
	return run(t, cmd)
}

// shareGo lets the lab build Go offline, from this machine's caches. With
// -trimpath, what one clone has compiled serves every other.
func (l *lab) shareGo(t *testing.T) map[string]string {
	t.Helper()
	cmd := l.command(t, "go", "env", "-json", "GOROOT", "GOCACHE", "GOMODCACHE")
	cmd.Env = os.Environ()
	dirs := decode[map[string]string](t, run(t, cmd).ok(t))
	l.env = append(l.env, "GOCACHE="+dirs["GOCACHE"], "GOMODCACHE="+dirs["GOMODCACHE"], "GOPROXY=off", "GOFLAGS=-trimpath", "CGO_ENABLED=0")
	return dirs
}

// pathWithout is PATH less the directories that hold any of the programs.
func pathWithout(programs ...string) string {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	for _, program := range programs {
		dirs = slices.DeleteFunc(dirs, func(dir string) bool {
			_, err := os.Stat(filepath.Join(dir, program))
			return err == nil
		})
	}
	return strings.Join(dirs, ":")
}

// readYAML reads a file of the checkout, after replacing pairs of old and new text in it.
func readYAML[T any](t *testing.T, name string, replace ...string) T {
	t.Helper()
	text := readFile(t, filepath.Join(checkout, name))
	for pair := range slices.Chunk(replace, 2) {
		wantText(t, text, pair[0])
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	var value T
	must(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

func writeYAML(t *testing.T, name string, value any) {
	t.Helper()
	text, err := yaml.Marshal(value)
	must(t, err)
	writeFile(t, name, string(text))
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

// wantPatched checks that got is NAME@DIGEST of what the command makes of src, and is in the registry.
func (l *lab) wantPatched(t *testing.T, src, got string) {
	t.Helper()
	r := l.report(t, "apply", src, l.ref("reference:patched"))
	r.wantTorch(t, "applied", "applied")
	got = strings.TrimSpace(got)
	if !strings.HasSuffix(got, "@"+r.Destination.Digest) || l.digest(t, got) != r.Destination.Digest {
		t.Errorf("the result is %q, want the digest %s", got, r.Destination.Digest)
	}
}
