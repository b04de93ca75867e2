package python

import (
	"bytes"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// A Config is how an image starts its container. For a directory it is zero.
type Config struct {
	OS, Architecture, Variant string
	Env, Entrypoint, Cmd      []string
	User                      string
	// WorkingDir is "/" for an image that names none.
	WorkingDir string
}

// Getenv returns a variable's value. Of two settings the later one counts.
func (c Config) Getenv(name string) string {
	for _, variable := range slices.Backward(c.Env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// ImportDirs returns the sites that the config leads to: the working directory,
// PYTHONPATH, and the directories that the entry point and its scripts name.
func (s *Survey) ImportDirs() []string { return s.importDirs }

func (s *Survey) followConfig() error {
	if s.Config.WorkingDir == "" {
		return nil
	}
	workDir := rootpath.Clean(s.Config.WorkingDir)
	m := mentions{survey: s, from: []string{workDir}, found: []string{workDir}, seen: map[string]bool{}}
	for dir := range strings.SplitSeq(s.Config.Getenv("PYTHONPATH"), ":") {
		m.found = append(m.found, rootpath.Join(workDir, dir))
	}
	command := word.FindAllString(strings.Join(slices.Concat(s.Config.Entrypoint, s.Config.Cmd), " "), -1)
	for _, name := range command {
		if err := m.follow(name, maxScriptDepth); err != nil {
			return err
		}
		for dir := range strings.SplitSeq(s.Config.Getenv("PATH"), ":") {
			if err := m.followScript(rootpath.Join(rootpath.Clean(dir), name), maxScriptDepth); err != nil {
				return err
			}
		}
	}
	for _, dir := range m.found {
		site, err := s.addSite(dir)
		if err != nil {
			return err
		}
		if site != nil && !slices.Contains(s.importDirs, site.dir) {
			s.importDirs = append(s.importDirs, site.dir)
		}
	}
	return nil
}

// mentions collects the places that a command or script may put on Python's path.
//
// Nothing is run, so it goes by the paths that the text spells out: "cd /srv/api",
// "PYTHONPATH=/libs", "python /app/main.py", "sys.path.insert(0, '/opt/more')".
// A directory too many only means that one more copy of a package is patched.
type mentions struct {
	survey *Survey
	from   []string // the directories that a relative path may start at
	found  []string
	seen   map[string]bool
}

const (
	maxScriptDepth = 3       // an entry point, the script that it runs, and one that this sources
	maxStarts      = 32      // directories that a script is taken to cd into
	maxScriptSize  = 1 << 20 // a larger file is data
)

var (
	word        = regexp.MustCompile(`[\pL\pN_./@+-]+`)
	commentLine = regexp.MustCompile(`(?m)^\s*#.*`)
)

// follow looks at what one word names, from each directory that may be the current one.
func (m *mentions) follow(word string, depth int) error {
	for _, from := range m.from {
		name := rootpath.Join(from, word)
		info, err := fs.Stat(m.survey.FS, name)
		switch {
		case err != nil || m.seen[name]:
		case !info.IsDir():
			if err := m.followScript(name, depth); err != nil {
				return err
			}
		case !m.survey.isPackage(name):
			if m.seen[name] = true; len(m.from) < maxStarts {
				m.from = append(m.from, name)
			}
			if m.survey.holdsPython(name) {
				m.found = append(m.found, name)
			}
		}
	}
	return nil
}

// followScript notes where a Python program imports from, and reads any script for further paths.
func (m *mentions) followScript(name string, depth int) error {
	s := m.survey
	info, err := fs.Stat(s.FS, name)
	if err != nil || !info.Mode().IsRegular() || m.seen[name] {
		return nil //nolint:nilerr // most words name no file
	}
	m.seen[name] = true
	head, err := s.head(name)
	if err != nil {
		return err
	}
	ext := path.Ext(name)
	switch {
	case ext == ".pyz" || ext == ".pex" || ext == ".zip" || ext == ".whl":
		m.found = append(m.found, name)
		return nil
	case depth == 0 || info.Size() > maxScriptSize || ext != ".py" && ext != ".sh" && !bytes.HasPrefix(head, []byte("#!")):
		return nil
	}
	if name, err = s.FS.Resolve(name); err != nil { // as Python does for sys.path[0]
		return err
	}
	text, err := s.consult(name)
	if firstLine, _, _ := bytes.Cut(text, []byte("\n")); ext == ".py" || bytes.Contains(firstLine, []byte("python")) {
		m.found = append(m.found, path.Dir(name))
	}
	if err != nil {
		return err
	}
	return m.followText(string(text), depth-1)
}

// followText follows the words that are spelled like paths. In a script, the others are its own names.
func (m *mentions) followText(text string, depth int) error {
	for _, name := range word.FindAllString(commentLine.ReplaceAllString(text, ""), -1) {
		if strings.Trim(name, "./") != "" && (strings.Contains(name, "/") || path.Ext(name) == ".py") {
			if err := m.follow(name, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

// holdsPython reports whether a module or package lies right in dir.
func (s *Survey) holdsPython(dir string) bool {
	entries, _ := s.FS.ReadDir(dir) // Python cannot import from what cannot be listed
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return path.Ext(e.Name()) == ".py" || !e.Type().IsRegular() && s.isPackage(path.Join(dir, e.Name()))
	})
}

// headSize is how much of any file a layer's scan keeps, and the size of a .pyc's header.
const headSize = 16

// head returns the first bytes of a file.
func (s *Survey) head(name string) ([]byte, error) {
	file, err := s.FS.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, headSize))
}
