// Package install is the action that installs, upgrades and removes Python
// packages. It runs nothing of an image or a wheel, and leaves what pip would.
//
// For one image it goes through these steps, a file for each:
//
//	want.go     what is asked of each environment (fixes.go, for a scanner's report)
//	choose.go   the wheel for each package that does not meet it yet
//	resolve.go  uv's choice for ranges and missing dependencies
//	check.go    the requirements that would stop holding
//	patches.go  the patches that would be lost
//	remove.go   the old files
//	write.go    the new files
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/findings"
	"github.com/layerpatch/layerpatch/internal/pyenv"
	"github.com/layerpatch/layerpatch/internal/pyindex"
	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/reqfile"
)

// A Request is one transaction: requirements must hold after all of it, not after each part.
type Request struct {
	reqfile.List
	Findings  []findings.Finding
	Uninstall []string // normalised
	// Pythons limits the request to these environments; see [pyenv.Image.Environments].
	Pythons []string
	// NoDeps adds no dependency, and accepts requirements that do not hold.
	NoDeps bool

	Index *pyindex.Client
	// Lock, if set, is told of every wheel that is chosen.
	Lock *Lock
}

// An Action carries out a request. It is safe for concurrent use.
type Action struct {
	req         Request
	fingerprint string
}

// New checks a request, and opens the wheels that it names on this machine.
func New(ctx context.Context, req Request) (*Action, error) {
	if s := req.Sources; s.IndexURL != "" || s.NoIndex || len(s.ExtraIndexURLs)+len(s.FindLinks)+len(s.TrustedHosts) > 0 {
		req.Index = req.Index.With(s)
	}
	// Neither paths nor indexes count, so that the same request is the same rule on any machine.
	var parts []string
	builds := map[string]string{} // the hash of each wheel that is given
	for _, e := range req.Entries {
		if slices.Contains(req.Uninstall, e.Name) {
			return nil, fmt.Errorf("%s is to be both installed and uninstalled", e.Name)
		}
		parts = append(parts, fmt.Sprint("install ", e.Requirement, e.Marker, e.Hashes, e.Implied))
		for _, link := range e.Wheels {
			hash := link.Hash
			if link.Path != "" && hash == (pyindex.Hash{}) {
				file, err := req.Index.Open(ctx, link)
				if err != nil {
					return nil, err
				}
				hash = file.SHA256
			}
			if key := fmt.Sprint(link.File, e.Marker, hash.Algorithm); e.Direct {
				if builds[key] = cmp.Or(builds[key], hash.Hex); builds[key] != hash.Hex {
					return nil, fmt.Errorf("two different wheels are named %s; give one of them", link.File)
				}
			}
			parts = append(parts, fmt.Sprint("wheel ", link.File, " ", hash))
		}
	}
	for _, c := range req.Constraints {
		parts = append(parts, fmt.Sprint("constraint ", c, c.Marker))
	}
	for _, f := range req.Findings {
		parts = append(parts, fmt.Sprint("finding ", f))
	}
	slices.Sort(parts)
	return &Action{req, action.Fingerprint("packages", slices.Compact(parts), slices.Sorted(slices.Values(req.Uninstall)),
		req.Locks, req.Pythons, req.NoDeps, req.Pre, req.Complete)}, nil
}

// Fingerprint implements [action.Action].
func (a *Action) Fingerprint() string { return a.fingerprint }

// Apply answers with a placement for each package in each site.
func (a *Action) Apply(ctx context.Context, target action.Target) (action.Result, error) {
	if target.Survey == nil {
		return action.Result{}, errors.New("packages can only be installed through package patch, which surveys the image")
	}
	image := imageOf(target.Survey)
	envs, err := image.Environments(a.req.Pythons)
	if errors.Is(err, pyenv.ErrNoPython) {
		return action.Unchanged(action.Conflict, "%v; --python takes the path of a Python, or of its prefix", err)
	} else if err != nil {
		return action.Result{}, err
	}
	r := &run{Request: a.req, image: image, survey: target.Survey, envs: envs, warned: map[string]bool{}, fixed: map[int]bool{}, unfixed: map[int]string{}}
	if err := r.plan(ctx); err != nil {
		return action.Failed(err)
	}
	return r.result(ctx), nil
}

func imageOf(survey *python.Survey) *pyenv.Image {
	c := survey.Config
	image := &pyenv.Image{
		FS: survey.FS, Top: survey.Top, Sites: map[string][]string{},
		Env: c.Env, User: c.User, WorkingDir: c.WorkingDir, Arch: c.Architecture, Variant: c.Variant,
	}
	for _, dir := range survey.Sites() {
		image.Sites[dir] = survey.AddedBy(dir)
	}
	return image
}

// nameAndVersion spells an installed distribution for a message.
func nameAndVersion(d *pyenv.Dist) string {
	return d.Name + " " + cmp.Or(d.Version.String(), "of an unknown version")
}

// spell returns a requirement on one release, for a message to suggest.
func spell(name string, v pyspec.Version) string { return fmt.Sprintf("'%s==%s'", name, v) }
