package unidiff

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"io/fs"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
)

// minIDLength is how much of a blob's name git shows at least, by default.
const minIDLength = 7

// A fileDiff is what one patch does to one file. Its arrays are indexed by side,
// so that the same code applies it and takes it back.
type fileDiff struct {
	name   [2]string      // "" where the file is absent
	mode   [2]fs.FileMode // 0 where the diff does not say, or changes nothing
	id     [2]string      // the start of git's name for the content, if the diff has it
	stated string         // the path as the diff has it, before any [Diff.Map]
	copied bool           // the old file stays
	inCopy bool           // the two names in the header start with different directories

	// At most one of these three is set.
	whole  string                     // the text of a file that is added or deleted
	binary [2]*gitdiff.BinaryFragment // what makes the other side from this one
	hunks  []hunk

	definitions [2]map[string]int // see changedDefinitions

	// literal is set if line ends or a byte order mark are what the hunks
	// change. Otherwise the target's are kept.
	literal bool
	eol     string // the diff's line end, for a target that has none

	unsupported string // why the change cannot be made
	omitted     bool   // the diff names a file or directory, and leaves its content out
}

func (c *fileDiff) path() string { return cmp.Or(c.name[newSide], c.name[oldSide]) }

// step returns the changes that take the pass's files from one side to the other.
func (c *fileDiff) step(p *pass, from side) ([]change.Change, error) {
	if c.unsupported != "" {
		return nil, fail("%s", c.unsupported).in(c.path())
	}
	source, dest := c.name[from], c.name[from.other()]
	file := &action.File{Mode: cmp.Or(c.mode[from.other()], 0o644)}
	var writes []change.Change
	var err error
	if source != "" {
		if file, err = p.read(source); err != nil {
			return nil, err
		}
		if file == nil {
			return nil, fail("the file does not exist").in(source)
		}
		if source != dest && (!c.copied || from == newSide) {
			writes = append(writes, change.Remove(source))
		}
	}
	content, failed := c.convert(p, file.Content, from)
	if failed != nil {
		return nil, failed.in(cmp.Or(source, dest))
	}
	if dest != "" && dest != source {
		existing, err := p.read(dest)
		switch {
		case err != nil:
			return nil, err
		case c.copied && from == newSide:
			if existing == nil || !SameText(existing.Text(), string(content)) {
				return nil, fail("the file is no copy of %s", dest).in(source)
			}
			return writes, nil
		case existing != nil:
			return nil, fail("the file exists already, and is not what the diff would make it").in(dest)
		}
	}
	if dest != "" {
		writes = append(writes, change.Change{Path: dest, Content: change.Bytes(content), Mode: c.chmod(file.Mode, from.other())})
	}
	return writes, nil
}

// undo is the step back from the goal. Its success shows that the change is in,
// so the file must have the goal's mode too.
func (c *fileDiff) undo(p *pass) ([]change.Change, error) {
	writes, err := c.step(p, p.goal)
	if name := c.name[p.goal]; err == nil && name != "" {
		if mode := p.mode(name); mode != c.chmod(mode, p.goal) {
			return nil, fail("the file has the mode %04o", mode).in(name)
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
func (c *fileDiff) convert(p *pass, content []byte, from side) ([]byte, failures) {
	switch {
	case c.binary[from] != nil:
		if c.name[from] != "" && !c.identifies(content, from) {
			return nil, fail("this is not the binary file that the diff was made from")
		}
		var out bytes.Buffer
		file := &gitdiff.File{IsBinary: true, BinaryFragment: c.binary[from]}
		if err := gitdiff.Apply(&out, bytes.NewReader(content), file, gitdiff.WithMaxBinaryFragmentBytes(action.MaxFileSize)); err != nil {
			return nil, fail("%v", err)
		}
		return out.Bytes(), nil
	case c.name[from] == "":
		return []byte(c.whole), nil
	case c.name[from.other()] == "":
		// "git diff -D" leaves a deleted file's text out, and gives only its name.
		if !SameText(string(content), c.whole) && (c.whole != "" || !c.identifies(content, from)) {
			return nil, fail("the file differs from the one that the diff deletes")
		}
		return nil, nil
	case len(c.hunks) == 0:
		return content, nil
	}
	return newMatcher(c, p, content).convert(from)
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
