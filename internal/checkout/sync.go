package checkout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/glob"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/record"
)

// A Sync is the action that gives installed packages a checkout's sources.
type Sync struct {
	*Checkout
	// Exclude matches the checkout's paths to leave as the image has them.
	Exclude glob.Set
	// JIT matches the sources that are compiled at run time, and so need no rebuild.
	JIT glob.Set
	// KeepBinaries accepts that the image's binaries were compiled from other sources.
	KeepBinaries bool
}

// Fingerprint covers the checkout's code, whether or not it is committed, but not where the checkout is.
func (s Sync) Fingerprint() string {
	return action.Fingerprint("sync", s.fingerprint, strings.Join(s.Exclude, "\x00"), strings.Join(s.JIT, "\x00"), s.KeepBinaries)
}

// Apply returns a placement for each installation that the checkout has the sources of.
func (s Sync) Apply(_ context.Context, target action.Target) (action.Result, error) {
	if target.Survey == nil {
		return action.Result{}, fmt.Errorf("the checkout %s can be synced only as a rule of a patcher", s.dir)
	}
	all, err := s.matches(target.Survey)
	if err != nil {
		return action.Failed(err)
	}
	ledger, err := record.Load(target.Survey, manifest.Runtime{})
	if err != nil {
		return action.Result{}, err
	}
	prefixes := map[string][]string{} // by the directory that packages are imported from
	for _, m := range all {
		prefixes[m.in.Root()] = append(prefixes[m.in.Root()], m.prefix)
	}
	var result action.Result
	for _, m := range all {
		if target.In == nil || m.in.Name == target.In.Name && m.in.Site == target.In.Site {
			result.Placements = append(result.Placements, action.Placement{In: m.in, Action: part{s, m, ledger, slices.Compact(prefixes[m.in.Root()])}})
		}
	}
	switch {
	case len(result.Placements) > 0:
		return result, nil
	case target.In != nil:
		return action.Unchanged(action.Conflict, "the checkout %s does not have the sources of %s", s.dir, target.In.Name)
	}
	return action.Result{Missing: "no installed package has its sources in " + s.dir}, nil
}

// A part is the sync of one installation.
type part struct {
	Sync
	match
	ledger *record.Ledger
	// prefixes are those of all the matches in this site. A file may have moved from one to another.
	prefixes []string
}
