package imports

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"path"
	"strings"
	"syscall"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// maxSource bounds a file that is read. A larger one may define anything.
const maxSource = 16 << 20

// A tree finds modules in a file system, as Python's path finder would. A
// module is named by its path without an extension: "site/serve/config".
type tree struct {
	ctx  context.Context //nolint:containedctx // A tree lives for one call of Check.
	fsys fs.FS
	// err is the first failure to read. After one, the answers mean nothing.
	err error

	dirs    map[string]map[string][]fs.DirEntry // each directory's entries, by stem
	sources map[string]*source
	files   map[topLevel][]string
}

func newTree(ctx context.Context, fsys fs.FS) *tree {
	return &tree{
		ctx: ctx, fsys: fsys, dirs: map[string]map[string][]fs.DirEntry{}, sources: map[string]*source{},
		files: map[topLevel][]string{},
	}
}

// ok reports whether err is nil, and keeps it unless it only says that a path is absent.
func (t *tree) ok(err error) bool {
	if t.err == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		t.err = err
	}
	return err == nil
}

func (t *tree) exists(name string) bool {
	_, err := fs.Stat(t.fsys, name)
	return err == nil
}

// stem returns "_C" for "_C.cpython-312-x86_64-linux-gnu.so".
func stem(base string) string {
	name, _, _ := strings.Cut(base, ".")
	return name
}

// isCompiled reports whether a file provides a module whose source cannot be
// read. A stub counts, since something must provide what it describes.
func isCompiled(name string) bool {
	switch path.Ext(name) {
	case ".so", ".pyd", ".pyc", ".pyx", ".pyi":
		return true
	}
	return false
}

// moduleOf returns the module that a file or directory makes.
func moduleOf(name string) string {
	if base := stem(path.Base(name)); base != "__init__" {
		return path.Join(path.Dir(name), base)
	}
	return path.Dir(name)
}

type kind int

const (
	absent kind = iota
	plainModule
	regularPackage
	// opaque is an extension module, bare bytecode, or a namespace package, which
	// may go on in another site. Any name or submodule may be in one.
	opaque
)

type module struct {
	kind kind
	file string // the source, of a plainModule or regularPackage
}

func (t *tree) entries(dir, name string) []fs.DirEntry {
	byStem, ok := t.dirs[dir]
	if !ok {
		byStem = map[string][]fs.DirEntry{}
		if info, err := fs.Stat(t.fsys, dir); err == nil && info.IsDir() {
			list, err := fs.ReadDir(t.fsys, dir)
			t.ok(err)
			for _, entry := range list {
				byStem[stem(entry.Name())] = append(byStem[stem(entry.Name())], entry)
			}
		}
		t.dirs[dir] = byStem
	}
	return byStem[name]
}

// find follows Python's order: a package, an extension module, source, bytecode, a bare directory.
func (t *tree) find(name string) module {
	found := module{}
	for _, entry := range t.entries(path.Dir(name), path.Base(name)) {
		switch base, ext := entry.Name(), path.Ext(entry.Name()); {
		case ext == "" && !entry.Type().IsRegular():
			if init := t.find(name + "/__init__"); init.kind == plainModule {
				return module{regularPackage, init.file}
			} else if init.kind != absent {
				return module{kind: opaque}
			}
			found.kind = opaque
		case ext == ".so" || ext == ".pyd":
			return module{kind: opaque}
		case base == path.Base(name)+".py":
			found.file = name + ".py"
		case isCompiled(base):
			found.kind = opaque
		}
	}
	if found.file != "" {
		found.kind = plainModule
	}
	return found
}

func (t *tree) read(name string) (text []byte, ok bool) {
	if t.err != nil || !t.ok(t.ctx.Err()) {
		return nil, false
	}
	if info, err := fs.Stat(t.fsys, name); err != nil || !info.Mode().IsRegular() || info.Size() > maxSource {
		return nil, false
	}
	text, err := fs.ReadFile(t.fsys, name)
	return text, t.ok(err)
}

// source returns what a file defines and imports. An absent file does neither.
func (t *tree) source(name string) *source {
	src, ok := t.sources[name]
	if !ok {
		if text, ok := t.read(name); ok {
			src = readSource(text)
		} else {
			present := name != "" && t.exists(name)
			src = &source{dynamic: present, makesModules: present}
		}
		t.sources[name] = src
	}
	return src
}

// sourcesIn lists the .py files of a package.
func (t *tree) sourcesIn(top topLevel) []string {
	files, ok := t.files[top]
	if !ok && top.path != "." {
		t.ok(fs.WalkDir(t.fsys, top.path, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && !top.named && name != top.path && !t.exists(name+"/__init__.py"):
				return fs.SkipDir // with no site to go by, this could be anything, such as /usr/share
			case path.Ext(name) == ".py":
				files = append(files, name)
			}
			return nil
		}))
		t.ok(rootpath.Prefetch(t.fsys, files...))
		t.files[top] = files
	}
	return files
}

// mentioning lists the package's files that have any of these words. That is much quicker than parsing them all.
func (t *tree) mentioning(top topLevel, words map[string]bool) (files []string) {
	for _, name := range t.sourcesIn(top) {
		text, _ := t.read(name)
		for word := range wordsOf(text) {
			if words[string(word)] {
				files = append(files, name)
				break
			}
		}
	}
	return files
}

// wordsOf yields each run of the characters that Python's names have.
func wordsOf(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		start := 0
		for i, c := range text {
			if c == '_' || c >= 0x80 || c-'0' < 10 || c|0x20-'a' < 26 {
				continue
			}
			if i > start && !yield(text[start:i]) {
				return
			}
			start = i + 1
		}
		if start < len(text) {
			yield(text[start:])
		}
	}
}
