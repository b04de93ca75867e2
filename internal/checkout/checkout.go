// Package checkout makes the sources of installed packages those of a git checkout.
//
// It builds nothing, and runs nothing but git. What a build would ship it learns
// from the release: the commit that the installed version was made from. A file
// of that commit that the image lacks is one that builds leave out, and a file of
// the image that the commit lacks is one that the build made.
package checkout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/repofile"
)

// A Checkout is the state of a working tree when it was opened. It is immutable.
type Checkout struct {
	dir    string // absolute, without links
	opened time.Time
	files  map[string]entry
	names  []string // of files, sorted
	// projects has the directories with a pyproject.toml or setup.py, and the name that each declares, if any.
	projects map[string]string
	// hashLike is any name of a blob in the repository.
	hashLike    string
	fingerprint string
}

// An entry is a file that git tracks or would add.
type entry struct {
	blob
	// source is the file to read: the entry's own path, or where its link leads.
	source    string
	untracked bool
	edited    bool // untracked, or not what git's index has
	// inSubmodule says that the release's commit knows nothing of the file.
	inSubmodule bool
	// sparse says that git has the file, and the disk does not.
	sparse bool
	// barred says that the entry is a link that leads to no file of the checkout.
	barred bool
}

// Open reads the state of a checkout, or of a directory in one.
func Open(ctx context.Context, dir string) (*Checkout, error) {
	abs, err := filepath.Abs(dir)
	if err == nil {
		abs, err = filepath.EvalSymlinks(abs)
	}
	if err != nil {
		return nil, err
	}
	c := &Checkout{dir: abs, opened: time.Now(), files: map[string]entry{}}
	if err := c.list(ctx, ""); err != nil {
		return nil, fmt.Errorf("%s cannot be read as a git checkout: %w", dir, err)
	}
	relevant := c.relevantTops()
	for name, e := range c.files {
		if e.edited && e.mode != modeSubmodule {
			if err := c.examine(name, e, relevant[repofile.Top(name)]); err != nil {
				return nil, err
			}
		}
	}
	c.followLinks()
	c.names = slices.Sorted(maps.Keys(c.files))
	if !slices.ContainsFunc(c.names, isPython) {
		return nil, fmt.Errorf("%s has no Python file that git does not ignore", dir)
	}
	var parts []any
	for _, name := range c.names {
		if e := c.files[name]; (relevant[repofile.Top(name)] || e.mode == modeSubmodule) && (!e.edited || !isSecretName(name)) {
			parts = append(parts, name+" "+e.mode+" "+e.id)
		}
	}
	c.fingerprint = action.Fingerprint(parts...)
	return c, c.readProjects()
}

func isPython(name string) bool { return repofile.HasExt(name, ".py") }

// list adds the files of the repository at prefix, and of those that its packages have inside them.
func (c *Checkout) list(ctx context.Context, prefix string) error {
	var staged, modified, untracked []string
	group, groupCtx := errgroup.WithContext(ctx)
	for into, args := range map[*[]string][]string{&staged: {"--stage", "-v"}, &modified: {"--modified"}, &untracked: {"--others", "--exclude-standard"}} {
		group.Go(func() (err error) {
			*into, err = git(groupCtx, c.onDisk(prefix), "", append([]string{"ls-files", "-z"}, args...)...)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var nested []string
	for _, line := range staged {
		header, name, _ := strings.Cut(line, "\t")
		fields := strings.Fields(header) // the tag, mode, id and stage
		if len(fields) != 4 {
			return fmt.Errorf("git ls-files printed %q", line)
		}
		// With any other tag, such as that of --assume-unchanged, git has not looked at the file.
		e := entry{blob: blob{fields[1], fields[2]}, source: prefix + name, edited: fields[0] != "H", sparse: strings.EqualFold(fields[0], "S"), inSubmodule: prefix != ""}
		if c.files[prefix+name], c.hashLike = e, e.id; e.mode == modeSubmodule {
			nested = append(nested, prefix+name)
		}
	}
	for _, name := range modified {
		e := c.files[prefix+name]
		if e.edited = true; e.mode == modeSubmodule {
			e.id = "edited"
		}
		c.files[prefix+name] = e
	}
	for _, name := range untracked {
		if repository, ok := strings.CutSuffix(name, "/"); ok {
			nested = append(nested, prefix+repository)
		} else if !strings.Contains("/"+name, "/site-packages/") && !strings.Contains("/"+name, "/__pycache__/") { // an environment, or bytecode
			c.files[prefix+name] = entry{source: prefix + name, untracked: true, edited: true}
		}
	}
	for _, dir := range nested {
		if _, err := os.Lstat(c.onDisk(dir + "/.git")); err == nil && c.inPackage(dir) {
			if err := c.list(ctx, dir+"/"); err != nil {
				return err
			}
			delete(c.files, dir)
		}
	}
	return nil
}

func (c *Checkout) onDisk(name string) string { return filepath.Join(c.dir, filepath.FromSlash(name)) }

func (c *Checkout) has(name string) bool {
	_, ok := c.files[name]
	return ok
}

// inPackage reports whether a directory above name, other than the checkout's own, has an __init__.py.
func (c *Checkout) inPackage(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if c.has(dir + "/__init__.py") {
			return true
		}
	}
	return false
}

// below returns the files in and below a directory, or the one file of that name.
func (c *Checkout) below(name string) []string {
	if c.has(name) {
		return []string{name}
	}
	from, _ := slices.BinarySearch(c.names, name+"/")
	to, _ := slices.BinarySearch(c.names, name+"0") // "0" follows "/"
	return c.names[from:to]
}

// relevantTops returns the top-level entries that have code. The others, such as
// tests, logs or a directory of model weights, are not read and not part of the fingerprint.
func (c *Checkout) relevantTops() map[string]bool {
	relevant := map[string]bool{}
	for name := range c.files {
		if top := repofile.Top(name); !relevant[top] && !repofile.IsCompanionDir(top) && (isPython(name) || repofile.IsCompiled(name) || repofile.IsNativeRecipe(name)) {
			relevant[top] = true
		}
	}
	return relevant
}

// examine updates the entry of a file that git does not vouch for.
func (c *Checkout) examine(name string, e entry, read bool) error {
	info, err := os.Lstat(c.onDisk(name))
	absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	switch {
	case absent && e.sparse:
		e.edited = false
		c.files[name] = e
		return nil
	case err != nil && !absent:
		return err
	case absent, !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeSymlink:
		delete(c.files, name)
		return nil
	}
	e.sparse, e.blob = false, blob{modeFile, "unread"}
	switch dir, err := filepath.EvalSymlinks(filepath.Dir(c.onDisk(name))); {
	case err != nil:
		return err
	case dir != filepath.Dir(c.onDisk(name)): // a link has taken the place of a tracked directory
		delete(c.files, name)
		return nil
	case info.Mode().Type() == fs.ModeSymlink:
		e.mode = modeLink
	case info.Mode()&0o100 != 0:
		e.mode = modeExecutable
	}
	if read && e.mode != modeLink && !isSecretName(name) {
		if e.id, err = c.idOnDisk(name); err != nil {
			return err
		}
	}
	c.files[name] = e
	return nil
}

// open opens a file, and follows no link out of the checkout.
func (c *Checkout) open(name string) (*os.File, error) {
	return os.OpenInRoot(c.dir, filepath.FromSlash(name))
}

func (c *Checkout) idOnDisk(name string) (string, error) {
	file, err := c.open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	return blobID(c.hashLike, info.Size(), file)
}

// followLinks replaces each link by the files that it leads to, as a build does.
// Those must be files of the checkout that git does not ignore.
func (c *Checkout) followLinks() {
	c.names = slices.Sorted(maps.Keys(c.files))
	followed := map[string]entry{}
	var links []string
	for _, name := range c.names {
		if c.files[name].mode != modeLink {
			continue
		}
		links = append(links, name)
		followed[name] = entry{blob: blob{modeLink, "barred"}, edited: c.files[name].edited, barred: true}
		resolved, err := filepath.EvalSymlinks(c.onDisk(name))
		target, inside := strings.CutPrefix(filepath.ToSlash(resolved), filepath.ToSlash(c.dir)+"/")
		if err != nil || !inside || strings.HasPrefix(name, target+"/") {
			continue
		}
		for _, file := range c.below(target) {
			if e := c.files[file]; e.mode != modeLink && e.mode != modeSubmodule {
				delete(followed, name)
				if e.id == "unread" && !isSecretName(file) {
					e.id, _ = c.idOnDisk(file) // a file that cannot be read fails when it is copied
				}
				followed[name+file[len(target):]] = e
			}
		}
	}
	for _, name := range links {
		delete(c.files, name)
	}
	maps.Copy(c.files, followed)
}
