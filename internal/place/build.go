package place

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/repofile"

	"github.com/layerpatch/layerpatch/internal/python"
)

// An inventory is what the installations that the diff touches have shipped.
type inventory struct {
	native string            // an extension module or shared library, if there is one
	files  map[string]string // by base name: a directory that has such a file
	dirs   map[string]string // by base name: such a directory, below a module's own
}

func (p *placer) inventory() *inventory {
	if p.shipped != nil {
		return p.shipped
	}
	inv := &inventory{files: map[string]string{}, dirs: map[string]string{}}
	var touched []*python.Installation
	seen := map[*python.Installation]bool{nil: true}
	touch := func(installations ...*python.Installation) {
		for _, in := range installations {
			if !seen[in] {
				touched, seen[in] = append(touched, in), true
			}
		}
	}
	for _, f := range p.files {
		for _, at := range f.spots {
			touch(at.owners...)
		}
	}
	if touch(p.only); len(touched) == 0 {
		touch(p.ofSeries()...)
	}
	for _, in := range touched {
		p.takeStock(inv, in)
	}
	p.shipped = inv
	return inv
}

func (p *placer) takeStock(inv *inventory, in *python.Installation) {
	for _, dir := range moduleDirs(in) {
		p.walk(dir, func(dir string, e fs.DirEntry) {
			switch name := e.Name(); {
			case e.IsDir():
				inv.dirs[name] = path.Join(dir, name)
			case inv.native == "" && repofile.IsNative(name):
				inv.native = name
			default:
				inv.files[name] = dir
			}
		})
	}
}

func moduleDirs(in *python.Installation) (dirs []string) {
	for _, m := range in.Modules {
		dirs = append(dirs, m.Path)
	}
	return dirs
}

// refuseSealed refuses a source that the image has only in an archive on Python's path, or compiled as a whole module.
func (p *placer) refuseSealed() {
	for _, f := range p.unplaced() {
		if !repofile.HasExt(f.name, ".py") || repofile.IsCompanion(f.name) || repofile.IsUpkeep(f.name) {
			continue
		}
		for rest, more := f.name, true; more; _, rest, more = strings.Cut(rest, "/") {
			evident := isLayout(strings.TrimSuffix(f.name, rest))
			if !strings.Contains(rest, "/") && !evident {
				break // a bare name, such as utils.py, proves nothing
			}
			if file := p.survey.Compiled(strings.TrimSuffix(repofile.Top(rest), ".py")); evident && file != "" {
				p.refuse("%s is compiled into /%s, so changing it takes a rebuild; if the rest works alone, leave it out with --exclude", f.Path, file)
			}
			archive, err := p.survey.ZipWith(rest)
			if p.fail(err); archive != "" {
				p.refuse("%s is in /%s, which is on Python's path and cannot be patched; unpack it first, or leave the file out with --exclude", f.Path, archive)
			}
		}
	}
}

// refuseBuildInputs refuses a diff that changes what a build reads, since the image has what the build made of it.
func (p *placer) refuseBuildInputs() {
	amongSources := map[string]bool{} // by directory
	for _, f := range p.files {
		switch {
		case p.stopped():
			return
		case f.literal, repofile.HasExt(f.name, ".py"), repofile.NeverRuns(f.name):
		case f.placed():
			p.vetInstalled(f, amongSources)
		case !repofile.IsCompanion(f.name):
			p.vetAbsent(f)
		}
	}
}

func (p *placer) vetInstalled(f *file, amongSources map[string]bool) {
	at := f.spots[0]
	inside := f.name
	if at.inModule() {
		_, inside, _ = strings.Cut(at.path, "/")
	}
	dir := path.Dir(at.String()[1:])
	if _, known := amongSources[dir]; !known {
		amongSources[dir] = p.hasOnlyCompiledSources(dir)
	}
	installed := p.has(at) || f.Added && p.hasParent(at) || f.Deleted
	switch {
	case repofile.InTests(inside) || repofile.IsCompanion(inside) && !installed:
	case !repofile.IsCompiled(f.name) && (repofile.IsProse(f.name) || repofile.IsUpkeep(inside) || !amongSources[dir] && (!f.moved || p.inventory().native == "")):
	case p.jit.Match(f.name) && (installed || f.Added):
	case installed:
		p.refuse("%s is a source to compile, so a change to it may take a rebuild; if the package compiles it at run time, say so with --jit '%s', "+
			"and if the Python part works alone, leave it out with --exclude '%[2]s'", f.Path, patternFor(f))
	default:
		p.refuseAsCompiled(f)
	}
}

// hasOnlyCompiledSources reports whether a directory has sources to compile, and
// no Python. Its other files, whatever their suffix, are then included by those.
func (p *placer) hasOnlyCompiledSources(dir string) bool {
	entries, _ := p.survey.FS.ReadDir(dir) // a new directory has nothing
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return repofile.IsCompiled(e.Name()) }) &&
		!slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return repofile.HasExt(e.Name(), ".py") && e.Name() != "__init__.py" })
}

// vetAbsent lets a file that the image lacks be skipped only if no build could have used it.
func (p *placer) vetAbsent(f *file) {
	base := path.Base(f.name)
	made := strings.TrimSuffix(base, path.Ext(base))
	switch {
	case repofile.IsCompiled(base):
		p.refuseAsCompiled(f)
	case repofile.HasExt(made, ".py") && p.inventory().files[made] != "":
		p.refuse("%s may be the template of /%s/%s; change that file instead, or leave this one out with --exclude", f.Path, p.inventory().files[made], made)
	case repofile.MayBeBuiltIn(f.name) && p.inventory().native != "":
		p.refuse("%s is not installed, and may be built into the package's %s; if the Python part works alone, leave it out with --exclude '%s'",
			f.Path, p.inventory().native, patternFor(f))
	}
}

func (p *placer) refuseAsCompiled(f *file) {
	p.refuse("%s is compiled into the package, and not installed, so changing it takes a rebuild; "+
		"if the Python part works alone, leave it out with --exclude '%s'", f.Path, patternFor(f))
}

// patternFor returns a glob for a file and those of its kind.
func patternFor(f *file) string {
	if repofile.IsCompiled(f.name) {
		return "*" + path.Ext(f.name)
	}
	return f.Path
}
