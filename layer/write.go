package layer

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// A Change writes one file, or deletes a file or a tree. Other names of the file, by hard or
// symbolic link, keep the old content: a link at Path is replaced, not followed.
type Change struct {
	Path    string
	Content []byte
	// Mode is the permissions to set. Zero keeps the file's own, or gives a new file 0644.
	Mode   fs.FileMode
	Delete bool
}

// Layer returns the uncompressed tar that makes the changes when it is put on
// top of the image. Its bytes depend on the image and the changes alone.
//
// A file keeps its owner, mode and extended attributes, and becomes one second
// newer, so that whatever was derived from it is seen to be out of date. A new
// file or directory has the owner and the time of the directory that it is in.
func (f *FS) Layer(changes []Change) ([]byte, error) {
	w := layerWriter{fs: f, headers: map[string]*tar.Header{}, contents: map[string][]byte{}}
	size := 0
	for _, change := range changes {
		if err := w.add(change); err != nil {
			return nil, fmt.Errorf("write /%s: %w", change.Path, err)
		}
		size += len(change.Content)
	}
	buf := bytes.NewBuffer(make([]byte, 0, size+2048*(len(w.headers)+1)))
	tw := tar.NewWriter(buf)
	for _, name := range slices.Sorted(maps.Keys(w.headers)) { // a directory sorts before all that is in it
		if err := tw.WriteHeader(w.headers[name]); err != nil {
			return nil, fmt.Errorf("write /%s: %w", name, err)
		}
		if _, err := tw.Write(w.contents[name]); err != nil {
			return nil, err
		}
	}
	err := tw.Close()
	return buf.Bytes(), err
}

type layerWriter struct {
	fs       *FS
	headers  map[string]*tar.Header
	contents map[string][]byte
}

func (w *layerWriter) add(change Change) error {
	// Under overlayfs a directory in this layer would hide a link of that name,
	// so only paths without links are written.
	name, err := rootpath.ResolveDir(w.fs, rootpath.Clean(change.Path))
	if err != nil {
		return err
	}
	if strings.Contains("/"+name, "/"+whiteoutPrefix) {
		return fmt.Errorf("a layer cannot hold a name that starts with %q", whiteoutPrefix)
	}
	parent, err := w.dir(path.Dir(name))
	if err != nil {
		return err
	}

	header := newHeader(tar.TypeReg, name, 0o644, parent)
	if change.Delete {
		name = path.Join(path.Dir(name), whiteoutPrefix+path.Base(name))
		header = newHeader(tar.TypeReg, name, 0, &tar.Header{ModTime: time.Unix(0, 0)})
	} else {
		if old, err := lookup(w.fs.root, name, true); err == nil {
			if old.kind != tar.TypeReg {
				return errNotRegular
			}
			header = old.header(name)
			header.ModTime = header.ModTime.Add(time.Second)
		}
		if change.Mode != 0 {
			header.Mode = header.Mode&^0o777 | int64(change.Mode.Perm())
		}
		header.Size, w.contents[name] = int64(len(change.Content)), change.Content
	}
	if w.headers[name] != nil {
		return errors.New("it is changed twice")
	}
	w.headers[name] = header
	return nil
}

// dir adds a directory and its ancestors as they are in the image. Left out,
// a runtime would give them default owners and modes.
func (w *layerWriter) dir(name string) (*tar.Header, error) {
	if name == "." {
		return w.fs.root.header(name), nil // runtimes leave the root as it is
	}
	if header := w.headers[name]; header != nil {
		if header.Typeflag != tar.TypeDir {
			return nil, fmt.Errorf("/%s: %w", name, errNotDir)
		}
		return header, nil
	}
	parent, err := w.dir(path.Dir(name))
	if err != nil {
		return nil, err
	}
	header := newHeader(tar.TypeDir, name+"/", 0o755, parent)
	if old, err := lookup(w.fs.root, name, false); err == nil {
		if old.kind != tar.TypeDir {
			return nil, fmt.Errorf("/%s: %w", name, errNotDir)
		}
		header = old.header(name + "/")
	}
	w.headers[name] = header
	return header, nil
}

func newHeader(kind byte, name string, mode int64, like *tar.Header) *tar.Header {
	return &tar.Header{
		Typeflag: kind, Name: name, Mode: mode, ModTime: like.ModTime, Format: tar.FormatPAX,
		Uid: like.Uid, Gid: like.Gid, Uname: like.Uname, Gname: like.Gname,
	}
}
