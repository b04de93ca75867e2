//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

// A rootfs is a directory, with a listing made before anything ran in it.
type rootfs struct {
	dir   string
	files map[string]file // by path, with no leading slash
}

// A file is all that a container can see of one path.
type file struct {
	attributes
	modified time.Time
	size     int64
	content  string // SHA-256 in hex, or a symlink's target
}

// attributes are what an edit must keep.
type attributes struct {
	mode     fs.FileMode
	uid, gid uint32
	xattrs   string
}

// unpack pulls an image with skopeo and unpacks it with umoci.
func (l *lab) unpack(t *testing.T, ref string) rootfs {
	t.Helper()
	dir := scratch(t)
	layout, root := filepath.Join(dir, "layout"), filepath.Join(dir, "root")
	l.tool(t, "skopeo", "copy", "--quiet", "--src-tls-verify=false", "docker://"+ref, "oci:"+layout+":pulled").ok(t)
	l.tool(t, "umoci", "raw", "unpack", "--image", layout+":pulled", root).ok(t)
	must(t, os.RemoveAll(layout))
	return list(t, root)
}

// python runs the image's own interpreter in a chroot.
func (l *lab) python(t *testing.T, root rootfs, args ...string) result {
	t.Helper()
	return l.tool(t, "chroot", append([]string{root.dir, fixture.Python, "-B"}, args...)...)
}

func (r rootfs) read(t *testing.T, name string) string {
	t.Helper()
	return readFile(t, filepath.Join(r.dir, name))
}

// diff maps each path that differs to "added", "deleted" or "modified".
func diff(before, after rootfs) map[string]string {
	changes := map[string]string{}
	for name, old := range before.files {
		if now, ok := after.files[name]; !ok {
			changes[name] = "deleted"
		} else if now != old {
			changes[name] = "modified"
		}
	}
	for name := range after.files {
		if _, ok := before.files[name]; !ok {
			changes[name] = "added"
		}
	}
	return changes
}

func list(t *testing.T, dir string) rootfs {
	t.Helper()
	root := rootfs{dir: dir, files: map[string]file{}}
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && path != dir {
			root.files[strings.TrimPrefix(path, dir+"/")], err = describe(path)
		}
		return err
	}))
	return root
}

func describe(path string) (file, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return file{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	f := file{attributes: attributes{mode: info.Mode(), uid: stat.Uid, gid: stat.Gid}, modified: info.ModTime()}
	if info.Mode().Type() == fs.ModeSymlink {
		f.content, err = os.Readlink(path)
		return f, err
	}
	if info.Mode().IsRegular() {
		f.size = info.Size()
		if f.content, err = hashFile(path); err != nil {
			return file{}, err
		}
	}
	f.xattrs, err = xattrs(path)
	return f, err
}

func hashFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	h := sha256.New()
	_, err = io.Copy(h, f)
	return fmt.Sprintf("%x", h.Sum(nil)), err
}

func xattrs(path string) (string, error) {
	buf := make([]byte, 1024)
	n, err := syscall.Listxattr(path, buf)
	if err != nil || n == 0 {
		return "", err
	}
	values := map[string]string{}
	for name := range strings.SplitSeq(string(buf[:n-1]), "\x00") {
		size, err := syscall.Getxattr(path, name, buf)
		if err != nil {
			return "", err
		}
		values[name] = string(buf[:size])
	}
	return fmt.Sprint(values), nil // fmt sorts the names
}
