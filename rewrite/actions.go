package rewrite

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// replaceText replaces each of an expected number of occurrences of a text.
// Both texts have LF line ends, and neither is empty.
//
// The new text is the only proof that the fix is in, so it must occur exactly
// as often, and not at all before. Otherwise a file whose old text upstream has
// reworded would pass as fixed for a line elsewhere.
type replaceText struct {
	file     string
	old, new string
	count    int
}

func (r replaceText) Fingerprint() string {
	return action.Fingerprint("replace", r.file, r.old, r.new, r.count)
}

func (r replaceText) Reverse() Action { return replaceText{r.file, r.new, r.old, r.count} }

func (r replaceText) Apply(_ context.Context, target Target) (Result, error) {
	file, err := action.ReadFile(target.Tree, r.file)
	if err != nil {
		return action.Failed(err)
	}
	if file == nil {
		return action.Unchanged(Conflict, "%s does not exist", r.file)
	}
	text := file.Text()
	eol := unidiff.LineEnd(text, "\n")
	from, to := strings.ReplaceAll(r.old, "\n", eol), strings.ReplaceAll(r.new, "\n", eol)

	switch olds, news := countApart(text, from, to), countApart(text, to, from); {
	case olds == 0 && news == r.count:
		return action.Found([]string{r.file}, "%s has the new text", r.file)
	case olds != r.count:
		return action.Unchanged(Conflict, "%s: expected the old text %d times, but found it %d times and the new text %d times: %.200q",
			r.file, r.count, olds, news, r.old)
	}
	text = strings.ReplaceAll(text, from, to)
	if countApart(text, from, to) != 0 || countApart(text, to, from) != r.count {
		return action.Unchanged(Conflict, "%s: the fix could not be recognised afterwards, since the new text occurs elsewhere too, or forms the old one again; "+
			"add some of what surrounds it to both old and new: %.200q", r.file, r.new)
	}
	return action.Changed(change.Write(r.file, []byte(text)))
}

// countApart counts the occurrences of want that are no part of an occurrence of other.
func countApart(text, want, other string) int {
	if !strings.Contains(other, want) {
		return strings.Count(text, want)
	}
	n := 0
	for piece := range strings.SplitSeq(text, other) {
		n += strings.Count(piece, want)
	}
	return n
}

// addFile writes a whole file.
type addFile struct {
	file      string
	content   string
	mode      fs.FileMode // 0 for the default
	overwrite bool
}

func (a addFile) Fingerprint() string {
	return action.Fingerprint("add", a.file, a.content, uint32(a.mode), a.overwrite)
}

// Reverse cannot bring back a file that was overwritten. It is enough for the
// rule to be recognised when a later one has changed the new file.
func (a addFile) Reverse() Action { return deleteFile{a.file} }

func (a addFile) Apply(_ context.Context, target Target) (Result, error) {
	edit := change.Write(a.file, []byte(a.content))
	edit.Mode = a.mode
	_, noLink := fs.Lstat(target.Tree, a.file)
	old, err := fs.Stat(target.Tree, a.file)
	switch {
	case errors.Is(err, fs.ErrNotExist) && noLink != nil:
		return action.Changed(edit)
	case errors.Is(err, fs.ErrNotExist): // a link to nothing
	case err != nil:
		return Result{}, err
	case !old.Mode().IsRegular():
		return action.Unchanged(Conflict, "%s is not a regular file; delete it by an earlier rule", a.file)
	case old.Size() == edit.Content.Size: // a file of another size, which may be a huge one, is not read
		text, err := fs.ReadFile(target.Tree, a.file)
		switch {
		case err != nil:
			return Result{}, err
		case string(text) != a.content:
		case a.mode == 0 || a.mode == old.Mode().Perm():
			return action.Found([]string{a.file}, "%s has this content", a.file)
		default:
			return action.Changed(edit)
		}
	}
	if !a.overwrite {
		return action.Unchanged(Conflict, `%s exists with other content; to replace it, set "overwrite: true"`, a.file)
	}
	return action.Changed(edit)
}

// deleteFile removes a file, a link or a directory.
type deleteFile struct{ file string }

func (d deleteFile) Fingerprint() string { return action.Fingerprint("delete", d.file) }

func (d deleteFile) Apply(_ context.Context, target Target) (Result, error) {
	// A module whose source is gone still runs from a NAME.pyc beside it.
	for _, name := range []string{d.file, d.file + "c"} {
		_, err := fs.Lstat(target.Tree, name)
		switch {
		case err == nil && (name == d.file || path.Ext(name) == ".pyc"):
			return action.Changed(change.Remove(name))
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return Result{}, err
		}
	}
	// A file that is gone with its directory is more likely a mistyped path.
	if _, err := fs.Stat(target.Tree, path.Dir(d.file)); errors.Is(err, fs.ErrNotExist) {
		return action.Unchanged(Conflict, "%s cannot be deleted: there is no directory %s", d.file, path.Dir(d.file))
	}
	return action.Found([]string{d.file}, "there is no %s", d.file)
}
