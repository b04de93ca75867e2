// Package action is the contract between a plan and the engines that work out
// a rule's edits: diffs, the torch fixes, wheels. Package rewrite gives its
// types their public names, and says what an Action must promise.
package action

import (
	"context"
	"io/fs"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/python"
)

// An Outcome is what one rule found in one installation.
type Outcome string

// The outcomes. There is none for "did nothing, for no known reason".
const (
	Applied     Outcome = "applied"
	Already     Outcome = "already"
	NotAffected Outcome = "not-affected"
	Conflict    Outcome = "conflict"
)

// An Action works out a rule's edits. It writes nothing.
type Action interface {
	// Apply reports code that it cannot patch as a Conflict. An error means
	// that the files could not be read.
	Apply(ctx context.Context, target Target) (Result, error)
	// Fingerprint is the same for two actions that mean the same, however their files were saved.
	Fingerprint() string
}

// A Reversible action can be taken back out. That is how a fix that the image
// came with is recognised when later fixes have changed the same lines.
type Reversible interface {
	Action
	Reverse() Action
}

// A Target is the place where an action applies.
type Target struct {
	// Tree is the directory that the package is imported from, such as site-packages.
	// For a rule without a package it is the root directory. It is safe for concurrent use.
	Tree fs.FS
	// Package is the distribution's name, normalised as in PEP 503.
	Package string
	// Modules are its top-level directories and files in Tree.
	Modules []string

	// Survey is the whole image as earlier rules have left it, for an action that
	// finds its own places. It is nil when a program calls Apply by itself.
	Survey *python.Survey
	// In is the installation that Tree shows, or nil.
	In *python.Installation
	// Options are those that this very action needed, if the image has a record of it that still holds.
	Options map[string]string
}

// A Result is an action's verdict on one target.
type Result struct {
	Outcome Outcome
	// Detail explains any outcome but Applied. A conflict's may run to several lines.
	Detail string
	// Edits have paths in the target's tree. They are empty unless the outcome is Applied.
	Edits []change.Change
	// Files are the paths that show an Already. The plan checks that no bytecode hides them.
	Files []string
	// Skipped lists what the action left out, such as the tests in a diff.
	Skipped []string
	// Options go into the record: what the action needed to succeed, such as "fuzz": "2".
	Options map[string]string
	// Prebuilt says that Edits are the files of a release, such as a wheel. They
	// are not checked for syntax or imports, and a dry run does not show them.
	Prebuilt bool
	// Ongoing says that the rule follows something that changes, such as a checkout.
	// An Already is then no sign that upstream has a fix and the rule can go.
	Ongoing bool
	// Settings change the image's config. Like Edits, they come with Applied.
	Settings []manifest.Setting

	// An action that finds its own places gives no Outcome, but one of the next two.

	// Placements are the actions to ask instead. Each gets an outcome of its own.
	Placements []Placement
	// Missing says what the action looked for in vain: "no installed package has vllm/config.py".
	Missing string
	// Indivisible says that placements in one site are parts of one fix, so
	// that it is a conflict if some are in and others are not.
	Indivisible bool
	// Idle marks a NotAffected that holds for any image, as for a diff of only
	// tests. Such a rule passes among others, and is an error alone.
	Idle bool
}

// A Placement is the part of a rule that goes into one installation.
type Placement struct {
	// In names the outcome's package and location, and is nil for files of no package.
	// For a package that is yet to be installed, it needs only Name, Version and Site.
	In *python.Installation
	// FromRoot gives Action the root directory as its tree, though In is set.
	FromRoot bool
	Action   Action
	// Skipped is added to that of Action's result.
	Skipped []string
}

// Verdict returns an action whose result is known already.
func Verdict(result Result) Action { return verdict{result} }

type verdict struct{ result Result }

func (v verdict) Apply(context.Context, Target) (Result, error) { return v.result, nil }
func (v verdict) Fingerprint() string                           { return Fingerprint(v.result.Outcome, v.result.Detail) }
