package compare

import (
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// Unified writes the diff that turns A's files into B's. It leaves out bytecode and
// records, which follow from any patch, and directories and owners, which a diff cannot say.
// Only the RECORD of a package that comes or goes is in it, since pip cannot manage a package without one.
//
// A link, or a file that is binary and not to be read, gets the line that diff and git
// have for one. Whoever applies the diff then has to exclude it knowingly.
func (r *Result) Unified(w io.Writer) error {
	shown := func(f File) bool {
		return f.Kind == "source" || f.Action != "modify" && python.IsPackageRecord(f.Path[1:])
	}
	if err := r.prefetch(shown); err != nil {
		return err
	}
	heading := unidiff.RootHeading
	for _, f := range r.Files {
		if !shown(f) {
			continue
		}
		text, err := r.unified(f)
		if err == nil && text != "" {
			_, err = io.WriteString(w, heading+text)
			heading = ""
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Result) unified(f File) (string, error) {
	name := f.Path[1:]
	for side, info := range f.infos {
		if info != nil && info.IsDir() {
			f.infos[side] = nil
		}
	}
	present := func(is func(fs.FileInfo) bool) bool {
		return slices.ContainsFunc(f.infos[:], func(info fs.FileInfo) bool { return info != nil && is(info) })
	}
	switch {
	case present(func(info fs.FileInfo) bool { return !info.Mode().IsRegular() }):
		return unidiff.Mention("Symbolic links", name), nil
	case f.sameContent: // only the mode or the owner differs
		return unidiff.Format(name, &action.File{Mode: f.infos[0].Mode().Perm()}, &action.File{Mode: f.infos[1].Mode().Perm()}), nil
	case !r.binary && !f.atHand(), present(func(info fs.FileInfo) bool { return info.Size() > action.MaxFileSize }):
		return unidiff.Mention("Binary files", name), nil
	}
	var sides [2]*action.File
	for side, info := range f.infos {
		if info != nil {
			var err error
			if sides[side], err = action.ReadFile(r.sides[side].FS, r.in(side, f)); err != nil {
				return "", fmt.Errorf("%s: %w", f.Path, err)
			}
		}
	}
	return unidiff.Format(name, sides[0], sides[1]), nil
}
