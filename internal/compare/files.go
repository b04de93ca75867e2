package compare

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/layer"
)

// A File is a path that differs. Directories are listed only for their mode or owner, or if they are empty.
type File struct {
	// Path starts at the image's root, or at the directory that is compared.
	Path string `json:"path"`
	// Action is what turns A into B: "add", "modify" or "delete".
	Action string `json:"action"`
	// Kind is "bytecode", "record" for a package's or layerpatch's, or else "source".
	Kind string `json:"kind"`
	// Detail says how a modified path differs, if not in its content alone: "mode 0644 → 0755".
	Detail string `json:"detail,omitempty"`

	infos       [2]fs.FileInfo // nil where the path is absent
	sameContent bool
}

// in returns the file's path in one side's file system.
func (r *Result) in(side int, f File) string { return path.Join(r.sides[side].Top, f.Path[1:]) }

func (r *Result) compareFiles(ctx context.Context) error {
	if err := r.walk(ctx, "/", [2]bool{true, true}); err != nil {
		return err
	}
	// What is left are pairs of one size, which only their bytes tell apart.
	doubtful := func(f File) bool {
		return f.infos[0] != nil && f.infos[1] != nil && f.sameContent && f.infos[0].Mode().IsRegular()
	}
	if err := r.prefetch(doubtful); err != nil {
		return err
	}
	for i := range r.Files {
		f := &r.Files[i]
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !doubtful(*f):
		case !r.binary && !f.atHand():
			r.Uncompared = append(r.Uncompared, f.Path)
		default:
			a, err := r.measure(0, *f)
			if err != nil {
				return err
			}
			b, err := r.measure(1, *f)
			if err != nil {
				return err
			}
			f.sameContent = a.SHA256 == b.SHA256
		}
	}
	r.Files = slices.DeleteFunc(r.Files, func(f File) bool { return f.sameContent && f.Detail == "" })
	return nil
}

func (r *Result) measure(side int, f File) (change.Content, error) {
	return change.Measure(func() (io.ReadCloser, error) { return r.sides[side].FS.Open(r.in(side, f)) })
}

// atHand reports whether both contents can be read without another pass over a layer.
func (f File) atHand() bool {
	return !slices.ContainsFunc(f.infos[:], func(info fs.FileInfo) bool { return info != nil && !layer.AtHand(info) })
}

// prefetch has the chosen files read in one pass, if binary files are to be read at all.
func (r *Result) prefetch(chosen func(File) bool) error {
	for side := 0; side < 2 && r.binary; side++ {
		var names []string
		for _, f := range r.Files {
			if chosen(f) {
				names = append(names, r.in(side, f))
			}
		}
		if err := rootpath.Prefetch(r.sides[side].FS, names...); err != nil {
			return err
		}
	}
	return nil
}

// walk compares a directory that one side has, or both.
func (r *Result) walk(ctx context.Context, dir string, has [2]bool) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var lists [2][]fs.DirEntry
	for side := range lists {
		if has[side] {
			var err error
			if lists[side], err = r.sides[side].FS.ReadDir(r.in(side, File{Path: dir})); err != nil {
				return err
			}
		}
	}
	for len(lists[0])+len(lists[1]) > 0 {
		name := first(lists)
		var infos [2]fs.FileInfo
		for side, list := range lists {
			if len(list) > 0 && list[0].Name() == name {
				var err error
				if infos[side], err = list[0].Info(); err != nil {
					return err
				}
				lists[side] = list[1:]
			}
		}
		if infos[0] != nil && infos[1] != nil && layer.SameFile(infos[0], infos[1]) {
			continue
		}
		if err := r.visit(ctx, path.Join(dir, name), infos); err != nil {
			return err
		}
	}
	return nil
}

// first returns the first name in two sorted lists.
func first(lists [2][]fs.DirEntry) string {
	if len(lists[0]) == 0 || len(lists[1]) > 0 && lists[1][0].Name() < lists[0][0].Name() {
		return lists[1][0].Name()
	}
	return lists[0][0].Name()
}

func (r *Result) visit(ctx context.Context, name string, infos [2]fs.FileInfo) (err error) {
	f := File{Path: name, Action: "modify", Kind: kindOf(name), infos: infos}
	a, b := infos[0], infos[1]
	switch {
	case a == nil:
		f.Action = "add"
	case b == nil:
		f.Action = "delete"
	default:
		if err := r.describe(&f); err != nil {
			return err
		}
	}
	isDir := [2]bool{a != nil && a.IsDir(), b != nil && b.IsDir()}
	at := len(r.Files)
	if isDir == [2]bool{} || f.Action != "modify" || f.Detail != "" {
		r.Files = append(r.Files, f)
	}
	if isDir == [2]bool{} {
		return nil
	}
	err = r.walk(ctx, name, isDir)
	if f.Action != "modify" && len(r.Files) > at+1 {
		r.Files = slices.Delete(r.Files, at, at+1) // its files say it
	}
	return err
}

// describe compares all but the bytes of a path that both sides have.
func (r *Result) describe(f *File) error {
	a, b := f.infos[0], f.infos[1]
	var details []string
	differ := func(what, x, y string) {
		if x != y {
			details = append(details, fmt.Sprintf("%s %s → %s", what, x, y))
		}
	}
	switch kind := a.Mode().Type(); {
	case kind != b.Mode().Type():
		differ("type", typeOf(a), typeOf(b))
	case kind == fs.ModeSymlink:
		x, err := r.sides[0].FS.ReadLink(r.in(0, *f))
		if err != nil {
			return err
		}
		y, err := r.sides[1].FS.ReadLink(r.in(1, *f))
		if err != nil {
			return err
		}
		differ("link", x, y)
		f.sameContent = true
	default:
		differ("mode", modeOf(a), modeOf(b))
		f.sameContent = !kind.IsRegular() || a.Size() == b.Size()
	}
	// Only images are compared by owner: whoever unpacks one owns the files.
	if x, ok := a.Sys().(*tar.Header); ok {
		if y, ok := b.Sys().(*tar.Header); ok {
			differ("owner", fmt.Sprint(x.Uid, ":", x.Gid), fmt.Sprint(y.Uid, ":", y.Gid))
		}
	}
	f.Detail = strings.Join(details, ", ")
	return nil
}

func modeOf(info fs.FileInfo) string {
	header, err := tar.FileInfoHeader(info, "")
	if err != nil { // a socket
		return fmt.Sprintf("%04o", info.Mode().Perm())
	}
	return fmt.Sprintf("%04o", header.Mode&0o7777)
}

func typeOf(info fs.FileInfo) string {
	switch info.Mode().Type() {
	case 0:
		return "file"
	case fs.ModeDir:
		return "directory"
	case fs.ModeSymlink:
		return "link"
	default:
		return "special file"
	}
}

func kindOf(name string) string {
	switch {
	case strings.Contains(name+"/", "/__pycache__/"):
		return "bytecode"
	case strings.Contains(name+"/", "/"+python.NoteDir+"/"), python.IsPackageRecord(name):
		return "record"
	}
	return "source"
}
