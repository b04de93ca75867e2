package mirror

import (
	"context"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/patch"
)

// A Status is what became of a tag.
type Status string

// The statuses.
const (
	Patched  Status = "patched"
	Copied   Status = "copied" // no rule had anything to change
	UpToDate Status = "up-to-date"
	Failed   Status = "failed"
	Pending  Status = "pending" // it has work left, after a dry run or an interrupted one
)

// A Tag is one tag of a destination, or all of an entry whose tags could not be found.
type Tag struct {
	Status Status
	// Reason says why the tag was not up to date.
	Reason string
	Err    error
	// SourceDigest and Digest are those of the two tags as the run leaves them, or zero.
	SourceDigest, Digest v1.Hash
	// Report is the patcher's, if it ran and Options.Reports is set.
	Report *patch.Report

	entry    *entry
	from, to string
	// foreign says that the destination has something which is not the mirror's to replace.
	foreign bool
	// stamp is the destination's, if that is up to date.
	stamp stamp
	// unclaimed says that the tag is up to date, but that no stamp names this mirror.
	unclaimed bool
	// elsewhere says that the tag is another shard's.
	elsewhere bool
}

// Source returns the name that is read.
func (t *Tag) Source() string { return strings.TrimSuffix(t.entry.From.Name()+":"+t.from, ":") }

// Destination returns the name that is written.
func (t *Tag) Destination() string { return strings.TrimSuffix(t.entry.To.Name()+":"+t.to, ":") }

// fail leaves the tag pending if the run was interrupted, since the tag is then not at fault.
func (t *Tag) fail(ctx context.Context, err error) {
	if ctx.Err() == nil {
		t.Status, t.Err = Failed, err
		zerolog.Ctx(ctx).Error().Str("image", t.Destination()).Err(err).Msg(string(Failed))
	}
}
