package checkout

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/internal/repofile"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// optionRelease marks the record of a sync. Its value is the release's name, or "unknown".
const optionRelease = "release"

// A syncer compares one installation with the checkout. Its paths are the checkout's.
type syncer struct {
	part
	survey  *python.Survey
	tree    fs.FS
	release *release // nil if the checkout does not have it
	tops    []string // the modules to sync, with the prefix
	result  action.Result
}

// Apply returns the edits that make the installation's sources the checkout's.
func (p part) Apply(ctx context.Context, target action.Target) (_ action.Result, err error) {
	s := &syncer{part: p, survey: target.Survey, tree: target.Tree, result: action.Result{Ongoing: true}}
	if s.release, err = s.findRelease(ctx); err != nil {
		return action.Result{}, err
	}
	s.tops = s.modules()
	for _, step := range []func(context.Context) error{s.compareBinaries, s.remove, s.write} {
		if err := step(ctx); err != nil {
			return action.Failed(err)
		}
	}
	s.result.Outcome, s.result.Options = action.Already, map[string]string{optionRelease: "unknown"}
	if len(s.result.Edits) > 0 {
		s.result.Outcome = action.Applied
	}
	if s.release != nil {
		s.result.Options[optionRelease] = s.release.name
	}
	if s.result.Detail != "" {
		zerolog.Ctx(ctx).Warn().Str("package", s.in.Name).Msg(s.result.Detail)
	}
	return s.result, nil
}

// remark adds to what the user should know of a sync that goes ahead.
func (s *syncer) remark(format string, args ...any) {
	s.result.Detail = strings.TrimPrefix(s.result.Detail+"; "+fmt.Sprintf(format, args...), "; ")
}

// inSite returns the path in site-packages of one in the checkout.
func (s *syncer) inSite(name string) string { return name[len(s.prefix):] }

func (s *syncer) isInstalled(name string) bool {
	_, err := fs.Stat(s.tree, s.inSite(name))
	return err == nil
}

func (s *syncer) installedID(name string) (string, error) {
	file, err := s.tree.Open(s.inSite(name))
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.IsDir() {
		return "", err
	}
	return blobID(s.hashLike, info.Size(), file)
}

// recordsOf returns the records of the rules that have changed an installed file, the oldest first.
func (s *syncer) recordsOf(name string) []*record.Record {
	if len(s.ledger.Records) == 0 {
		return nil
	}
	resolved, _ := rootpath.ResolveDir(s.survey.FS, s.in.Locate(s.inSite(name))) // no rule has changed a path that does not resolve
	return s.ledger.Touching(resolved)
}

// write adds an edit for each file that differs and that a build would ship.
func (s *syncer) write(ctx context.Context) error {
	var present, absent, resolved []string
	for _, top := range s.tops {
		for _, name := range s.below(top) {
			switch {
			case s.Exclude.Match(name) || s.files[name].mode == modeSubmodule:
			case s.files[name].untracked && (repofile.IsNative(name) || repofile.HasExt(name, ".pyc", ".o", ".dylib", ".pyd")):
				s.result.Skipped = append(s.result.Skipped, name) // built for this machine, not for the image
			case s.isInstalled(name):
				present, resolved = append(present, name), append(resolved, s.in.Locate(s.inSite(name)))
			default:
				absent = append(absent, name)
			}
		}
	}
	if err := rootpath.Prefetch(s.survey.FS, resolved...); err != nil {
		return err
	}
	ids, err := s.installedIDs(ctx, present)
	if err != nil {
		return err
	}
	for i, name := range present {
		if err := s.update(name, ids[i]); err != nil {
			return err
		}
	}
	shipping := s.shipping()
	for _, name := range absent {
		if shipping.includes(name) {
			err = s.copy(name, "")
		} else if s.differsFromRelease(name) {
			s.result.Skipped = append(s.result.Skipped, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// installedIDs hashes installed files on every core.
func (s *syncer) installedIDs(ctx context.Context, names []string) ([]string, error) {
	ids, workers := make([]string, len(names)), runtime.GOMAXPROCS(0)
	group, ctx := errgroup.WithContext(ctx)
	for first := range workers {
		group.Go(func() (err error) {
			for i := first; i < len(names) && err == nil; i += workers {
				if err = context.Cause(ctx); err == nil {
					ids[i], err = s.installedID(names[i])
				}
			}
			return err
		})
	}
	return ids, group.Wait()
}

func (s *syncer) differsFromRelease(name string) bool {
	if s.release == nil {
		return s.files[name].edited
	}
	return s.release.files[name] != s.files[name].blob
}

// update deals with a file that is installed with the blob name id.
func (s *syncer) update(name, id string) error {
	if id == s.files[name].id && s.newMode(name) == 0 {
		if isPython(name) {
			s.result.Files = append(s.result.Files, s.inSite(name))
		}
		return nil
	}
	if stamped, err := s.isStamped(name); err != nil || stamped {
		return err
	}
	return s.copy(name, id)
}

var (
	versionFile = regexp.MustCompile(`(?i)^_*(version|about|build_info)_*(\.\w+)?$`)
	generated   = regexp.MustCompile(`(?i)\bgenerated\b`)
)

// isStamped reports whether the build wrote the installed version into a file that the checkout has
// too: one that it tracks, as versioneer needs, or one that a local build has left.
func (s *syncer) isStamped(name string) (bool, error) {
	if !versionFile.MatchString(path.Base(name)) || len(s.recordsOf(name)) > 0 {
		return false, nil
	}
	if s.release != nil {
		id, err := s.installedID(name)
		released, ok := s.release.files[name]
		return ok && id != released.id && s.files[name].id == released.id || !ok && s.files[name].untracked, err
	}
	file, err := action.ReadFile(s.tree, s.inSite(name))
	first, _, _ := strings.Cut(strings.TrimSpace(file.Text()), "\n")
	return strings.HasPrefix(first, "#") && generated.MatchString(first), err
}

// newMode returns the permissions that an installed file must get, or 0. Installers
// set modes as they like, so only a change since the release counts.
func (s *syncer) newMode(name string) fs.FileMode {
	mode := s.files[name].mode
	if s.release == nil || s.release.files[name].mode == mode && len(s.recordsOf(name)) == 0 {
		return 0
	}
	info, err := fs.Stat(s.tree, s.inSite(name))
	switch {
	case err != nil || (info.Mode()&0o100 != 0) == (mode == modeExecutable):
		return 0
	case mode == modeExecutable:
		return info.Mode().Perm() | info.Mode()&0o444>>2
	}
	return info.Mode().Perm() &^ 0o111
}

// copy adds the edit that puts a file into the image, unless it must not go there.
// The installed file, if there is one, has the blob name installedID.
func (s *syncer) copy(name, installedID string) error {
	e := s.files[name]
	// A package may ship a key for its tests. Only one that is committed, and installed already, is taken for such.
	trusted := !e.edited && installedID != ""
	switch {
	case e.sparse:
		return action.Conflictf("%s is outside the sparse checkout, and the image does not have it as git does; add it with git sparse-checkout, or leave it out with --exclude", name)
	case e.barred:
		return s.withhold(name, "is a link to no file of the checkout")
	case !trusted && (isSecretName(name) || isSecretName(e.source) || e.untracked && repofile.IsHidden(e.source)):
		return s.withhold(name, "may hold a secret")
	}
	content, start, err := s.measure(e)
	switch {
	case err != nil:
		return err
	case !trusted && isSecretText(start):
		return s.withhold(name, "holds a private key")
	case bytes.HasPrefix(start, []byte("version https://git-lfs.github.com/spec/")):
		return action.Conflictf("%s is a pointer of Git LFS; run git lfs pull, or leave it out with --exclude", name)
	}
	edit := change.Change{Path: s.inSite(name), Content: content}
	if installedID == "" && e.mode == modeExecutable {
		edit.Mode = 0o755
	} else if installedID != "" {
		// A filter of git, such as that of LFS or for line ends, makes a file differ from its blob.
		if id, err := s.idOnDisk(e.source); err != nil || id == installedID && s.newMode(name) == 0 {
			return err
		}
		edit.Mode = s.newMode(name)
	}
	s.result.Edits = append(s.result.Edits, edit)
	return nil
}

// withhold keeps a file out of the image. If it is code, the package would not be the checkout's.
func (s *syncer) withhold(name, why string) error {
	if isPython(name) && !repofile.IsHidden(name) && s.isInstalled(name) {
		return action.Conflictf("%s %s, so it cannot replace the installed file; mend it, or leave it out with --exclude", name, why)
	}
	s.result.Skipped = append(s.result.Skipped, name)
	s.remark("%s %s, and stays out", name, why)
	return nil
}

// measure returns a file's content, and the start of it.
func (s *syncer) measure(e entry) (content change.Content, start []byte, err error) {
	file, err := s.open(e.source)
	if err != nil {
		return content, nil, err
	}
	defer file.Close()
	if start, err = io.ReadAll(io.LimitReader(file, action.MaxFileSize)); err != nil {
		return content, nil, err
	}
	if content, err = change.Measure(func() (io.ReadCloser, error) { return s.open(e.source) }); err != nil {
		return content, nil, err
	}
	// The fingerprint is of the checkout as it was opened, and the record must not claim it for other content.
	info, err := file.Stat()
	if err == nil && info.ModTime().After(s.opened) && info.ModTime().Before(time.Now()) {
		err = fmt.Errorf("%s was saved during the run; run again", s.onDisk(e.source))
	}
	return content, start, err
}

// some names the first few of a list.
func some(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
