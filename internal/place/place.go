// Package place works out where the files of a diff are installed. An upstream
// diff is about a repository, of which an image has only a part, somewhere else.
//
// Each step places the files that the steps before it have left:
//
//	step          path in the diff               is found
//	byModule      libs/core/vllm/config.py       in every installation of the module vllm
//	bySite        usr/lib/…/site-packages/x.pth  in that site, or in the one that replaced it
//	byRoot        routes/auth.py                 from /, the working directory or a directory of a package
//	byContent     third_party/gpu/compiler.py    wherever a file of that name has the diff's lines
//	byNeighbours  src/_compat.py, a new file     beside the files that have a place
//
// A file that is left is not in the image. It is skipped, unless a build could
// have put it there in another form. Conventions about names, such as "tests",
// never decide that a file is absent: they say what an absent file was for.
package place

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/repofile"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/glob"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// Hints are what is known of a diff besides its text.
type Hints struct {
	// JIT matches the sources that are compiled at run time.
	JIT glob.Set
	// Series has the paths of the series that the diff is one patch of. They are all of one repository.
	Series []string
}

// Diff splits a diff into placements: in the target's installation if it has one, and otherwise anywhere.
func Diff(ctx context.Context, diff *unidiff.Diff, hints Hints, target action.Target) (action.Result, error) {
	p := &placer{
		ctx: ctx, survey: target.Survey, only: target.In, index: diff.Index(), jit: hints.JIT, series: hints.Series, fromRoot: diff.FromRoot(),
		byPath: map[string]*file{}, modules: map[string]*module{},
	}
	// What was applied with --jit is recognised without the flag.
	p.jit = slices.Concat(p.jit, strings.FieldsFunc(target.Options[optionJIT], func(r rune) bool { return r == '\n' }))
	for _, f := range diff.Files() {
		// Bytecode gets into a diff of two installed trees, and is dealt with when its source is.
		if diff.Excludes(f.Path) || strings.Contains("/"+f.Path, "/__pycache__/") {
			p.leftOut = append(p.leftOut, f.Path)
			continue
		}
		p.byPath[f.Path] = newFile(f)
		p.files = append(p.files, p.byPath[f.Path])
	}
	for _, step := range []func(){p.byModule, p.bySite, p.byRoot, p.byContent, p.byNeighbours, p.refuseSealed, p.refuseBuildInputs} {
		if step(); p.stopped() {
			return action.Failed(p.err)
		}
	}
	result := p.result()
	if p.stopped() {
		return action.Failed(p.err)
	}
	return result, nil
}

// A placer places the files of one diff in one image.
type placer struct {
	ctx    context.Context
	survey *python.Survey
	only   *python.Installation // the one that the rule is for, if it names a package
	index  *unidiff.Index
	jit    glob.Set
	series []string
	// fromRoot says that the diff was made from an image, and says so.
	fromRoot bool

	files   []*file
	byPath  map[string]*file
	leftOut []string
	err     error // the first conflict or failure to read, which ends the search

	// These are filled when they are first needed.
	modules   map[string]*module
	namesakes map[string][]string
	shipped   *inventory
	imported  map[string]bool
	relatives *[]*python.Installation
}

// A file is one of the diff's.
type file struct {
	unidiff.DiffFile
	// name is Path without the directory that "diff -r old new" puts in front.
	name  string
	spots []spot
	// literal says that Path is one of an image, not of a repository. Such a file is meant as it is.
	literal bool
	// moved says that the file was found by its content, under another path.
	moved bool
}

func newFile(f unidiff.DiffFile) *file {
	first, rest, nested := strings.Cut(f.Path, "/")
	// Of a new or deleted file, "git diff --no-index a b" has only one name, and so keeps its directory.
	if nested && (f.InCopy || (f.Added || f.Deleted) && (first == "a" || first == "b")) {
		return &file{DiffFile: f, name: rest}
	}
	return &file{DiffFile: f, name: f.Path}
}

// modified reports whether the file is there both before and after the diff.
func (f *file) modified() bool { return !f.Added && !f.Deleted }

func (f *file) placed() bool { return len(f.spots) > 0 }

// unplaced returns the files that have no spot yet.
func (p *placer) unplaced() []*file { return slices.DeleteFunc(slices.Clone(p.files), (*file).placed) }

// unplacedNew returns those of them that the diff adds.
func (p *placer) unplacedNew() []*file {
	return slices.DeleteFunc(p.unplaced(), func(f *file) bool { return !f.Added })
}

// anchored reports whether the image is known to have what the diff is about.
func (p *placer) anchored() bool {
	return slices.ContainsFunc(p.files, func(f *file) bool { return f.placed() && (f.spots[0].inModule() || !repofile.IsUpkeep(f.name)) })
}

// knowsRepository reports whether the image has something of the diff's repository, by this patch or another of its series.
func (p *placer) knowsRepository() bool { return p.anchored() || len(p.ofSeries()) > 0 }

// ofSeries returns the installations that have a file of the series.
func (p *placer) ofSeries() []*python.Installation {
	if p.relatives != nil {
		return *p.relatives
	}
	var found []*python.Installation
	seen := map[anchor]bool{}
	for _, name := range p.series {
		f := newFile(unidiff.DiffFile{Path: name})
		for _, at := range withoutNested(p.readings(f)) {
			if !seen[at.anchor()] && p.proves(f, at) {
				found, seen[at.anchor()] = append(found, at.owners...), true
			}
		}
	}
	p.relatives = &found
	return found
}

// A spot is where a file goes: into the installations of a module, or to one path of the image.
type spot struct {
	// owners are the installations. The path is then spelled as in site-packages.
	owners []*python.Installation
	// dir is where the path starts if there are no owners.
	dir  string
	path string
	// prefix is what the file's name has in front of path, such as "src/".
	prefix string
	// pinned says that the prefix leads to the one owner, as "opt/venv/lib/python3.12/site-packages/" does.
	pinned bool
}

func (s spot) inModule() bool { return len(s.owners) > 0 }

// anywhere reports whether test holds for one of the paths of the image that the spot stands for.
func (s spot) anywhere(test func(name string) bool) bool {
	if !s.inModule() {
		return test(path.Join(s.dir, s.path))
	}
	return slices.ContainsFunc(s.owners, func(in *python.Installation) bool { return test(in.Locate(s.path)) })
}

// String returns the first of those paths.
func (s spot) String() string {
	if s.inModule() {
		return "/" + s.owners[0].Locate(s.path)
	}
	return path.Join("/", s.dir, s.path)
}

func (p *placer) exists(name string) bool {
	_, err := fs.Stat(p.survey.FS, name)
	return err == nil
}

func (p *placer) has(at spot) bool { return at.anywhere(p.exists) }

// hasParent reports whether the directory of a spot is there.
func (p *placer) hasParent(at spot) bool {
	at.path = path.Dir(at.path)
	return p.has(at)
}

// fits reports whether the hunks of files match, as still to apply or as in
// already, if locate gives each file's path in the image.
func (p *placer) fits(files []*file, locate func(*file) string) bool {
	moves := map[string]string{}
	for _, f := range files {
		moves[f.Path] = locate(f)
	}
	result, err := p.index.Select(moves).Apply(p.ctx, action.Target{Tree: p.survey.FS})
	p.fail(err)
	return result.Outcome == action.Applied || result.Outcome == action.Already
}

func (p *placer) fitsAt(f *file, at spot) bool {
	return at.anywhere(func(name string) bool { return p.fits([]*file{f}, func(*file) string { return name }) })
}

func (p *placer) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *placer) refuse(format string, args ...any) { p.fail(action.Conflictf(format, args...)) }

func (p *placer) stopped() bool {
	p.fail(context.Cause(p.ctx))
	return p.err != nil
}
