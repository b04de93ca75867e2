package layer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"runtime"
	"slices"
	"sync"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/layerpatch/layerpatch/internal/blobtar"
	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// A Scanner opens images. It is safe for concurrent use, and images that are
// open together share the scans of their common layers. It also holds on to
// the last few results of [FS.Layer], for the images that get the same layer.
type Scanner struct {
	cache Cache
	jobs  int
	slots *semaphore.Weighted
	small *semaphore.Weighted // bounds the small layers that are being fetched

	written   recentLayers
	keptAhead budget // of the scans that ScanAhead could not cache

	mu       sync.Mutex
	open     map[identity]*sharedScan
	unpruned int64 // bytes that may be cached before the cache's size is checked again
}

type sharedScan struct {
	users int                 // guarded by Scanner.mu
	lock  *semaphore.Weighted // guards scan
	scan  *scan
	from  Blob // that the scan was made from, or nil if it was cached
	marks marks
}

// NewScanner returns a Scanner that reads up to jobs layers at once, and fetches
// four times as many of up to 1 MiB. Zero picks a number that suits the machine.
func NewScanner(cache Cache, jobs int) *Scanner {
	if jobs <= 0 {
		jobs = min(max(runtime.GOMAXPROCS(0), 4), 8)
	}
	return &Scanner{
		cache: cache, jobs: jobs, open: map[identity]*sharedScan{},
		slots: semaphore.NewWeighted(int64(jobs)), small: semaphore.NewWeighted(descriptor.SmallAtOnce(jobs)),
	}
}

// Open scans an image's layers, given lowest first, and stacks them. The
// context also governs the FS, which may have to read a layer again.
func (s *Scanner) Open(ctx context.Context, blobs ...Blob) (_ *FS, err error) {
	fsys := &FS{scanner: s}
	defer func() {
		if err != nil {
			fsys.Close()
		}
	}()
	for _, blob := range blobs {
		id, err := identify(blob)
		if err != nil {
			return nil, err
		}
		fsys.layers = append(fsys.layers, &source{ctx: ctx, scanner: s, blob: blob, id: id, shared: s.acquire(id)})
	}

	// The largest layer decides when the image is done, so it starts first.
	bySize := slices.SortedStableFunc(slices.Values(fsys.layers), func(a, b *source) int { return cmp.Compare(b.id.size, a.id.size) })
	group, groupCtx := errgroup.WithContext(ctx)
	started := semaphore.NewWeighted(descriptor.SmallAtOnce(s.jobs))
	var b budget
	for _, src := range bySize {
		weight := descriptor.SmallAtOnce(1)
		if descriptor.IsSmall(src.id.size) {
			weight = 1
		}
		_ = started.Acquire(context.WithoutCancel(ctx), weight) // which cannot fail; fill obeys the context
		group.Go(func() error {
			defer started.Release(weight)
			return s.fill(groupCtx, src, &b)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	// The proofs wait for the network while the layers are stacked. Their
	// error comes first, since one from stacking would name a file.
	proved := make(chan error)
	go func() { proved <- s.proveAll(ctx, bySize) }()
	fsys.root, err = stack(ctx, fsys.layers)
	if err := cmp.Or(<-proved, err); err != nil {
		return nil, err
	}
	return fsys, nil
}

func (s *Scanner) acquire(id identity) *sharedScan {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[id] == nil {
		s.open[id] = &sharedScan{lock: semaphore.NewWeighted(1), marks: marks{bits: map[string][]byte{}}}
	}
	s.open[id].users++
	return s.open[id]
}

func (s *Scanner) release(id identity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shared := s.open[id]
	if shared.users--; shared.users == 0 {
		delete(s.open, id)
		if shared.scan != nil {
			shared.scan.spool.Close()
		}
	}
}

// isMostOfAll reports whether a layer is larger than all other open ones together.
func (s *Scanner) isMostOfAll(id identity) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	lead := id.size
	for other := range s.open {
		if other != id {
			if lead -= other.size; lead <= 0 {
				return false
			}
		}
	}
	return true
}

// fill gets a layer's scan from another image, the cache or the layer. If it
// fails, the next image that waits for the layer tries its own source.
func (s *Scanner) fill(ctx context.Context, src *source, b *budget) error {
	shared := src.shared
	if err := shared.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer shared.lock.Release(1)
	if shared.scan == nil {
		var err error
		if shared.scan, err = s.cache.load(src.id); err != nil {
			if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errNoCache) {
				zerolog.Ctx(ctx).Debug().Err(err).Stringer("layer", src.id.digest).Msg("cached scan not used")
			}
			shared.scan, err = s.read(ctx, src, selection{}, s.cache, b)
			shared.from, src.scannedHere = src.blob, true
			return err
		}
	}
	src.scannedHere = reflect.ValueOf(src.blob).Comparable() && src.blob == shared.from
	if err := b.spend(len(shared.scan.entries), shared.scan.headerBytes); err != nil {
		return fmt.Errorf("layer %s: %w", src.id.digest, err)
	}
	return nil
}

// pass calls read, which reads a whole layer, once a job is free. A small layer is fetched
// sooner, and needs the job only to be decompressed. Since damage on the way is likelier than damage
// at rest, a layer is read twice before it is called corrupt.
func (s *Scanner) pass(ctx context.Context, src *source, read func(blobtar.Source) error) error {
	blob, release := src.id.source(src.blob), func() {}
	defer func() { release() }()
	blob.Alone = s.isMostOfAll(src.id)
	blob.Await = sync.OnceValue(func() error {
		err := s.slots.Acquire(ctx, 1)
		if err == nil {
			release = func() { s.slots.Release(1) }
		}
		return err
	})
	if descriptor.IsSmall(src.id.size) {
		if err := s.small.Acquire(ctx, 1); err != nil {
			return err
		}
		defer s.small.Release(1)
	} else if err := blob.Await(); err != nil {
		return err
	}
	err := read(blob)
	if !errors.Is(err, ErrCorrupt) {
		return err
	}
	zerolog.Ctx(ctx).Warn().Err(err).Msg("reading the layer again")
	return read(blob)
}

// read scans a layer, and stores the scan in cache.
func (s *Scanner) read(ctx context.Context, src *source, sel selection, cache Cache, b *budget) (scanned *scan, err error) {
	err = s.pass(ctx, src, func(blob blobtar.Source) error {
		scanned, err = s.readOnce(ctx, src, blob, sel, cache, b)
		return err
	})
	return scanned, err
}

func (s *Scanner) readOnce(ctx context.Context, src *source, blob blobtar.Source, sel selection, cache Cache, b *budget) (*scan, error) {
	d := cache.draft()
	defer d.abandon()
	scanned, err := scanBlob(ctx, blob, originOf(src.blob), sel, d.Spool, b)
	if err != nil {
		d.Close()
		return nil, err
	}
	log := zerolog.Ctx(ctx).With().Stringer("layer", src.id.digest).Logger()
	log.Debug().Int("entries", len(scanned.entries)).Int64("kept", d.Size).Msg("scanned")
	if err = d.publish(scanned); err == nil {
		err = s.grew(d.End + int64(scanned.headerBytes))
	}
	if err != nil && !errors.Is(err, errNoCache) {
		log.Warn().Err(err).Msg("cannot write to the cache")
	}
	return scanned, nil
}

// grew prunes the cache at the first write, and then each time it has grown by a tenth.
func (s *Scanner) grew(size int64) error {
	step := s.cache.maxSize() / 10
	s.mu.Lock()
	s.unpruned -= size
	due := s.unpruned < 0
	if due {
		s.unpruned = step
	}
	s.mu.Unlock()
	if !due {
		return nil
	}
	_, err := s.cache.Prune(s.cache.maxSize() - step)
	return err
}
