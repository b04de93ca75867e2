package python

import (
	"bytes"
	"cmp"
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
	args := slices.Concat(s.Config.Entrypoint, s.Config.Cmd)
	command := m.expand(strings.Join(args, " "))
	m.enterAll(command)
	for _, name := range append(word.FindAllString(command, -1), args...) { // an argument may be a path with spaces
		if err := m.follow(name, maxScriptDepth); err != nil {
			return err
		}
		for dir := range strings.SplitSeq(cmp.Or(s.Config.Getenv("PATH"), defaultPath), ":") {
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

// defaultPath is what Docker and containerd search if an image sets no PATH.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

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
	// variable is $NAME, ${NAME} or ${NAME:-DEFAULT}.
	variable = regexp.MustCompile(`\$(?:(\w+)|\{(\w+)(?::?[-=]([^}]*))?\})`)
	// computedDir is the start of a path that only running the script would tell, as in $HERE/lib or $(pwd)/lib.
	computedDir = regexp.MustCompile(`(?:\$\w+|\$\{[^}]*\}|\$\([^)]*\))"?/`)
	ownPath     = regexp.MustCompile(`\$\{?(?:0|BASH_SOURCE)|__file__`)
	// dirArgument and pathCall are where even a bare word, as in "cd src", is a directory.
	dirArgument = regexp.MustCompile(`(?:\b(?:cd|pushd)\s+|\bPYTHONPATH=|--(?:app-dir|chdir|pythonpath)[= ])["']?([^\n;&|"']+)`)
	pathCall    = regexp.MustCompile(`(?:sys\.path\b|addsitedir\().*`)
	quotedWord  = regexp.MustCompile(`["']([\pL\pN_./@+-]+)["']`)
)

// expand puts in the variables that the image sets, and makes a path with a computed start a relative one.
func (m *mentions) expand(text string) string {
	text = variable.ReplaceAllStringFunc(text, func(use string) string {
		match := variable.FindStringSubmatch(use)
		return cmp.Or(m.survey.Config.Getenv(match[1]+match[2]), match[3], use)
	})
	return computedDir.ReplaceAllString(text, "./")
}

// enterAll enters the directories that a command changes into or puts on the path. Python
// imports from those even if they have an __init__.py, as many an /app does.
func (m *mentions) enterAll(text string) {
	for _, match := range dirArgument.FindAllStringSubmatch(text, -1) {
		first, _, _ := strings.Cut(match[1], " ")
		for _, dir := range append(strings.Split(first, ":"), match[1]) {
			for _, from := range m.from {
				m.enter(rootpath.Join(from, dir))
			}
		}
	}
}

// enter notes a directory as one that may be the current one, or on Python's path.
func (m *mentions) enter(dir string) {
	if info, err := fs.Stat(m.survey.FS, dir); err != nil || !info.IsDir() || m.seen[dir] {
		return
	}
	if m.seen[dir] = true; len(m.from) < maxStarts {
		m.from = append(m.from, dir)
	}
	if m.survey.holdsPython(dir) {
		m.found = append(m.found, dir)
	}
}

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
			m.enter(name)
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
	ext, isScript := path.Ext(name), bytes.HasPrefix(head, []byte("#!"))
	switch {
	// Not every zip is opened: model weights are zips too, and reading one takes a pass over its layer.
	case isArchive(name), ext == "" && bytes.HasPrefix(head, []byte("PK")), isScript && info.Size() > maxScriptSize:
		m.found = append(m.found, name)
		return nil
	case depth == 0 || info.Size() > maxScriptSize || ext != ".py" && ext != ".sh" && !isScript:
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
	if bytes.Contains(text, []byte("PK\x05\x06")) { // a zipapp: a #! line, then an archive
		m.found = append(m.found, name)
		return nil
	}
	code := commentLine.ReplaceAllString(string(text), "")
	if ownPath.MatchString(code) {
		m.enter(path.Dir(name))
	}
	code = m.expand(code)
	m.enterAll(code)
	for _, call := range pathCall.FindAllString(code, -1) {
		var parts []string // of os.path.join(HERE, "third_party", "lib")
		for _, match := range quotedWord.FindAllStringSubmatch(call, -1) {
			parts = append(parts, match[1])
		}
		if err := m.follow(path.Join(parts...), depth-1); err != nil {
			return err
		}
	}
	return m.followText(code, depth-1)
}

func isArchive(name string) bool {
	return slices.Contains([]string{".pyz", ".pex", ".zip", ".whl", ".egg"}, path.Ext(name))
}

// followText follows the words that are spelled like paths. In a script, the others are its own names.
func (m *mentions) followText(text string, depth int) error {
	for _, name := range word.FindAllString(commentLine.ReplaceAllString(text, ""), -1) {
		if strings.Trim(name, "./") != "" && (strings.Contains(name, "/") || path.Ext(name) == ".py" || isArchive(name)) {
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
