package rewrite

import (
	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
)

// An Outcome is what one rule found in one installation.
type Outcome = action.Outcome

// The outcomes. There is none for "did nothing, for no known reason".
const (
	Applied     = action.Applied     // the code was there, and is now changed
	Already     = action.Already     // the fix is there, by us or upstream
	NotAffected = action.NotAffected // this version has no such code
	Conflict    = action.Conflict    // the code is there in a shape that the rule does not know
)

// A Set is a list of rules, applied in order.
type Set struct {
	Name  string
	Rules []Rule
}

// A Rule is one named fix.
type Rule struct {
	Name   string
	Reason string
	Link   string

	// Package is the distribution to patch. Without one, a [Diff] goes where
	// its paths are found and any other action works from the root directory.
	Package string
	// Also lists further distributions to patch wherever they are installed.
	Also []string
	// Versions limits the rule to some releases of Package.
	Versions Range

	Action Action

	// OnRevision says what to do if the image has another rule of this name.
	OnRevision Revision
}

// A Revision is a way to treat an earlier rule that has the same name and other content.
type Revision uint8

// The ways to treat an earlier revision.
const (
	Refuse  Revision = iota // a conflict, if the two have a file in common
	Stack                   // the new rule goes on top, as diffs from stdin do
	Replace                 // the earlier rule is taken off first
)

// An Action works out a rule's edits. It has two methods:
//
//	Apply(ctx context.Context, target Target) (Result, error)
//	Fingerprint() string
//
// An Action must promise that:
//
//   - Apply writes nothing, and may run for several images at once.
//   - Its result depends on the files in the target's Tree alone. Images that
//     have the same files share one result.
//   - Code in a shape that it does not know is a [Conflict]. An error means that
//     the files could not be read.
//   - What it has [Applied] it finds [Already] the next time.
//   - Fingerprint changes whenever the edits do, and at no other time. Images
//     record it, and a rule whose record holds is not asked again.
//
// To wrap an Action, pass the Target in and the Result out whole.
type Action = action.Action

// A Reversible action has a further method, Reverse() Action, which takes it back out.
type Reversible = action.Reversible

// A Target is the place where an action applies. An Action of your own needs these fields:
//
//	Tree    fs.FS     the directory that the package is imported from, or else the root
//	Package string    the distribution's name, normalised as in PEP 503
//	Modules []string  its top-level directories and files in Tree
type Target = action.Target

// A Result is an action's verdict on one target. An Action of your own sets these fields:
//
//	Outcome Outcome
//	Detail  string    why, for any outcome but Applied
//	Edits   []Edit    for Applied
//	Files   []string  for Already: the paths that show it, so that stale bytecode of them is found
type Result = action.Result

// An Edit is a change whose path is in the target's tree.
type Edit = change.Change
