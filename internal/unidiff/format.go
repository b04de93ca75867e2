package unidiff

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/sha1"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/layerpatch/layerpatch/internal/action"
)

const (
	devNull    = "/dev/null"
	gitRegular = 0o100000 // the type bits of a regular file in git's modes
)

// Format returns the change to one file as git would write it, which
// [Parse], "git apply" and "patch -p1" accept, or "" if there is none.
// The path has no leading slash. A file that is no text gets a git binary
// patch, which "patch" does not read.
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
	if oldID, newID := fileID(before), fileID(after); oldID != newID {
		text := fmt.Sprintf("index %.12s..%.12s\n%s", oldID, newID, textHunks(from, to, before.Text(), after.Text()))
		if !carries(header+body.String()+text, before, after) {
			// Git takes a binary patch only with the whole names of both contents.
			text = fmt.Sprintf("index %s..%s\nGIT binary patch\n%s%s", oldID, newID, binaryBlockOf(after), binaryBlockOf(before))
		}
		body.WriteString(text)
	}
	if body.Len() == 0 {
		return ""
	}
	return header + body.String()
}

func gitMode(f *action.File) fs.FileMode { return gitRegular | cmp.Or(f.Mode.Perm(), 0o644) }

func fileID(f *action.File) string {
	if f == nil {
		return strings.Repeat("0", 2*sha1.Size)
	}
	return blobID(sha1.New(), f.Content)
}

// textHunks returns the "---" and "+++" lines and the hunks, or "" for a binary
// file. Each hunk has the heading that git gives it by default, so that it finds
// its place in another version of the file.
func textHunks(from, to, before, after string) string {
	if isBinary(before) || isBinary(after) {
		return ""
	}
	var out strings.Builder
	old, next, heading := slices.Collect(strings.Lines(before)), 0, ""
	for line := range strings.Lines(udiff.Unified(from, to, before, after)) {
		var start int
		if strings.HasPrefix(line, "@@ -") {
			_, _ = fmt.Sscanf(line, "@@ -%d", &start)
			for ; next < start-1; next++ {
				if startsTopLevel(old[next]) {
					heading = " " + strings.ToValidUTF8(old[next][:min(len(old[next]), gitHeadingWidth)], "")
				}
			}
			line = trimEnd(chomp(line)+heading) + "\n"
		}
		out.WriteString(line)
	}
	return out.String()
}

func isBinary(content string) bool { return strings.Contains(content, "\x00") }

// carries reports whether a diff in text form makes exactly after from before.
// It may not where line ends are mixed, since a patched file keeps its own.
func carries(diff string, before, after *action.File) bool {
	both := before.Text() + after.Text()
	if isBinary(both) || before == nil || after == nil || !strings.Contains(both, "\r") && !strings.Contains(both, bom) {
		return !isBinary(both)
	}
	d, err := Parse([]byte(diff))
	if err != nil {
		return false
	}
	got, failed := d.changes[0].convert(&pass{goal: newSide}, before.Content, oldSide)
	return failed == nil && bytes.Equal(got, after.Content)
}

// binaryBlockOf returns the block of a git binary patch that holds a file's whole content.
func binaryBlockOf(f *action.File) string {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = io.WriteString(w, f.Text()) // a buffer takes all
	_ = w.Close()
	block := gitdiff.BinaryFragment{Method: gitdiff.BinaryPatchLiteral, Size: int64(len(f.Text())), RawData: packed.Bytes()}
	return block.String()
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

// Mention returns the line by which diff tells of a change that it cannot show. Kind is "Binary files" or "Symbolic links".
func Mention(kind, path string) string {
	return fmt.Sprintf("%s %s and %s differ\n", kind, quoteName("a/"+path), quoteName("b/"+path))
}
