package unidiff

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"hash"
	"io/fs"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/layerpatch/layerpatch/internal/action"
)

const (
	devNull    = "/dev/null"
	gitRegular = 0o100000 // the type bits of a regular file in git's modes
)

// Format returns the change to one file as git would write it, which
// [Parse], "git apply" and "patch -p1" accept, or "" if there is none.
// The path has no leading slash.
func Format(path string, before, after *action.File) string {
	from, to := quoteName("a/"+path), quoteName("b/"+path)
	header := fmt.Sprintf("diff --git %s %s\n", from, to)
	var body strings.Builder
	switch {
	case before == nil && after == nil:
		return ""
	case before == nil:
		from = devNull
		fmt.Fprintf(&body, "new file mode %o\n", gitMode(after))
	case after == nil:
		to = devNull
		fmt.Fprintf(&body, "deleted file mode %o\n", gitMode(before))
	case after.Mode != 0 && gitMode(before) != gitMode(after):
		fmt.Fprintf(&body, "old mode %o\nnew mode %o\n", gitMode(before), gitMode(after))
	}
	if oldID, newID := shortID(before), shortID(after); oldID != newID {
		fmt.Fprintf(&body, "index %s..%s\n", oldID, newID)
	}
	body.WriteString(udiff.Unified(from, to, before.Text(), after.Text()))
	if body.Len() == 0 {
		return ""
	}
	return header + body.String()
}

func gitMode(f *action.File) fs.FileMode { return gitRegular | cmp.Or(f.Mode.Perm(), 0o644) }

func shortID(f *action.File) string {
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
