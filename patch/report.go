package patch

import (
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/unidiff"
	"github.com/layerpatch/layerpatch/rewrite"
)

// A Report says what was found and done. It comes with ErrConflict and ErrMissing too.
type Report struct {
	// Changed says that the result differs from the source, or in a dry run that it would.
	Changed bool `json:"changed"`
	// Images has the image, the directory, or each entry of the index.
	Images []*ImageReport `json:"images"`

	absent error
}

// AbsentPlatforms returns an ErrMissing for the chosen platforms that the source lacks, if there are any.
func (r *Report) AbsentPlatforms() error { return r.absent }

// A Status is what became of an image.
type Status string

// The statuses.
const (
	Patched   Status = "patched"   // it has changed, or in a dry run would
	Unchanged Status = "unchanged" // no rule had anything to change
	Carried   Status = "carried"   // it is not one to patch, and stays as it is
	Dropped   Status = "dropped"   // it is left out of the new index
	Failed    Status = "conflict"  // a rule cannot be applied
)

// The reasons for which an entry is not patched, whatever its files are.
const (
	reasonNoImage  = "not a container image"
	reasonUnchosen = "platform not chosen"
	reasonWindows  = "a Windows image"
)

// An ImageReport is about one image.
type ImageReport struct {
	Platform string `json:"platform,omitempty"`
	Digest   string `json:"digest,omitempty"`
	Status   Status `json:"status"`
	// Reason says why it was carried or dropped, or why a patch cannot come off.
	Reason string `json:"reason,omitempty"`

	Outcomes []Outcome `json:"outcomes,omitempty"`
	// Missing lists the rules that found no installation to look at.
	Missing []Missing `json:"missing,omitempty"`
	// LeftAlone lists the copies of a patched package that Python does not import under its name.
	LeftAlone []Copy `json:"leftAlone,omitempty"`
	// TakenOff names the earlier rules that were reverted or replaced.
	TakenOff []string `json:"takenOff,omitempty"`
	Changes  []Change `json:"changes,omitempty"`

	// NewDigest and LayerSize, in compressed bytes, are those of the patched image.
	NewDigest string `json:"newDigest,omitempty"`
	LayerSize int64  `json:"layerSize,omitempty"`

	// Earlier lists the runs that the image's label tells of, oldest first.
	Earlier []Provenance `json:"earlier,omitempty"`
	// Patches and Environments are filled in for [Options.Inventory].
	Patches      []Patch       `json:"patches,omitempty"`
	Environments []Environment `json:"environments,omitempty"`

	platform *v1.Platform // nil for what is no container image
}

// An Outcome is what one rule found in one installation.
type Outcome struct {
	// Rule, Reason and Link are the rule's name and its own words.
	Rule   string `json:"rule"`
	Reason string `json:"reason,omitempty"`
	Link   string `json:"link,omitempty"`

	Package string `json:"package,omitempty"`
	Version string `json:"version,omitempty"`
	// Location is the directory that the package is imported from.
	Location string          `json:"location"`
	Outcome  rewrite.Outcome `json:"outcome"`
	Detail   string          `json:"detail,omitempty"`
	// Upstream says that the image came with the fix, so that it does not need the rule.
	Upstream bool `json:"upstream,omitempty"`
	// Skipped lists the files of a diff that were left out.
	Skipped []string `json:"skipped,omitempty"`
}

// Missing says what a rule looked for in vain.
type Missing struct {
	Rule   string `json:"rule"`
	Detail string `json:"detail"`

	index    int // of the rule, since names may repeat
	toRevert bool
}

// A Change is one file that is written or deleted.
type Change struct {
	Path string `json:"path"`
	// Action is "add", "modify" or "delete".
	Action string `json:"action"`
	// Kind is "source" for what a rule changed, and "bytecode" or "record" for what follows from it.
	Kind string `json:"kind"`
	// Diff is a source's change as a unified diff, in a dry run.
	Diff string `json:"diff,omitempty"`
}

// A Copy is a directory or file that looks like a patched module, and is left as it is.
type Copy struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// ProvenanceKey is the label, and the annotation, in which a patched image sums
// up its patches: a JSON array of [Provenance], oldest first.
const ProvenanceKey = manifest.SummaryKey

// A Provenance sums up one earlier run.
type Provenance struct {
	// Version is the format's.
	Version int `json:"version"`
	// Source is the digest of the image that was patched.
	Source string `json:"source"`
	// Rules are those that changed something.
	Rules []string `json:"rules"`
}

// A Patch is what an earlier rule did in one installation, or to the config.
type Patch struct {
	Rule     string `json:"rule"`
	Reason   string `json:"reason,omitempty"`
	Link     string `json:"link,omitempty"`
	Package  string `json:"package,omitempty"`
	Location string `json:"location,omitempty"`
	// Options are what it needed, such as "fuzz".
	Options map[string]string `json:"options,omitempty"`
	Files   []PatchedFile     `json:"files"`
}

// A PatchedFile is a file that a Patch changed. For a field of the config, Path is like "config Env.PATH".
type PatchedFile struct {
	Path   string    `json:"path"`
	Action string    `json:"action"`
	State  FileState `json:"state"`
	// By is the last rule to change the file again.
	By string `json:"by,omitempty"`
}

// A FileState says whether a file is still as a patch left it.
type FileState string

// The states.
const (
	Intact    FileState = "intact"
	Repatched FileState = "repatched" // a later rule has changed it from there
	Altered   FileState = "altered"   // something other than layerpatch has changed it
)

// An Environment is a prefix with its own set of packages.
type Environment struct {
	Prefix string `json:"prefix"`
	// Kind is "conda", "venv", "system" or "directory".
	Kind     string    `json:"kind"`
	Python   string    `json:"python,omitempty"`
	Packages []Package `json:"packages"`
}

// A Package is one installation.
type Package struct {
	Name     string `json:"name"`
	Version  string `json:"version,omitempty"`
	Location string `json:"location"`
	Editable bool   `json:"editable,omitempty"`
}

// Diff returns a dry run's change to the sources as one unified diff. What
// several platforms have in common stands in it once.
func (r *Report) Diff() string {
	var diff strings.Builder
	seen := map[string]bool{}
	for _, image := range r.Images {
		for _, change := range image.Changes {
			if !seen[change.Diff] {
				diff.WriteString(change.Diff)
			}
			seen[change.Diff] = true
		}
	}
	if diff.Len() == 0 {
		return ""
	}
	return unidiff.RootHeading + diff.String()
}
