package checkout

import (
	"cmp"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/repofile"
)

var vendorDirs = []string{"third_party", "thirdparty", "third-party", "3rdparty", "vendor", "_vendor", "extern", "external", "build"}

// isOwn reports whether a path may be in one of the checkout's own packages: not a test, a build's copy or another's code.
func isOwn(name string) bool {
	return !repofile.IsCompanion(name) && !slices.ContainsFunc(repofile.Dirs(name), func(dir string) bool { return slices.Contains(vendorDirs, dir) })
}

func (c *Checkout) readProjects() error {
	c.projects = map[string]string{}
	for _, name := range c.names {
		base := path.Base(name)
		if base != "pyproject.toml" && base != "setup.py" || !isOwn(name) || c.inPackage(name) || c.files[name].barred || c.files[name].sparse {
			continue
		}
		declared := c.projects[path.Dir(name)]
		if base == "pyproject.toml" {
			file, err := c.open(c.files[name].source)
			if err != nil {
				return err
			}
			var doc struct {
				Project struct{ Name string }
				Tool    struct{ Poetry struct{ Name string } }
			}
			// Without a name that can be read, packages are recognised by their files alone.
			_ = toml.NewDecoder(io.LimitReader(file, action.MaxFileSize)).Decode(&doc)
			file.Close()
			declared = pyspec.Normalize(cmp.Or(doc.Project.Name, doc.Tool.Poetry.Name))
		}
		c.projects[path.Dir(name)] = declared
	}
	return nil
}

// projectOf returns the nearest directory above a path that has a project, or else ".".
func (c *Checkout) projectOf(name string) string {
	dir := path.Dir(name)
	for ; dir != "."; dir = path.Dir(dir) {
		if _, ok := c.projects[dir]; ok {
			break
		}
	}
	return dir
}

// Name is the same for every clone of a repository, and outlasts edits. It is the name that the topmost
// pyproject.toml declares, or else that of the topmost package, or else that of the directory. Among equals the shortest wins.
func (c *Checkout) Name() string {
	names := maps.Clone(c.projects) // by directory
	maps.DeleteFunc(names, func(_, name string) bool { return name == "" })
	if len(names) == 0 {
		for _, name := range c.names {
			if dir, ok := strings.CutSuffix(name, "/__init__.py"); ok && isOwn(name) && !c.inPackage(dir) && !repofile.IsCommonDir(path.Base(dir)) {
				names[dir] = path.Base(dir)
			}
		}
	}
	if len(names) == 0 {
		return filepath.Base(c.dir)
	}
	topmost := slices.MinFunc(slices.Collect(maps.Keys(names)), func(a, b string) int {
		return cmp.Or(strings.Count(a, "/")-strings.Count(b, "/"), len(names[a])-len(names[b]), strings.Compare(names[a], names[b]))
	})
	return cmp.Or(names["."], names[topmost])
}

// candidates returns the directories and files that could be top-level modules, each before those inside it.
func (c *Checkout) candidates() (found []string) {
	seen := map[string]bool{}
	for _, name := range c.names {
		if !isPython(name) {
			continue
		}
		for end := 0; end < len(name); {
			end += len(repofile.Top(name[end:])) + 1
			candidate := name[:end-1]
			if !seen[candidate] && isOwn(candidate) && !c.inPackage(candidate) {
				found = append(found, candidate)
			}
			seen[candidate] = true
		}
	}
	return found
}
