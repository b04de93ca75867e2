package action

import (
	"io/fs"

	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// TargetIn returns the target for an installation or, if in is nil, for the root directory.
func TargetIn(survey *python.Survey, in *python.Installation) Target {
	if in == nil {
		return Target{Tree: survey.FS, Survey: survey}
	}
	target := Target{Tree: tree{survey.FS, in}, Package: in.Name, Survey: survey, In: in}
	for _, m := range in.Modules {
		target.Modules = append(target.Modules, m.Name)
	}
	return target
}

// A tree is the files as seen from an installation's site. The modules of an
// editable installation are in the places that they would have had there.
type tree struct {
	root fs.FS
	in   *python.Installation
}

func inTree[T any](t tree, name string, op func(fs.FS, string) (T, error)) (result T, err error) {
	if !rootpath.Valid(name) {
		return result, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	return op(t.root, t.in.Locate(name))
}

func (t tree) Open(name string) (fs.File, error)          { return inTree(t, name, fs.FS.Open) }
func (t tree) Stat(name string) (fs.FileInfo, error)      { return inTree(t, name, fs.Stat) }
func (t tree) Lstat(name string) (fs.FileInfo, error)     { return inTree(t, name, fs.Lstat) }
func (t tree) ReadLink(name string) (string, error)       { return inTree(t, name, fs.ReadLink) }
func (t tree) ReadFile(name string) ([]byte, error)       { return inTree(t, name, fs.ReadFile) }
func (t tree) ReadDir(name string) ([]fs.DirEntry, error) { return inTree(t, name, fs.ReadDir) }
