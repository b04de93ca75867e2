package layer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/blobtar"
)

// A Prover is a [Blob] that can show cheaply that its source has it, as the layers
// of package store can. A scan made earlier serves only a source that has shown
// this, or any image could name a private layer's digest and get its files.
// A Blob that is no Prover is read and hashed whole, which is quicker than a scan.
type Prover interface {
	Blob
	// Origin names who vouches for the blob, such as a registry's host, or is
	// empty. It is stored with the scan, so it must hold no secret.
	Origin() string
	// Vouched reports whether the origin says that this very source has the blob.
	// It is believed only of the origin that has served the blob for the scan.
	Vouched(ctx context.Context) bool
	// ReadRange fills p with the blob's bytes from offset on.
	ReadRange(ctx context.Context, p []byte, offset int64) error
}

const (
	// minSampled is the size below which to hash a blob costs no more than to sample it.
	minSampled    = 1 << 20
	sampleSize    = 1 << 10
	randomSamples = 4
	// proofsAtOnce is high because a proof is mostly waiting for a round trip.
	proofsAtOnce = 16
)

// A challenge is what a scan keeps in order to recognise a source that has the blob.
type challenge struct {
	origin  string
	samples []sample
}

// A sample is some of a blob's stored bytes.
type sample struct {
	offset int64
	data   []byte
}

// newChallenge picks the samples that a download is to fill: some at random, and
// the blob's end, where gzip has a checksum of all that went before.
func newChallenge(origin string, size int64) *challenge {
	c := &challenge{origin: origin}
	if last := size - sampleSize; size >= minSampled {
		c.samples = []sample{{last, make([]byte, sampleSize)}}
		for range randomSamples {
			c.samples = append(c.samples, sample{rand.Int64N(last), make([]byte, sampleSize)})
		}
	}
	return c
}

func originOf(blob Blob) string {
	if p, ok := blob.(Prover); ok {
		return p.Origin()
	}
	return ""
}

// observe fills the samples from a chunk of the blob that starts at offset.
func (c *challenge) observe(chunk []byte, offset int64) {
	// Most of an uncompressed tar can be foreseen: padding, and files that are public.
	if offset == 0 && !blobtar.IsCompressed(chunk) {
		c.samples = nil
	}
	for _, s := range c.samples {
		if start := max(s.offset, offset); start < min(s.offset+sampleSize, offset+int64(len(chunk))) {
			copy(s.data[start-s.offset:], chunk[start-offset:])
		}
	}
}

var errOtherBytes = errors.New("the source has other bytes")

// isMetBy reports whether p shows that it has the blob, without sending all of it.
func (c *challenge) isMetBy(ctx context.Context, p Prover) bool {
	if c.origin != "" && c.origin == p.Origin() && p.Vouched(ctx) {
		return true
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range c.samples {
		group.Go(func() error {
			got := make([]byte, len(s.data))
			if err := p.ReadRange(ctx, got, s.offset); err != nil || bytes.Equal(got, s.data) {
				return err
			}
			return errOtherBytes
		})
	}
	return group.Wait() == nil && len(c.samples) > 0
}

// proveAll fails unless the image's source has every layer whose scan came from elsewhere.
func (s *Scanner) proveAll(ctx context.Context, layers []*source) error {
	settled := map[identity]bool{} // an image may list a layer twice
	for _, src := range layers {
		settled[src.id] = settled[src.id] || src.scannedHere
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(proofsAtOnce)
	for _, src := range layers {
		if !settled[src.id] {
			settled[src.id] = true
			group.Go(func() error { return s.prove(ctx, src) })
		}
	}
	return group.Wait()
}

// prove ends, if nothing cheaper works, in hashing the blob. So a source that
// lacks it gets the same error as it would with an empty cache.
func (s *Scanner) prove(ctx context.Context, src *source) error {
	if p, ok := src.blob.(Prover); ok && src.shared.scan.challenge.isMetBy(ctx, p) {
		return nil
	}
	zerolog.Ctx(ctx).Debug().Stringer("layer", src.id.digest).Msg("hashing the layer before its earlier scan is used")
	return s.pass(ctx, src, func(blob blobtar.Source) error {
		if err := blobtar.Verify(ctx, blob); err != nil {
			return fmt.Errorf("layer %s: %w", src.id.digest, err)
		}
		return nil
	})
}
