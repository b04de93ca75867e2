package install

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/wheel"
)

// A writing is a file that a step has written.
type writing struct {
	by   *step
	hash string
}

// write adds the wheel's files, its scripts and the records of its installation.
func (e *editor) write(ctx context.Context, s *step) error {
	files, err := s.files(ctx)
	if err != nil {
		return err
	}
	root := s.root()
	record := path.Join(root, s.wheel.DistInfo, "RECORD")
	rows := []wheel.Row{{Path: relative(root, record)}}
	var taken []string
	for name, file := range files {
		rows = append(rows, wheel.Row{Path: relative(root, name), Hash: wheel.Hash(file.Content.SHA256), Size: strconv.FormatInt(file.Content.Size, 10)})
		if _, err := e.fsys.Lstat(name); err == nil {
			taken = append(taken, name)
		}
	}
	if err := e.checkOwners(s, taken, files); err != nil {
		return err
	}
	files[record] = wheel.File{Content: change.Bytes(wheel.FormatRecord(rows))}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		c := change.Change{Path: name, Content: files[name].Content, Mode: 0o644}
		if files[name].Executable {
			c.Mode = 0o755
		}
		if err := e.checkInside(s, name); err != nil {
			return err
		}
		if err := e.apply(s, c); err != nil {
			return err
		}
		e.written[s.edits[len(s.edits)-1].Path] = writing{s, wheel.Hash(c.Content.SHA256)}
	}
	return nil
}

func relative(dir, name string) string {
	rel, _ := filepath.Rel(filepath.FromSlash(dir), filepath.FromSlash(name)) // both start at the root
	return filepath.ToSlash(rel)
}

// checkOwners refuses to change a file of another package. Two may share one
// with the same content, as those of a namespace do with its __init__.py.
func (e *editor) checkOwners(s *step, taken []string, files map[string]wheel.File) error {
	owners, err := e.owners(s, taken)
	if err != nil {
		return err
	}
	python, _ := e.fsys.Resolve(rootpath.Clean(s.env.Program)) // it was found, so it resolves
	for _, name := range slices.Sorted(slices.Values(taken)) {
		owner, isOwned := owners[name]
		if other, ok := e.written[name]; ok && other.by.env == s.env {
			owner.Project, owner.Hash, isOwned = other.by.name, other.hash, true
		}
		switch resolved, _ := e.fsys.Resolve(name); {
		case resolved == python:
			return action.Conflictf("%s would overwrite /%s, which is Python itself", s.wheel.Name.File, name)
		case !isOwned || owner.Hash == wheel.Hash(files[name].Content.SHA256):
		case owner.Project == "":
			return action.Conflictf("%s would overwrite /%s, which belongs to the conda package of /%s", s.wheel.Name.File, name, owner.Info)
		default:
			return action.Conflictf("%s would overwrite /%s, which belongs to %s; only one of them can be installed, and --uninstall removes the other", s.wheel.Name.File, name, owner.Project)
		}
	}
	return nil
}

// checkHidden makes a conflict of a module that Python would find elsewhere first, as in a checkout on PYTHONPATH.
func (e *editor) checkHidden(s *step) {
	if s.wheel == nil {
		return
	}
	e.checkExtensions(s)
	for _, c := range s.edits {
		below, inSite := rootpath.Below(s.root(), c.Path)
		module := strings.TrimSuffix(strings.TrimSuffix(below, "/__init__.py"), ".py")
		if !inSite || c.Kind != change.File || module == below || strings.Contains(module, "/") {
			continue
		}
		for _, site := range s.env.Path[:slices.Index(s.env.Path, s.site)+1] {
			for _, name := range []string{path.Join(site.Dir, module, "__init__.py"), path.Join(site.Dir, module+".py")} {
				if _, isNew := e.written[name]; isNew {
					break
				} else if _, err := e.fsys.Stat(name); err == nil {
					s.conflict("Python would import /%s, and not the wheel's %s; remove that with a delete rule before this one", name, below)
					return
				}
			}
		}
	}
}

// checkExtensions makes a conflict of a compiled module that stays beside a new source, since Python prefers it.
func (e *editor) checkExtensions(s *step) {
	suffix := regexp.MustCompile(fmt.Sprintf(`(\.abi3|\.cpython-3%dt?-[\w-]+)?\.so$`, s.env.Interpreter.Version.Part(1)))
	dirs := map[string]bool{}
	for _, c := range s.edits {
		if c.Kind == change.File && path.Ext(c.Path) == ".py" {
			dirs[path.Dir(c.Path)] = true
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		entries, _ := e.fsys.ReadDir(dir) // the step has written there
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if _, isNew := e.written[name]; isNew || path.Ext(name) != ".so" {
				continue
			}
			if source := suffix.ReplaceAllString(name, ".py"); e.written[source].by == s {
				s.conflict("Python would import /%s, and not the wheel's %s; remove that with a delete rule before this one", name, path.Base(source))
				return
			}
		}
	}
}

// files returns all that the step writes but the RECORD, by path.
func (s *step) files(ctx context.Context) (map[string]wheel.File, error) {
	packed, err := s.wheel.Files(ctx)
	if err != nil {
		return nil, err
	}
	files := make(map[string]wheel.File, len(packed))
	put := func(f wheel.File) {
		if f.Category == wheel.Headers {
			f.Path = path.Join(s.name, f.Path)
		}
		files[path.Join(s.site.Scheme[f.Category], f.Path)] = f
	}
	for _, f := range packed {
		if f.Category == wheel.Scripts {
			if f.Content, err = withInterpreter(f.Content, s.env.Program); err != nil {
				return nil, err
			}
			f.Executable = true
		}
		put(f)
	}
	for _, point := range s.entryPoints() {
		put(wheel.File{Category: wheel.Scripts, Path: point.Name, Executable: true, Content: change.Bytes(point.Script(s.env.Program))})
	}
	for name, text := range s.records() {
		put(wheel.File{Category: s.wheel.Root(), Path: path.Join(s.wheel.DistInfo, name), Content: change.Bytes(text)})
	}
	return files, nil
}

// records returns the files that an installer adds to a .dist-info.
func (s *step) records() map[string][]byte {
	records := map[string][]byte{"INSTALLER": []byte("layerpatch\n")}
	if !s.want.Implied {
		records["REQUESTED"] = nil
	}
	if sum := s.wheel.SHA256.Hex; s.want.Direct {
		// Only the file's name: its directories may hold a token, and must not change the digest.
		location, _ := json.Marshal((&url.URL{Scheme: "file", Path: "/" + s.wheel.Link.File}).String()) // a string always marshals
		records["direct_url.json"] = fmt.Appendf(nil, `{"archive_info": {"hash": "sha256=%s", "hashes": {"sha256": "%[1]s"}}, "url": %s}`, sum, location)
	}
	return records
}

var versionedPip = regexp.MustCompile(`^pip\d[\d.]*$`)

// entryPoints names pip's own commands for this Python, and not for the one that built its wheel.
func (s *step) entryPoints() []wheel.EntryPoint {
	points := s.wheel.EntryPoints
	i := slices.IndexFunc(points, func(p wheel.EntryPoint) bool { return p.Name == "pip" })
	if i < 0 {
		return points
	}
	pip := points[i]
	points = slices.DeleteFunc(slices.Clone(points), func(p wheel.EntryPoint) bool { return versionedPip.MatchString(p.Name) })
	for _, pip.Name = range []string{"pip3", fmt.Sprint("pip3.", s.env.Interpreter.Version.Part(1))} {
		points = append(points, pip)
	}
	return points
}

// withInterpreter replaces a first line that starts with "#!python".
func withInterpreter(script change.Content, program string) (change.Content, error) {
	r, err := script.Open()
	if err != nil {
		return script, err
	}
	defer r.Close()
	line, err := bufio.NewReader(r).ReadSlice('\n')
	if !bytes.HasPrefix(line, []byte("#!python")) || err != nil && !errors.Is(err, io.EOF) {
		return script, nil // any damage shows when it is written
	}
	skip := int64(len(line))
	return change.Measure(func() (io.ReadCloser, error) {
		r, err := script.Open()
		if err != nil {
			return nil, err
		}
		_, err = io.CopyN(io.Discard, r, skip)
		return struct {
			io.Reader
			io.Closer
		}{io.MultiReader(strings.NewReader(wheel.Shebang(program)), r), r}, err
	})
}
