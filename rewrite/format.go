package rewrite

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"hash"
	"io/fs"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

const (
	devNull    = "/dev/null"
	gitRegular = 0o100000 // the type bits of a regular file in git's modes
)

// FormatDiff returns the change to one file as git would write it, which
// [ParseDiff], "git apply" and "patch -p1" accept, or "" if there is none.
// The path has no leading slash.
func FormatDiff(path string, before, after *File) string {
	from, to := quoteName("a/"+path), quoteName("b/"+path)
	header := fmt.Sprintf("diff --git %s %s\n", from, to)
	var body strings.Builder
	switch {
	case before == nil && after == nil:
		return ""
	case before == nil:
		from = devNull
		fmt.Fprintf(&body, "new file mode %o\n", after.gitMode())
	case after == nil:
		to = devNull
		fmt.Fprintf(&body, "deleted file mode %o\n", before.gitMode())
	case after.Mode != 0 && before.gitMode() != after.gitMode():
		fmt.Fprintf(&body, "old mode %o\nnew mode %o\n", before.gitMode(), after.gitMode())
	}
	if oldID, newID := before.shortID(), after.shortID(); oldID != newID {
		fmt.Fprintf(&body, "index %s..%s\n", oldID, newID)
	}
	body.WriteString(udiff.Unified(from, to, before.text(), after.text()))
	if body.Len() == 0 {
		return ""
	}
	return header + body.String()
}

func (f *File) text() string {
	if f == nil {
		return ""
	}
	return string(f.Content)
}

func (f *File) gitMode() fs.FileMode { return gitRegular | cmp.Or(f.Mode.Perm(), 0o644) }

func (f *File) shortID() string {
	if f == nil {
		return "000000000000"
	}
	return blobID(sha1.New(), f.Content)[:12]
}

// blobID is git's name for a file's content.
func blobID(h hash.Hash, content []byte) string {
	fmt.Fprintf(h, "blob %d\x00", len(content))
	h.Write(content)
	return fmt.Sprintf("%x", h.Sum(nil))
}

// quoteName quotes as C does. Unlike git it also quotes for a space, without
// which GNU patch cannot find the name in a header that has no hunks.
func quoteName(name string) string {
	var quoted strings.Builder
	for _, c := range []byte(name) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			fmt.Fprintf(&quoted, `\%03o`, c)
		} else {
			quoted.WriteByte(c)
		}
	}
	if quoted.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + quoted.String() + `"`
}
