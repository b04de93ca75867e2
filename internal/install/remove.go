package install

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/overlay"
	"github.com/layerpatch/layerpatch/internal/pyenv"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/wheel"
)

// An editor works out the steps' edits, each on the files as the steps before have left them.
type editor struct {
	fsys *overlay.FS
	// leaving is the metadata that any step removes. Its claims on files do not count.
	leaving map[string]bool
	written map[string]writing
}

func (r *run) edit(ctx context.Context) error {
	e := editor{overlay.New(r.image.FS), map[string]bool{}, map[string]writing{}}
	steps := slices.DeleteFunc(slices.Clone(r.steps), func(s *step) bool { return !s.changes() })
	// The wheels are verified while the old files are listed. Writing one reports its faults.
	ctx, cancel := context.WithCancel(ctx)
	var verifying sync.WaitGroup
	defer verifying.Wait()
	defer cancel()
	verifying.Go(func() {
		for _, s := range steps {
			if s.wheel != nil {
				_, _ = s.wheel.Files(ctx)
			}
		}
	})
	footprints := map[*step]pyenv.Footprint{}
	for _, s := range steps {
		var err error
		if footprints[s], err = s.site.Footprint(s.name); errors.Is(err, pyenv.ErrUnlisted) {
			s.conflict("%v; remove them with a delete rule before this one, or name other environments with --python", err)
		} else if err != nil {
			return err
		}
		for _, tree := range footprints[s].Trees {
			e.leaving[tree] = true
		}
	}
	for _, s := range steps {
		err := e.remove(s, footprints[s])
		if err == nil && s.wheel != nil {
			err = e.write(ctx, s)
		}
		if err = s.settle(err); err != nil {
			return err
		}
	}
	for _, s := range steps {
		e.checkHidden(s)
	}
	return nil
}

func (e *editor) apply(s *step, c change.Change) (err error) {
	if c.Path, err = e.fsys.Apply(c); errors.Is(err, overlay.ErrIsDir) || errors.Is(err, overlay.ErrNotDir) {
		return action.ConflictError(err.Error())
	}
	s.edits = append(s.edits, c)
	return err
}

// checkInside refuses a file that a link takes out of its directory of the scheme, as to a checkout.
func (e *editor) checkInside(s *step, name string) error {
	resolved, err := rootpath.ResolveDir(e.fsys, name)
	if err != nil || resolved == name {
		return nil //nolint:nilerr // what does not resolve is absent, and writing it fails
	}
	for _, dir := range s.site.Scheme {
		_, named := rootpath.Below(dir, name)
		if _, stays := rootpath.Below(dir, resolved); named && !stays {
			return action.Conflictf("a link leads /%s out of the environment, to /%s; remove the link with a delete rule before this one", name, resolved)
		}
	}
	return nil
}

// owners returns the staying packages that list any of the files.
func (e *editor) owners(s *step, files []string) (map[string]pyenv.Owner, error) {
	all := map[string]pyenv.Owner{}
	for _, site := range s.env.Path {
		if site.Scheme != nil && site.Scheme[wheel.Data] == s.site.Scheme[wheel.Data] && len(files) > 0 {
			owners, err := site.Owners(files, e.leaving)
			if err != nil {
				return nil, err
			}
			maps.Copy(all, owners)
		}
	}
	return all, nil
}

// remove takes out the old files, but for those that another package lists too.
// A directory that would be left empty, or with only bytecode, goes in one edit.
func (e *editor) remove(s *step, old pyenv.Footprint) error {
	shared, err := e.owners(s, old.Files)
	if err != nil {
		return err
	}
	going := map[string]bool{}
	dirs := map[string]bool{}
	for i, name := range slices.Concat(old.Trees, old.Files) {
		_, isShared := shared[name]
		if err := e.checkInside(s, name); err != nil {
			return err
		}
		name, err := rootpath.ResolveDir(e.fsys, name)
		info, absent := e.fsys.Lstat(name)
		if _, isNew := e.written[name]; err != nil || absent != nil || isShared || isNew || info.IsDir() && i >= len(old.Trees) {
			continue
		}
		going[name] = true
		for dir := path.Dir(name); !dirs[dir] && !isFixture(s, dir); dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(dirs))) { // each before its parent
		entries, err := e.fsys.ReadDir(dir)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
			return entry.Name() != "__pycache__" && !going[path.Join(dir, entry.Name())]
		}) {
			going[dir] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(going)) {
		if _, err := e.fsys.Lstat(name); err != nil { // it has gone with a directory above
			continue
		}
		if err := e.apply(s, change.Remove(name)); err != nil {
			return err
		}
	}
	return nil
}

// isFixture reports whether a directory stays when it is empty: one of the scheme, or one above.
func isFixture(s *step, dir string) bool {
	for _, fixed := range s.site.Scheme {
		if strings.HasPrefix(fixed+"/", dir+"/") {
			return true
		}
	}
	return dir == "." || path.Base(dir) == "conda-meta"
}
