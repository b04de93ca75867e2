package store

import (
	"context"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
)

// A trust says what counts as proof that a destination holds something.
type trust int

const (
	// trustRecords believes the ledger, and that the destination has the blobs of a manifest that it has.
	trustRecords trust = iota
	// trustNothing asks the destination about each blob.
	trustNothing
)

// store puts a blob in the destination, as a job of its own if bytes have to move.
func (d *Destination) store(ctx context.Context, blob payload, trust trust) error {
	return d.ensure(ctx, blob, trust, func() {}, func() error {
		endJob, err := d.client.startUpload(ctx, blob.desc)
		if err != nil {
			return err
		}
		defer endJob()
		open := func(offset int64) (io.ReadCloser, error) { return blob.open(ctx, offset) }
		if blob.from != nil && blob.from.ref.Transport == Engine {
			held := &heldLayer{open: open}
			defer held.close()
			if _, err := held.seek(0); err != nil { // before the destination waits for it
				return err
			}
			open = held.seek
		}
		return d.writer.PutBlob(ctx, blob.desc, open)
	})
}

// ensure sees to it that the destination holds a blob, and calls upload only if there is no
// cheaper way. When someone else is at work on that blob, it calls waiting and waits.
func (d *Destination) ensure(ctx context.Context, blob payload, trust trust, waiting func(), upload func() error) error {
	var repo name.Repository // zero for a file, whose ledger is its own
	if d.ref.Transport == Registry {
		repo = d.ref.Name.Context()
	}
	here := blobKey{repo.RegistryStr(), repo.RepositoryStr(), blob.desc.Digest}
	anywhere := blobKey{repo.RegistryStr(), blob.supplier(), blob.desc.Digest}
	if d.ref.Transport != Registry {
		here.repository = d.ref.Path
	}

	unlock, err := d.ledger.lock(ctx, here, waiting)
	if err != nil {
		return err
	}
	defer unlock()
	if _, ok := d.ledger.holder(here); ok && trust == trustRecords {
		return nil
	}
	from, mountable := d.neighbour(ctx, blob, anywhere)
	if !mountable {
		// One repository of a registry gets the bytes, and the others wait to mount them.
		unlock, err := d.ledger.lock(ctx, anywhere, waiting)
		if err != nil {
			return err
		}
		if from, mountable = d.neighbour(ctx, blob, anywhere); mountable {
			unlock()
		} else {
			defer unlock()
		}
	}
	var stored bool
	switch {
	case mountable && from.Name() == repo.Name():
		stored = trust == trustRecords
	case mountable:
		stored = d.repo.Mount(ctx, blob.desc.Digest, from)
	}
	if !stored {
		stored, err = d.writer.HasBlob(ctx, blob.desc)
	}
	if !stored && err == nil {
		err = upload()
	}
	if err == nil {
		d.ledger.record(repo, here, anywhere)
	}
	return err
}

// neighbour returns a repository in the destination's registry that holds the blob.
func (d *Destination) neighbour(ctx context.Context, blob payload, anywhere blobKey) (name.Repository, bool) {
	if d.ref.Transport != Registry {
		return name.Repository{}, false
	}
	if blob.from != nil && blob.from.ref.samePlace(d.ref) {
		return d.ref.Name.Context(), true
	}
	// One that we wrote to comes before the source, which this account may not be able to read.
	if repo, ok := d.ledger.holder(anywhere); ok && blob.isVouched(ctx) {
		return repo, true
	}
	if blob.from != nil && blob.from.ref.Transport == Registry {
		repo := blob.from.ref.Name.Context()
		return repo, repo.RegistryStr() == anywhere.registry
	}
	return name.Repository{}, false
}
