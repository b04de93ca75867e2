package ocifile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// target returns the entry that a destination's tag makes, and the digest that
// it would replace, which is zero if there is none.
func (x *fileIndex) target(ref Ref, tag string) (fileEntry, v1.Hash, error) {
	annotations, err := annotationsFor(ref, tag)
	if err != nil {
		return fileEntry{}, v1.Hash{}, err
	}
	entry := fileEntry{Descriptor: v1.Descriptor{Annotations: annotations}}
	// "oci:dir" without a tag may replace only a single nameless image. Named ones
	// would be lost, and beside them "oci:dir" would no longer pick one image.
	if tag == "" && (len(x.entries) > 1 || len(x.entries) == 1 && x.entries[0].name() != "") {
		return entry, v1.Hash{}, fmt.Errorf("it holds %s: add :NAME to the path, to replace or add an image", listEntries(x.entries))
	}
	if entry.name() != "" && !slices.ContainsFunc(x.entries, x.replacedBy(entry)) {
		return entry, v1.Hash{}, nil
	}
	old, err := x.find(entry.name())
	if errors.Is(err, descriptor.ErrNotFound) {
		err = nil
	}
	return entry, old.Digest, err
}

// replacedBy returns a test for the entries that give way to a new one. Writing the
// tag "app" does not replace the image "app:latest", although reading "app" finds it.
func (x *fileIndex) replacedBy(entry fileEntry) func(fileEntry) bool {
	name := entry.name()
	if strings.Contains(name, ":") {
		return x.named(name)
	}
	return x.spelled(name)
}

// current returns the digest that a destination's tag has.
func (x *fileIndex) current(ref Ref, tag string) (v1.Hash, error) {
	_, digest, err := x.target(ref, tag)
	if err == nil && digest == (v1.Hash{}) {
		err = descriptor.ErrNotFound
	}
	return digest, inFile(ref, err)
}

// point makes a destination's tags name desc, if the guard agrees to each.
func (x *fileIndex) point(ref Ref, desc v1.Descriptor, tags []string, guard Guard) error {
	if len(tags) > 1 && tags[0] == "" {
		tags = tags[1:] // the other tags name the image
	}
	if len(tags) == 0 && !slices.ContainsFunc(x.entries, func(e fileEntry) bool { return e.Digest == desc.Digest }) {
		x.entries = append(x.entries, fileEntry{Descriptor: bareDescriptor(desc)}) // its digest is its name
	}
	entries := make([]fileEntry, len(tags))
	for i, tag := range tags {
		entry, old, err := x.target(ref, tag)
		if err != nil {
			return inFile(ref, err)
		}
		if guard != nil {
			if err := guard(tag, old); err != nil {
				return err
			}
		}
		entry.MediaType, entry.Digest, entry.Size = desc.MediaType, desc.Digest, desc.Size
		entries[i] = entry
	}
	for _, entry := range entries {
		x.put(entry)
	}
	return nil
}

// put adds an entry, in the place of those that it replaces.
func (x *fileIndex) put(entry fileEntry) {
	replaced := x.replacedBy(entry)
	at := slices.IndexFunc(x.entries, replaced)
	if at < 0 {
		x.entries = append(x.entries, entry)
		return
	}
	old := x.entries[at]
	if old.Digest == entry.Digest {
		entry = old
	} else if name := old.Annotations[imageNameAnnotation]; name != "" && entry.Annotations[imageNameAnnotation] == "" {
		// The user wrote the tag "1" of Docker's "app:1", so the new image gets that whole name.
		entry.Annotations[imageNameAnnotation] = name
	}
	x.entries = slices.Insert(slices.DeleteFunc(x.entries, replaced), at, entry)
}
