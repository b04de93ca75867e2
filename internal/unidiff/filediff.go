package unidiff

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"io/fs"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/layerpatch/layerpatch/internal/action"
)

// minIDLength is how much of a blob's name git shows at least, by default.
const minIDLength = 7

// A change is what one patch does to one file. Its arrays are indexed by side,
// so that the same code applies it and takes it back.
type fileDiff struct {
	name   [2]string      // "" where the file is absent
	mode   [2]fs.FileMode // 0 where the diff does not say, or changes nothing
	id     [2]string      // the start of git's name for the content, if the diff has it
	copied bool           // the old file stays
	inCopy bool           // the two names in the header start with different directories

	// At most one of these three is set.
	whole  string                     // the text of a file that is added or deleted
	binary [2]*gitdiff.BinaryFragment // what makes the other side from this one
	hunks  []hunk

	// literal is set if line ends or a byte order mark are what the hunks
	// change. Otherwise the target's are kept.
	literal bool
	eol     string // the diff's line end, for a target that has none

	unsupported string // why the change cannot be made
}

func (c *fileDiff) path() string { return cmp.Or(c.name[newSide], c.name[oldSide]) }

// step returns the writes that take the workspace from one side to the other.
func (c *fileDiff) step(w *workspace, from side, fuzz int) (map[string]*action.File, error) {
	if c.unsupported != "" {
		return nil, action.Conflictf("%s: %s", c.path(), c.unsupported)
	}
	source, dest := c.name[from], c.name[from.other()]
	file := &action.File{Mode: cmp.Or(c.mode[from.other()], 0o644)}
	writes := map[string]*action.File{}
	var err error
	if source != "" {
		if file, err = w.read(source); err != nil {
			return nil, err
		}
		if file == nil {
			return nil, action.Conflictf("%s does not exist", source)
		}
		if !c.copied || from == newSide {
			writes[source] = nil
		}
	}
	content, err := c.convert(file.Content, from, fuzz)
	if err != nil {
		return nil, action.Conflictf("%s: %v", cmp.Or(source, dest), err)
	}
	if dest == "" {
		return writes, nil
	}
	existing, err := w.read(dest)
	switch {
	case err != nil:
		return nil, err
	case c.copied && from == newSide:
		if existing == nil || !SameText(existing.Text(), string(content)) {
			return nil, action.Conflictf("%s is no copy of %s", source, dest)
		}
	case existing != nil && dest != source:
		return nil, action.Conflictf("%s exists already, and is not what the diff would make it", dest)
	default:
		writes[dest] = &action.File{Content: content, Mode: c.chmod(file.Mode, from.other())}
	}
	return writes, nil
}

// undo is the step back to a side. Since it is what shows that a change is in,
// it insists on the mode, where a step is content to find the mode set already.
func (c *fileDiff) undo(w *workspace, to side, fuzz int) (map[string]*action.File, error) {
	writes, err := c.step(w, to.other(), fuzz)
	if name := c.name[to.other()]; err == nil && name != "" {
		if file, _ := w.read(name); file.Mode != c.chmod(file.Mode, to.other()) {
			return nil, action.Conflictf("%s has the mode %04o", name, file.Mode)
		}
	}
	return writes, err
}

// chmod returns the permissions that a file has on one side.
func (c *fileDiff) chmod(perm fs.FileMode, to side) fs.FileMode {
	switch [2]fs.FileMode{c.mode[to.other()], c.mode[to]} {
	// Git records only whether a file is executable, so the other bits stay.
	case [2]fs.FileMode{0o644, 0o755}:
		return perm | perm&0o444>>2
	case [2]fs.FileMode{0o755, 0o644}:
		return perm &^ 0o111
	}
	if c.mode[oldSide] == 0 || c.mode[newSide] == 0 {
		return perm
	}
	return c.mode[to]
}

// convert turns one side's content into the other's.
func (c *fileDiff) convert(content []byte, from side, fuzz int) ([]byte, error) {
	switch {
	case c.binary[from] != nil:
		if c.name[from] != "" && !c.identifies(content, from) {
			return nil, action.ConflictError("this is not the binary file that the diff was made from")
		}
		var out bytes.Buffer
		file := &gitdiff.File{IsBinary: true, BinaryFragment: c.binary[from]}
		err := gitdiff.Apply(&out, bytes.NewReader(content), file, gitdiff.WithMaxBinaryFragmentBytes(action.MaxFileSize))
		return out.Bytes(), err
	case c.name[from] == "":
		return []byte(c.whole), nil
	case c.name[from.other()] == "":
		// "git diff -D" leaves a deleted file's text out, and gives only its name.
		if !SameText(string(content), c.whole) && (c.whole != "" || !c.identifies(content, from)) {
			return nil, action.ConflictError("the file differs from the one that the diff deletes")
		}
		return nil, nil
	case len(c.hunks) == 0:
		return content, nil
	}
	return newMatcher(c, content, fuzz).convert(from)
}

// identifies reports whether content is, byte for byte, one side of the change.
func (c *fileDiff) identifies(content []byte, s side) bool {
	h := sha1.New()
	if len(c.id[s]) > 2*sha1.Size {
		h = sha256.New()
	}
	return len(c.id[s]) >= minIDLength && strings.HasPrefix(blobID(h, content), c.id[s])
}

func (c *fileDiff) fingerprint() string {
	parts := []any{c.copied, c.literal, c.unsupported != "", c.whole}
	for s, id := range c.id {
		parts = append(parts, c.name[s], uint32(c.mode[s]), id[:min(len(id), minIDLength)])
		if fragment := c.binary[s]; fragment != nil {
			parts = append(parts, string(fragment.RawData))
		}
	}
	for _, h := range c.hunks {
		parts = append(parts, "@@", h.gap)
		for _, line := range h.lines {
			parts = append(parts, line.String())
		}
	}
	return action.Fingerprint(parts...)
}
