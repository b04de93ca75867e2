package python

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/layerpatch/layerpatch/internal/splice"
)

// updateCondaMeta rewrites what every conda-meta/*.json says of the changed files.
func (s *Survey) updateCondaMeta(changes *changeSet) ([]Change, error) {
	var updates []Change
	for _, prefix := range s.condaPrefixes {
		dir := changes.resolveDir(path.Join(prefix, "conda-meta"))
		entries, err := s.FS.ReadDir(dir)
		if unlessAbsent(err) != nil {
			return nil, err
		}
		editor := newCondaEditor(prefix, changes)
		for _, e := range entries {
			name := path.Join(dir, e.Name())
			if _, patched := changes.byPath[name]; patched || path.Ext(name) != ".json" {
				continue
			}
			old, err := s.read(name)
			if err != nil {
				return nil, err
			}
			if record := editor.update(old); record != nil {
				updates = append(updates, Change{Path: name, Content: record})
			}
		}
	}
	return uniqueByPath(updates), nil
}

// A condaEditor edits the records of one prefix in place, so that all else in
// them stays as whichever conda wrote it.
type condaEditor struct {
	prefix  string
	changes *changeSet
	endings map[string]bool     // of the JSON strings that may name a changed file
	added   map[string][]Change // by the metadata directory of their installation, from the prefix
}

func newCondaEditor(prefix string, changes *changeSet) *condaEditor {
	c := &condaEditor{prefix: prefix, changes: changes, endings: map[string]bool{}, added: map[string][]Change{}}
	for _, change := range changes.sorted() {
		if ext := path.Ext(change.Path); ext != "" {
			c.endings[ext+`"`] = true
		} else {
			c.endings[path.Base(change.Path)+`"`] = true
		}
		if in := change.AddedTo; in != nil && in.metadata != "" && !in.Editable {
			metadata := relative(prefix, in.metadata)
			c.added[metadata] = append(c.added[metadata], change)
		}
	}
	return c
}

// mentionsChange is a quick test that spares parsing megabytes of other packages' records.
func (c *condaEditor) mentionsChange(record []byte) bool {
	for ending := range c.endings {
		for rest := record; ; {
			i := bytes.Index(rest, []byte(ending))
			if i < 0 {
				break
			}
			text := rest[:i+len(ending)-1]
			rest = rest[i+len(ending):]
			if !c.changes.bases[string(text[bytes.LastIndexAny(text, `/"`)+1:])] {
				continue
			}
			if _, ok := c.changes.find(c.prefix, string(text[bytes.LastIndexByte(text, '"')+1:])); ok {
				return true
			}
		}
	}
	return false
}

// update returns the new record, or nil if it stays as it is.
func (c *condaEditor) update(record []byte) []byte {
	var added []Change
	for metadata, files := range c.added {
		if bytes.Contains(record, []byte(`"`+metadata+`/`)) {
			added = append(added, files...)
		}
	}
	if len(added) == 0 && !c.mentionsChange(record) || !gjson.ValidBytes(record) {
		return nil
	}
	added = uniqueByPath(added)
	text := string(record)
	files := c.editList(text, gjson.Get(text, "files"), added, c.quotedName)
	paths := c.editList(text, gjson.Get(text, "paths_data.paths"), added, func(change Change) string {
		return fmt.Sprintf(`{"_path": %s, "path_type": "hardlink", "sha256": "%x", "sha256_in_prefix": "%[2]x", "size_in_bytes": %d}`,
			c.quotedName(change), sha256.Sum256(change.Content), len(change.Content))
	})
	return splice.Apply(record, append(files, paths...))
}

func (c *condaEditor) quotedName(change Change) string {
	quoted, _ := json.Marshal(relative(c.prefix, change.Path)) // a string always marshals
	return string(quoted)
}

// editList edits an array of names, or of objects with a "_path".
func (c *condaEditor) editList(text string, list gjson.Result, added []Change, render func(Change) string) []splice.Splice {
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
		change, changed := c.changes.find(c.prefix, name)
		start := end
		end = element.Index + len(element.Raw)
		if changed && change.Delete {
			edits = append(edits, splice.At(start, end, ""))
			return true
		}
		if comma := strings.IndexByte(text[start:element.Index], ','); kept == 0 && comma >= 0 {
			edits = append(edits, splice.At(start+comma, start+comma+1, "")) // all before it are gone
		}
		kept++
		if changed {
			listed[change.Path] = true
			edits = append(edits, c.editFields(element, change)...)
		}
		return true
	})
	for _, change := range added {
		if listed[change.Path] {
			continue
		}
		separator := ", "
		if kept++; kept == 1 {
			separator = ""
		}
		edits = append(edits, splice.At(end, end, separator+render(change)))
	}
	return edits
}

func (c *condaEditor) editFields(element gjson.Result, change Change) []splice.Splice {
	if !element.IsObject() {
		return nil
	}
	var edits []splice.Splice
	element.ForEach(func(key, value gjson.Result) bool {
		text := value.Raw
		switch key.Str {
		case "sha256", "sha256_in_prefix":
			text = fmt.Sprintf(`"%x"`, sha256.Sum256(change.Content))
		case "size_in_bytes":
			text = strconv.Itoa(len(change.Content))
		}
		if text != value.Raw {
			edits = append(edits, splice.At(value.Index, value.Index+len(value.Raw), text))
		}
		return true
	})
	return edits
}
