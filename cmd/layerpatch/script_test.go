package main

import (
	"errors"
	"io"
	"io/fs"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"layerpatch": main})
}

// TestScripts runs the transcripts in testdata/script. Each has two empty
// registries, $REG and $REG2, and these commands besides testscript's own:
//
//	torch DIR                 install the stand-in for torch into a site
//	python ROOT PREFIX        install the stand-in for Python 3.12
//	wheel FILE FIELD...       write a wheel; those in "index" are at $PIP_INDEX_URL
//	image REF DIR...          push an image with a layer for each directory
//	index REF PLATFORM=DIR... push an index of one-layer images
//	digest VAR REF            set a variable to a tag's digest, or to "none"
//	exits CODE PROGRAM...     run a program that must exit with CODE
func TestScripts(t *testing.T) {
	testscript.Run(t, scriptParams("testdata/script"))
}

func scriptParams(dir string) testscript.Params {
	return testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			for _, variable := range []string{"REG", "REG2"} {
				env.Setenv(variable, startRegistry(env.Defer))
			}
			startIndex(env)
			env.Setenv("LAYERPATCH_CACHE_DIR", filepath.Join(env.WorkDir, ".cache"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"torch": scriptTorch, "image": scriptImage, "index": scriptIndex, "digest": scriptDigest, "exits": scriptExits,
			"python": scriptPython, "wheel": scriptWheel,
		},
	}
}

// startRegistry returns the host of a new, empty registry.
func startRegistry(cleanup func(func())) string {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithReferrersSupport(true)))
	cleanup(server.Close)
	return strings.TrimPrefix(server.URL, "http://")
}

func scriptTorch(ts *testscript.TestScript, _ bool, args []string) {
	for _, e := range testimage.Torch(args[0]) {
		file := ts.MkAbs(e.Name)
		ts.Check(os.MkdirAll(filepath.Dir(file), 0o755))
		ts.Check(os.WriteFile(file, []byte(e.Content), 0o644))
	}
}

func scriptImage(ts *testscript.TestScript, _ bool, args []string) {
	var layers [][]testimage.Entry
	for _, dir := range args[1:] {
		layers = append(layers, entriesOf(ts, dir))
	}
	ts.Check(remote.Write(reference(ts, args[0]), testimage.Image(layers...)))
}

func scriptIndex(ts *testscript.TestScript, _ bool, args []string) {
	var images []v1.Image
	for _, arg := range args[1:] {
		platform, dir, _ := strings.Cut(arg, "=")
		images = append(images, testimage.ImageFor(platform, entriesOf(ts, dir)))
	}
	ts.Check(remote.WriteIndex(reference(ts, args[0]), testimage.Index(images...)))
}

func scriptDigest(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], "none")
	if desc, err := remote.Head(reference(ts, args[1])); err == nil {
		ts.Setenv(args[0], desc.Digest.String())
	}
}

func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func reference(ts *testscript.TestScript, text string) name.Reference {
	ref, err := name.ParseReference(text)
	ts.Check(err)
	return ref
}

func entriesOf(ts *testscript.TestScript, dir string) (entries []testimage.Entry) {
	fsys := os.DirFS(ts.MkAbs(dir))
	ts.Check(fs.WalkDir(fsys, ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case e.IsDir():
			entries = append(entries, testimage.Dir(name))
		case e.Type() == fs.ModeSymlink:
			var target string
			target, err = fs.ReadLink(fsys, name)
			entries = append(entries, testimage.Symlink(name, target))
		default:
			entries = append(entries, testimage.File(name, ts.ReadFile(filepath.Join(dir, name))))
		}
		return err
	}))
	return entries
}
