package rewrite

import (
	"context"
	"io/fs"
)

// An Outcome is what one rule found in one installation.
type Outcome string

// The outcomes. There is none for "did nothing, for no known reason".
const (
	Applied     Outcome = "applied"      // the code was there, and is now changed
	Already     Outcome = "already"      // the fix is there, by us or upstream
	NotAffected Outcome = "not-affected" // this version has no such code
	Conflict    Outcome = "conflict"     // the code is there in a shape that the rule does not know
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
}

// An Action works out a rule's edits. It writes nothing.
type Action interface {
	// Apply reports code that it cannot patch as a [Conflict]. An error means
	// that the files could not be read.
	Apply(ctx context.Context, target Target) (Result, error)

	// Fingerprint is the same for two actions that mean the same, however
	// their files were saved. It is recorded in images, so it never changes
	// unless the edits do.
	Fingerprint() string
}

// A Reversible action can be taken back out. That is how a rule is recognised
// as already applied when later rules have changed the same lines.
type Reversible interface {
	Action
	Reverse() Action
}

// A Target is the place where an action applies.
type Target struct {
	// Tree is the directory that packages are imported from, such as
	// site-packages. It is safe for concurrent use.
	Tree fs.FS
	// Package is the distribution's name, normalised as in PEP 503.
	Package string
	// Modules are its top-level directories and files in Tree.
	Modules []string
}

// A Result is an action's verdict on one target.
type Result struct {
	Outcome Outcome
	// Detail explains any outcome but Applied. A conflict's may run to several lines.
	Detail string
	// Edits is empty unless the outcome is Applied.
	Edits []Edit
}

// An Edit replaces, adds or deletes one file.
type Edit struct {
	Path    string // in the target's tree
	Content []byte
	Mode    fs.FileMode // the permissions to set; 0 keeps the file's own, or gives a new file 0644
	Delete  bool
}
