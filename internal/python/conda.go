package python

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/splice"
)

// updateCondaMeta rewrites what every conda-meta/*.json says of the changed files.
func (s *Survey) updateCondaMeta(changes *changeSet) ([]change.Change, error) {
	addedIn := map[string][]string{} // metadata directories, by each directory above them
	for metadata := range changes.added {
		for dir := metadata; dir != "."; {
			dir = path.Dir(dir)
			addedIn[dir] = append(addedIn[dir], metadata)
		}
	}
	var updates []change.Change
	for _, prefix := range s.condaPrefixes {
		names, err := s.condaRecords(changes.resolveDir(path.Join(prefix, "conda-meta")))
		if err != nil {
			return nil, err
		}
		editor := condaEditor{prefix: prefix, changes: changes, gaining: addedIn[prefix]}
		updated, err := rewriteEach(names, editor.rewrite)
		if err != nil {
			return nil, err
		}
		updates = append(updates, updated...)
	}
	return uniqueByPath(updates), nil
}

// condaRecords lists a conda-meta directory. The largest record decides when all are done, so it comes first.
func (s *Survey) condaRecords(dir string) (names []string, _ error) {
	entries, err := s.FS.ReadDir(dir)
	if unlessAbsent(err) != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for _, e := range entries {
		name := path.Join(dir, e.Name())
		if path.Ext(name) != ".json" {
			continue
		}
		if info, err := fs.Stat(s.FS, name); unlessAbsent(err) != nil {
			return nil, err
		} else if err == nil && info.Mode().IsRegular() {
			names, sizes[name] = append(names, name), info.Size()
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	return names, nil
}

// A condaEditor edits the records of one prefix in place, so that all else in
// them stays as whichever conda wrote it.
type condaEditor struct {
	prefix  string
	changes *changeSet
	gaining []string // the metadata directories whose installations have new files
}

// noarchSite is how a noarch package's record spells the site, which it does not know before it is installed.
const noarchSite = "site-packages/"

// rewrite returns the change to a record, or nil if it stays as it is.
func (c *condaEditor) rewrite(name string) (*change.Change, error) {
	if concerned, err := c.isConcerned(name); !concerned {
		return nil, err
	}
	old, err := c.changes.survey.read(name)
	if record := c.update(old); record != nil {
		return new(change.Write(name, record)), err
	}
	return nil, err
}

var recordReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 256<<10) }}

// isConcerned is a quick test that spares holding and parsing megabytes of other packages' records.
func (c *condaEditor) isConcerned(name string) (bool, error) {
	file, err := c.changes.survey.FS.Open(name)
	if err != nil {
		return false, err
	}
	defer file.Close()
	r := recordReaders.Get().(*bufio.Reader)
	defer recordReaders.Put(r)
	defer r.Reset(nil)
	for r.Reset(file); ; {
		piece, err := r.Peek(r.Size())
		switch {
		case c.mentionsChange(piece):
			return true, nil
		case errors.Is(err, io.EOF):
			return false, nil
		case err != nil:
			return false, err
		}
		const overlap = 4096 + len(`""`) // so that the longest path is whole in one piece
		_, _ = r.Discard(len(piece) - overlap)
	}
}

// mentionsChange reports whether a string in a piece of a record is a changed
// file, or is in a metadata directory whose installation has new files.
func (c *condaEditor) mentionsChange(piece []byte) bool {
	for text := range bytes.SplitSeq(piece, []byte(`"`)) {
		if c.changes.hasBase(text) {
			if _, ok := c.changes.find(c.prefix, string(text)); ok {
				return true
			}
		}
	}
	return len(c.gainedBy(piece)) > 0
}

// gainedBy returns the new files of the installations whose metadata a record lists.
func (c *condaEditor) gainedBy(record []byte) (added []change.Change) {
	if !bytes.Contains(record, []byte("-info/")) { // quicker than what follows, as quotes are all over
		return nil
	}
	for _, metadata := range c.gaining {
		if bytes.Contains(record, []byte(`"`+Relative(c.prefix, metadata)+`/`)) {
			added = append(added, c.changes.added[metadata]...)
		}
	}
	return added
}

// update returns the new record, or nil if it stays as it is.
func (c *condaEditor) update(record []byte) []byte {
	if !gjson.ValidBytes(record) {
		return nil
	}
	added, text := uniqueByPath(c.gainedBy(record)), string(record)
	files := gjson.Get(text, "files")
	edits := c.editList(text, files, added, func(name string) string { return name }, c.quotedName)
	edits = append(edits, c.editList(text, gjson.Get(text, "paths_data.paths"), added, noarchPaths(files), func(file change.Change) string {
		return fmt.Sprintf(`{"_path": %s, "path_type": "hardlink", "sha256": "%x", "sha256_in_prefix": "%[2]x", "size_in_bytes": %d}`,
			c.quotedName(file), file.Content.SHA256, file.Content.Size)
	})...)
	return splice.Apply(record, edits)
}

// noarchPaths translates the paths of a noarch package to those that its list of files has.
func noarchPaths(files gjson.Result) func(string) string {
	lib := ""
	files.ForEach(func(_, file gjson.Result) (more bool) {
		before, _, found := strings.Cut(file.Str, "/"+noarchSite)
		if found {
			lib = before + "/"
		}
		return !found
	})
	return func(name string) string {
		if script, ok := strings.CutPrefix(name, "python-scripts/"); ok {
			return "bin/" + script
		}
		if strings.HasPrefix(name, noarchSite) {
			return lib + name
		}
		return name
	}
}

func (c *condaEditor) quotedName(file change.Change) string {
	quoted, _ := json.Marshal(Relative(c.prefix, file.Path)) // a string always marshals
	return string(quoted)
}

// editList edits an array of names, or of objects with a "_path".
func (c *condaEditor) editList(text string, list gjson.Result, added []change.Change, installed func(string) string, render func(change.Change) string) []splice.Splice {
	if !list.IsArray() {
		return nil
	}
	var edits []splice.Splice
	listed := map[string]bool{}
	kept, end := 0, list.Index+1 // how many elements stay, and where the last one seen ends
	list.ForEach(func(_, element gjson.Result) bool {
		name := element.Str
		if element.IsObject() {
			name = element.Get("_path").Str
		}
		file, changed := c.changes.find(c.prefix, installed(name))
		start := end
		end = element.Index + len(element.Raw)
		if changed && file.Kind == change.Removal {
			edits = append(edits, splice.At(start, end, ""))
			return true
		}
		if comma := strings.IndexByte(text[start:element.Index], ','); kept == 0 && comma >= 0 {
			edits = append(edits, splice.At(start+comma, start+comma+1, "")) // all before it are gone
		}
		kept++
		if changed {
			listed[file.Path] = true
			edits = append(edits, editFields(element, file.Content)...)
		}
		return true
	})
	for _, file := range added {
		if listed[file.Path] {
			continue
		}
		separator := ", "
		if kept++; kept == 1 {
			separator = ""
		}
		edits = append(edits, splice.At(end, end, separator+render(file)))
	}
	return edits
}

func editFields(element gjson.Result, content change.Content) []splice.Splice {
	if !element.IsObject() {
		return nil
	}
	var edits []splice.Splice
	element.ForEach(func(key, value gjson.Result) bool {
		text := value.Raw
		switch key.Str {
		case "sha256", "sha256_in_prefix":
			text = fmt.Sprintf(`"%x"`, content.SHA256)
		case "size_in_bytes":
			text = strconv.FormatInt(content.Size, 10)
		}
		if text != value.Raw {
			edits = append(edits, splice.At(value.Index, value.Index+len(value.Raw), text))
		}
		return true
	})
	return edits
}
