// Package rootpath follows symbolic links the way a process does inside a
// container: "/" is the container's root, and ".." never leaves it. It knows
// nothing of where the files are kept.
package rootpath

import (
	"errors"
	"io/fs"
	"path"
	"strings"
)

// MaxLinks is how many links one path may pass through, as in Linux.
const MaxLinks = 40

// ErrLoop means that a path passes through more than MaxLinks links.
var ErrLoop = errors.New("more than 40 levels of symbolic links")

// An FS is a root directory, of an image or on disk.
type FS interface {
	fs.ReadDirFS
	fs.ReadLinkFS
	// Resolve returns the path without links that leads where name does.
	// The file need not exist.
	Resolve(name string) (string, error)
}

// Prefetch tells fsys that the named files are about to be read. An image's file
// system can then get them all in one pass over each layer. Others need no notice.
func Prefetch(fsys fs.FS, names ...string) error {
	if p, ok := fsys.(interface{ Prefetch(...string) error }); ok {
		return p.Prefetch(names...)
	}
	return nil
}

// Clean turns any spelling of a path from the root into the one that io/fs uses.
func Clean(name string) string {
	// Most names are clean but for their ends, and a layer may have a million.
	if inner := strings.TrimSuffix(strings.TrimPrefix(name, "./"), "/"); isPlain(inner) {
		return inner
	}
	if !strings.HasPrefix(name, "/") {
		name = "/" + name
	}
	if name = path.Clean(name)[1:]; name == "" {
		return "."
	}
	return name
}

// Valid is fs.ValidPath without its demand for UTF-8, which Linux does not make.
func Valid(name string) bool {
	return isPlain(name) || fs.ValidPath(strings.ToValidUTF8(name, "_"))
}

// isPlain is a quick test that most valid names pass: no element is empty or starts with a dot.
func isPlain(name string) bool {
	return name != "" && name[0] != '.' && name[0] != '/' && name[len(name)-1] != '/' &&
		!strings.Contains(name, "//") && !strings.Contains(name, "/.")
}

// Join returns where target points when it is written in the directory dir.
func Join(dir, target string) string {
	if path.IsAbs(target) {
		return Clean(target)
	}
	return Clean(dir + "/" + target)
}

// ResolveDir follows the links in all of name but its last element.
func ResolveDir(fsys FS, name string) (string, error) {
	dir, err := fsys.Resolve(path.Dir(name))
	return path.Join(dir, path.Base(name)), err
}

// A Step looks a name up in a directory. For a symbolic link it returns the
// target. For a name that does not exist it returns some N that has no children.
type Step[N any] func(dir N, name string) (child N, target string, err error)

// Walk follows name from root, and returns its path without links and what is there.
func Walk[N any](root N, name string, step Step[N]) (string, N, error) {
	elems, nodes := make([]string, 0, 16), append(make([]N, 0, 16), root)
	for links := 0; name != ""; {
		var elem string
		elem, name, _ = strings.Cut(name, "/")
		switch elem {
		case "", ".":
			continue
		case "..":
			depth := max(len(elems)-1, 0)
			elems, nodes = elems[:depth], nodes[:depth+1]
			continue
		}
		child, target, err := step(nodes[len(elems)], elem)
		if err != nil {
			return "", child, err
		}
		if target == "" {
			elems, nodes = append(elems, elem), append(nodes, child)
			continue
		}
		if links++; links > MaxLinks {
			return "", child, ErrLoop
		}
		if path.IsAbs(target) {
			elems, nodes = elems[:0], nodes[:1]
		}
		name = target + "/" + name
	}
	if len(elems) == 0 {
		return ".", root, nil
	}
	return strings.Join(elems, "/"), nodes[len(elems)], nil
}

// Below spells name from dir, and reports whether it is in dir. If not, it returns name.
func Below(dir, name string) (string, bool) {
	if dir == "." {
		return name, true
	}
	if len(name) > len(dir) && name[len(dir)] == '/' && name[:len(dir)] == dir {
		return name[len(dir)+1:], true
	}
	return name, false
}

// Absolute spells a path of io/fs as a user would: "/etc/motd", and "/" for ".".
func Absolute(name string) string { return path.Clean("/" + name) }
