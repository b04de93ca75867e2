package checkout

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/internal/repofile"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// remove adds an edit for each installed file that the checkout has deleted. Any other that it lacks, the build has made.
func (s *syncer) remove(ctx context.Context) error {
	var gone, unexplained []string
	for _, top := range s.tops {
		err := fs.WalkDir(s.tree, s.inSite(top), func(inSite string, e fs.DirEntry, err error) error {
			name := s.prefix + inSite
			switch {
			case err != nil:
				return err
			case e.Name() == "__pycache__" || e.Name() == python.NoteDir:
				return fs.SkipDir
			case e.IsDir(), s.isSupplied(inSite), s.Exclude.Match(name):
			case s.wasAddedBySync(name), s.release != nil && s.release.files[name].id != "" && !s.isOnDisk(name):
				gone = append(gone, name)
			case s.release == nil && !repofile.IsNative(name) && s.isOwnFile(inSite):
				unexplained = append(unexplained, name)
			}
			return nil
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	deleted, err := s.deletedOf(ctx, unexplained)
	for _, name := range slices.Concat(gone, deleted) {
		s.result.Edits = append(s.result.Edits, change.Remove(s.inSite(name)))
	}
	return err
}

// isSupplied reports whether the checkout has a path of site-packages, in this project or another.
func (s *syncer) isSupplied(inSite string) bool {
	return slices.ContainsFunc(s.prefixes, func(prefix string) bool { return s.has(prefix + inSite) })
}

// isOwnFile reports whether an installed file is this distribution's, where others may share its directory.
func (s *syncer) isOwnFile(inSite string) bool {
	rows, _ := s.survey.Shipped(s.in) // a RECORD that cannot be read lists nothing
	_, listed := rows[s.in.Locate(inSite)]
	return listed || s.has(s.prefix+repofile.Top(inSite)+"/__init__.py") || len(rows) == 0
}

// wasAddedBySync reports whether an earlier sync of this package made a file. That
// can be so in a directory, where the earlier sync could not be taken off.
func (s *syncer) wasAddedBySync(name string) bool {
	records := s.recordsOf(name)
	if len(records) == 0 || records[0].Options[optionRelease] == "" || records[0].Package != s.in.Name {
		return false
	}
	resolved, _ := rootpath.ResolveDir(s.survey.FS, s.in.Locate(s.inSite(name))) // recordsOf has resolved it
	i, found := slices.BinarySearchFunc(records[0].Files, resolved, func(f record.File, name string) int { return strings.Compare(f.Path, name) })
	return found && records[0].Files[i].Before == record.Absent
}

// deletedOf returns those of names that the checkout once had. It stands in for the release's list of files.
func (s *syncer) deletedOf(ctx context.Context, names []string) (deleted []string, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	ignored, err := git(ctx, s.dir, strings.Join(names, "\x00"), "check-ignore", "-z", "--stdin")
	if _, refused := errors.AsType[gitError](err); err != nil && !refused { // git refuses a path behind a link, which is then not ignored
		return nil, err
	}
	unexplained := map[string]bool{}
	for _, name := range names {
		unexplained[name] = true
	}
	for _, name := range ignored {
		delete(unexplained, name)
	}
	if _, err := git(ctx, s.dir, "", "rev-parse", "--quiet", "--verify", "HEAD"); len(unexplained) > 0 && !foundNothing(err) {
		head, err := treeOf(ctx, s.dir, "HEAD")
		if err != nil {
			return nil, err
		}
		past, err := git(ctx, s.dir, "", append([]string{"log", "-z", "--format=", "--name-only", "--no-renames", "--relative", "--diff-filter=D", "HEAD", "--"}, s.tops...)...)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.AppendSeq(past, maps.Keys(head)) {
			if unexplained[name] {
				delete(unexplained, name)
				deleted = append(deleted, name)
			}
		}
	}
	if left := slices.DeleteFunc(slices.Sorted(maps.Keys(unexplained)), func(name string) bool { return !isPython(name) }); len(left) > 0 {
		s.remark("the checkout has never had %s, so the installed file stays", some(left))
	}
	slices.Sort(deleted)
	return deleted, nil
}

// isOnDisk reports whether the checkout has a file that git does not list: one that its builds now make.
func (s *syncer) isOnDisk(name string) bool {
	info, err := os.Lstat(s.onDisk(name))
	return err == nil && !info.IsDir()
}
