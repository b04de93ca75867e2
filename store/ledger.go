package store

import (
	"context"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// ledgerSize bounds what a ledger remembers. To have forgotten a blob costs a request, or at worst an upload.
const ledgerSize = 1 << 14

// A ledger records where blobs are, and who is putting one there.
type ledger struct {
	mu          sync.Mutex
	busy        map[blobKey]chan struct{}
	recent, old map[blobKey]name.Repository
}

// A blobKey is a blob in a repository, or anywhere in a registry.
type blobKey struct {
	registry, repository string
	digest               v1.Hash
}

func newLedger() *ledger {
	return &ledger{busy: map[blobKey]chan struct{}{}, recent: map[blobKey]name.Repository{}}
}

// tryLock takes a key, or else returns a channel that is closed when it is free.
func (l *ledger) tryLock(key blobKey) (unlock func(), busy <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if busy, ok := l.busy[key]; ok {
		return nil, busy
	}
	free := make(chan struct{})
	l.busy[key] = free
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.busy, key)
		close(free)
	}, nil
}

// lock takes a key. If it has to wait for that, it first calls waiting.
func (l *ledger) lock(ctx context.Context, key blobKey, waiting func()) (unlock func(), err error) {
	for {
		unlock, busy := l.tryLock(key)
		if unlock != nil {
			return unlock, nil
		}
		waiting()
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// holder returns a repository that is known to hold the blob.
func (l *ledger) holder(key blobKey) (name.Repository, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	repo, ok := l.recent[key]
	if !ok {
		if repo, ok = l.old[key]; ok {
			l.add(key, repo)
		}
	}
	return repo, ok
}

func (l *ledger) record(repo name.Repository, keys ...blobKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range keys {
		l.add(key, repo)
	}
}

// add keeps two generations. When the recent one is full, the old one is forgotten.
func (l *ledger) add(key blobKey, repo name.Repository) {
	if len(l.recent) >= ledgerSize/2 {
		l.recent, l.old = map[blobKey]name.Repository{}, l.recent
	}
	l.recent[key] = repo
}
