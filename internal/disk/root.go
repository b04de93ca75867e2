package disk

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// isRoot reports whether a directory is the root of a file system, so that the
// absolute paths in it start there. The first evidence that is found decides.
func isRoot(dir string) bool {
	asRoot := &Dir{Top: ".", root: dir}
	switch {
	case asRoot.hasAny("pyvenv.cfg", "conda-meta"):
		return false
	case asRoot.hasAny("etc/os-release", "usr/lib/os-release", "etc/passwd"):
		return true
	}

	var root, decided, linksToHost bool
	venv := "\x00" // the last one entered, with a slash
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case err != nil: // what cannot be read is no evidence
		case e.IsDir() && asRoot.hasAny(name+"/pyvenv.cfg"):
			// A venv's activation script has the path at which the venv was made.
			venv = name + "/"
			script, _ := fs.ReadFile(asRoot, name+"/bin/activate")
			madeHere := bytes.Contains(script, []byte(asRoot.host(name)))
			root = !madeHere && slices.ContainsFunc([]string{`="`, `='`, `=`}, func(sign string) bool {
				return bytes.Contains(script, []byte("VIRTUAL_ENV"+sign+"/"+name))
			})
			decided = madeHere || root
		case e.Type() == fs.ModeSymlink:
			target, _ := asRoot.ReadLink(name)
			if !path.IsAbs(target) || target == "/" || strings.HasPrefix(target, filepath.ToSlash(dir)+"/") {
				break // such a link means the same either way
			}
			root = asRoot.hasAny(rootpath.Clean(target))
			decided = root
			if _, err := os.Stat(target); err == nil && strings.HasPrefix(name, venv) {
				linksToHost = true
			}
		}
		if decided {
			return fs.SkipAll
		}
		return nil
	})
	if decided || linksToHost {
		return root
	}
	// Nothing in the tree names an absolute path, as in the output of "make install DESTDIR=…".
	return asRoot.hasAny("usr", "opt")
}

func (d *Dir) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := d.Lstat(name)
		return err == nil
	})
}
