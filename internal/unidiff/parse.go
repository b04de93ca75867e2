package unidiff

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/layerpatch/layerpatch/internal/unidiff/mbox"
)

var (
	webPage     = regexp.MustCompile(`(?i)^\s*<(!doctype|!--|\?xml|html|head|body)`)
	libraryLine = regexp.MustCompile(`^gitdiff: line -?\d+: `)
	spacedTime  = regexp.MustCompile(` +(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[-+.\d ]*)$`)
)

const (
	// MaxSize bounds a diff, in bytes.
	MaxSize = 64 << 20
	// maxLines bounds it in lines, each of which takes a few hundred bytes to parse and match.
	maxLines = 1_000_000
)

var errTooManyLines = fmt.Errorf("the diff is over the limit of %d lines", maxLines)

// Parse reads what "git diff", "diff -u" and "git format-patch" write, one
// patch or a series.
func Parse(data []byte) (*Diff, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("the diff is larger than %d MiB", MaxSize>>20)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	switch {
	case err != nil:
		return nil, err
	case strings.Count(text, "\n") > maxLines:
		return nil, errTooManyLines
	case strings.TrimSpace(text) == "":
		return nil, errors.New("the diff is empty")
	case webPage.MatchString(text):
		return nil, errors.New("line 1: this is a web page, not a diff; for a pull request, add .diff to its address")
	}
	messages, err := mbox.Split(text)
	if err != nil {
		return nil, err
	}
	d := &Diff{fromRoot: strings.HasPrefix(strings.TrimSpace(text), strings.TrimSpace(RootHeading))}
	lines := 0
	for _, m := range messages {
		if lines += strings.Count(m.Body, "\n"); lines > maxLines { // base64 packs many lines into one
			return nil, errTooManyLines
		}
		changes, err := parsePatch(m)
		if err != nil {
			return nil, err
		}
		if d.subject == "" && len(changes) > 0 {
			d.subject, d.seriesLength = m.Subject, m.Of
		}
		d.changes = append(d.changes, changes...)
	}
	d.ofCopies = slices.ContainsFunc(d.changes, func(c fileDiff) bool { return c.inCopy })
	switch {
	case len(d.changes) > 0:
		return d, nil
	case strings.Contains(text, "\r@@ -"):
		return nil, errors.New("line 1: the diff's lines end in a lone CR; save it with LF or CRLF")
	case strings.Contains(text, "\x1b["):
		return nil, errors.New("line 1: the diff has colour codes; make it with --color=never")
	}
	return nil, errors.New(`line 1: no unified diff starts here or below; expected "diff --git", or "---" and "+++" lines`)
}

func parsePatch(m mbox.Message) ([]fileDiff, error) {
	sections, err := splitSections(m)
	if err != nil {
		return nil, err
	}
	// Git copies a file as it was before the patch, whatever else the patch does
	// to it. So a copy goes into the group of the first change to its source, ahead of that change.
	var groups [][]fileDiff
	groupOf := map[string]int{}
	for _, sec := range sections {
		c, err := sec.parse()
		if err != nil {
			return nil, fmt.Errorf("line %d: %s", sec.line, libraryLine.ReplaceAllString(err.Error(), ""))
		}
		i, changed := groupOf[c.name[oldSide]]
		if c.copied && changed {
			groups[i] = slices.Insert(groups[i], len(groups[i])-1, c)
			continue
		}
		if !c.copied && !changed {
			groupOf[c.name[oldSide]] = len(groups)
		}
		groups = append(groups, []fileDiff{c})
	}
	return slices.Concat(groups...), nil
}

func (sec section) parse() (c fileDiff, err error) {
	c.name = [2]string{sec.path, sec.path}
	if sec.header != nil {
		file, err := sec.gitdiffFile()
		if err != nil {
			return c, err
		}
		c = newChange(file)
		c.name, c.inCopy = sec.names(file)
		if sec.unsupported == "" && lacksContent(file) {
			return c, errors.New("a file's header with no hunks; is the diff cut short?")
		}
	}
	if sec.unsupported != "" {
		c.unsupported = sec.unsupported
	}
	for s, name := range c.name {
		if c.name[s], err = CleanPath(name); err != nil {
			return c, err
		}
	}
	if c.stated, c.omitted = c.path(), sec.omitted; c.stated == "" {
		return c, errors.New("the file has no name")
	}
	return c, nil
}

func (sec section) gitdiffFile() (*gitdiff.File, error) {
	moved := slices.ContainsFunc(sec.header, func(line string) bool { return strings.HasPrefix(line, "similarity index ") })
	var text strings.Builder
	for _, line := range sec.header {
		// A rename has its names on lines of their own, which --no-prefix does not affect.
		if !moved || !strings.HasPrefix(line, "--- ") && !strings.HasPrefix(line, "+++ ") {
			text.WriteString(spacedTime.ReplaceAllString(line, "\t$1") + "\n")
		}
	}
	text.WriteString(strings.Join(sec.body, ""))
	files, _, err := gitdiff.Parse(strings.NewReader(text.String()))
	if err != nil {
		return nil, err
	}
	if len(files) != 1 {
		return nil, errors.New("the file's header is malformed")
	}
	return files[0], nil
}

// lacksContent reports whether a header promises hunks that do not follow.
func lacksContent(f *gitdiff.File) bool {
	const emptySHA1, emptySHA256 = "e69de29", "473a0f4"
	switch {
	case len(f.TextFragments) > 0 || f.IsBinary || f.IsDelete:
		return false
	case f.IsNew:
		return f.NewOIDPrefix != "" && !strings.HasPrefix(f.NewOIDPrefix, emptySHA1) && !strings.HasPrefix(f.NewOIDPrefix, emptySHA256)
	}
	return f.OldOIDPrefix != f.NewOIDPrefix || !f.IsRename && !f.IsCopy && f.NewMode == 0
}

func newChange(f *gitdiff.File) fileDiff {
	c := fileDiff{copied: f.IsCopy && !f.IsNew && !f.IsDelete, id: [2]string{f.OldOIDPrefix, f.NewOIDPrefix}}
	if f.IsDelete || f.NewMode != 0 {
		c.mode = [2]fs.FileMode{f.OldMode.Perm(), f.NewMode.Perm()}
	}
	var changed strings.Builder
	for _, fragment := range f.TextFragments {
		for _, line := range fragment.Lines {
			changed.WriteString(line.Line)
		}
	}
	special := func(mode fs.FileMode) bool { return mode&^0o7777 != 0 && mode&^0o7777 != gitRegular }
	switch {
	case special(f.OldMode) || special(f.NewMode):
		c.unsupported = "the diff changes a symbolic link or a submodule, which cannot be patched"
	case f.IsBinary && f.ReverseBinaryFragment == nil:
		c.unsupported = noData
	case f.IsBinary:
		c.binary = [2]*gitdiff.BinaryFragment{f.BinaryFragment, f.ReverseBinaryFragment}
	case f.IsNew || f.IsDelete:
		c.whole = changed.String()
	case len(f.TextFragments) > 0:
		c.literal, c.eol = convertsText(f.TextFragments), LineEnd(changed.String(), "\n")
		c.hunks = newHunks(f.TextFragments, c.literal)
		c.definitions = changedDefinitions(c.hunks)
	}
	return c
}

func (sec section) names(f *gitdiff.File) (names [2]string, inCopy bool) {
	from, to := f.OldName, f.NewName
	if (f.IsRename || f.IsCopy) && !f.IsNew && !f.IsDelete {
		return [2]string{from, to}, false
	}
	both, isGit := strings.CutPrefix(sec.header[0], "diff --git ")
	switch half := len(both) / 2; {
	case !isGit:
		from, to = plainNames(headerName(sec.header[0][4:]), headerName(sec.header[1][4:]))
	case both[:half]+" "+both[:half] == both: // made with --no-prefix
		from, to = "", headerName(both[:half])
	}
	name := oneName(from, to)
	fromDir, fromRest, _ := strings.Cut(from, "/")
	toDir, toRest, nested := strings.Cut(to, "/")
	inCopy = nested && fromDir != toDir && fromRest == toRest
	switch {
	case f.IsNew:
		return [2]string{newSide: name}, inCopy
	case f.IsDelete:
		return [2]string{oldSide: name}, inCopy
	}
	return [2]string{name, name}, inCopy
}

// headerName drops the time after a name, and its quotes.
func headerName(field string) string {
	name, _, _ := strings.Cut(spacedTime.ReplaceAllString(field, ""), "\t")
	if unquoted, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		return unquoted
	}
	return strings.TrimSpace(name)
}

// plainNames takes git's prefixes off the two names in a header by "diff".
func plainNames(from, to string) (string, string) {
	if (strings.HasPrefix(from, "a/") || from == devNull) && (strings.HasPrefix(to, "b/") || to == devNull) {
		from, to = strings.TrimPrefix(from, "a/"), strings.TrimPrefix(to, "b/")
	}
	return from, to
}

// oneName prefers the second name, unless that is a working copy of the first,
// such as x.py.new or x_fixed.py beside x.py.
func oneName(from, to string) string {
	fromBase, toBase := path.Base(from), path.Base(to)
	stem := strings.TrimSuffix(fromBase, path.Ext(fromBase))
	switch {
	case from == "" || from == devNull:
		return to
	case to == "" || to == devNull || to == "-", len(toBase) > len(fromBase) && strings.HasPrefix(toBase, stem):
		return from
	}
	return to
}

// CleanPath makes a user's path one that an [fs.FS] takes. "" stays as it is.
func CleanPath(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	if slices.Contains(strings.Split(name, "/"), "..") {
		return "", fmt.Errorf(`the path %q has "..", and no path may leave the root`, name)
	}
	clean := path.Clean("/" + name)[1:]
	if !fs.ValidPath(clean) || strings.Contains(clean, "\x00") {
		return "", fmt.Errorf("%q is not a valid path of a file", name)
	}
	return clean, nil
}
