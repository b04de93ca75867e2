package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// A fileIndex is an index.json, or any other index, that keeps unknown fields.
type fileIndex struct {
	fields  map[string]json.RawMessage
	entries []fileEntry
}

// A fileEntry is one descriptor of a fileIndex.
type fileEntry struct {
	v1.Descriptor
	raw json.RawMessage // as read; nil for a new entry
}

// UnmarshalJSON implements json.Unmarshaler.
func (x *fileIndex) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, &x.fields); err != nil {
		return err
	}
	list, ok := x.fields["manifests"]
	if !ok {
		return errors.New(`not an image index: it has no "manifests"`)
	}
	var err error
	x.entries, err = decodeList(list, func(raw json.RawMessage) (fileEntry, error) {
		entry := fileEntry{raw: raw}
		err := json.Unmarshal(raw, &entry.Descriptor)
		return entry, err
	})
	return err
}

// decodeList parses a JSON array one element at a time, so that a long list of
// tiny elements is refused before each has become a large struct.
func decodeList[T any](list []byte, parse func(json.RawMessage) (T, error)) ([]T, error) {
	decoder := json.NewDecoder(strings.NewReader(string(list)))
	if first, err := decoder.Token(); err != nil || first != nil && first != json.Delim('[') {
		return nil, errors.New("want a JSON list")
	}
	var items []T
	for decoder.More() {
		if len(items) == maxFileImages {
			return nil, fmt.Errorf("over the limit of %d entries", maxFileImages)
		}
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return nil, err
		}
		item, err := parse(raw)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// MarshalJSON implements json.Marshaler.
func (x *fileIndex) MarshalJSON() ([]byte, error) {
	fields := map[string]any{"schemaVersion": 2, "mediaType": types.OCIImageIndex}
	for key, value := range x.fields {
		fields[key] = value
	}
	list := make([]any, len(x.entries))
	for i, entry := range x.entries {
		if list[i] = entry.raw; entry.raw == nil {
			list[i] = entry.Descriptor
		}
	}
	fields["manifests"] = list
	return json.Marshal(fields)
}

// name returns the entry's most telling name, or "".
func (e fileEntry) name() string {
	return cmp.Or(e.Annotations[imageNameAnnotation], e.Annotations[refNameAnnotation])
}

// named returns a test for the entries that have a name: those that spell it
// so, or else those that Docker would take it for.
func (x *fileIndex) named(want string) func(fileEntry) bool {
	exact := func(e fileEntry) bool { return e.name() == want || e.Annotations[refNameAnnotation] == want }
	if slices.ContainsFunc(x.entries, exact) {
		return exact
	}
	full := fullDockerName(want)
	return func(e fileEntry) bool { return strings.Contains(e.name(), ":") && fullDockerName(e.name()) == full }
}

// find returns the image that has a name, or the only image if the name is empty.
func (x *fileIndex) find(name string) (v1.Descriptor, error) {
	found := x.entries
	if name != "" {
		matches := x.named(name)
		found = slices.DeleteFunc(slices.Clone(found), func(e fileEntry) bool { return !matches(e) })
	}
	switch {
	case len(x.entries) == 0:
		return v1.Descriptor{}, fmt.Errorf("image %w: there is none", ErrNotFound)
	case len(found) == 0:
		return v1.Descriptor{}, fmt.Errorf("image %q %w: there is %s", name, ErrNotFound, listEntries(x.entries))
	case slices.ContainsFunc(found, func(e fileEntry) bool { return e.Digest != found[0].Digest }):
		return v1.Descriptor{}, fmt.Errorf("several images: add one of %s to the path", listEntries(found))
	}
	return bareDescriptor(found[0].Descriptor), nil
}

// bareDescriptor drops what describes a manifest's place in one index.
func bareDescriptor(desc v1.Descriptor) v1.Descriptor {
	return v1.Descriptor{MediaType: desc.MediaType, Digest: desc.Digest, Size: desc.Size}
}

// listEntries spells images as they follow the path in a reference.
func listEntries(entries []fileEntry) string {
	const shown = 20
	var names []string
	for _, e := range entries[:min(shown, len(entries))] {
		if e.name() == "" {
			names = append(names, "@"+e.Digest.String())
		} else {
			names = append(names, ":"+e.name())
		}
	}
	if len(entries) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(entries)-shown))
	}
	return strings.Join(names, ", ")
}

// target returns the entry that a destination's tag makes, and the digest that
// it would replace, which is zero if there is none.
func (x *fileIndex) target(ref Ref, tag string) (fileEntry, v1.Hash, error) {
	annotations, err := annotationsFor(ref, tag)
	if err != nil {
		return fileEntry{}, v1.Hash{}, err
	}
	entry := fileEntry{Descriptor: v1.Descriptor{Annotations: annotations}}
	// To replace named images would lose them, and to add a nameless one
	// would leave the path alone meaning no image in particular.
	if tag == "" && (len(x.entries) > 1 || len(x.entries) == 1 && x.entries[0].name() != "") {
		return entry, v1.Hash{}, fmt.Errorf("already holds %s: write to %s:NAME to replace or add an image", listEntries(x.entries), ref)
	}
	if entry.name() != "" && !slices.ContainsFunc(x.entries, x.replacedBy(entry)) {
		return entry, v1.Hash{}, nil
	}
	old, err := x.find(entry.name())
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return entry, old.Digest, err
}

// replacedBy returns a test for the entries that give way to a new one. A plain
// tag such as "app" is not taken for the image "app:latest", which would be lost.
func (x *fileIndex) replacedBy(entry fileEntry) func(fileEntry) bool {
	name := entry.name()
	if strings.Contains(name, ":") {
		return x.named(name)
	}
	return func(e fileEntry) bool { return e.Annotations[refNameAnnotation] == name }
}

// current returns the digest that a destination's tag has.
func (x *fileIndex) current(ref Ref, tag string) (v1.Hash, error) {
	_, digest, err := x.target(ref, tag)
	if err == nil && digest == (v1.Hash{}) {
		err = ErrNotFound
	}
	return digest, err
}

// point makes a destination's tags name desc, if the guard agrees to each.
func (x *fileIndex) point(ref Ref, desc v1.Descriptor, tags []string, guard tagGuard) error {
	if len(tags) > 1 && tags[0] == "" {
		tags = tags[1:] // the other tags name the image
	}
	entries := make([]fileEntry, len(tags))
	for i, tag := range tags {
		entry, old, err := x.target(ref, tag)
		if err == nil && guard != nil {
			err = guard(tag, old)
		}
		if err != nil {
			return err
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
	} else if name := old.Annotations[imageNameAnnotation]; name != "" {
		// The tag of a Docker name was given: the whole name moves with it.
		entry.Annotations = maps.Clone(entry.Annotations)
		if entry.Annotations == nil {
			entry.Annotations = map[string]string{}
		}
		entry.Annotations[imageNameAnnotation] = name
	}
	x.entries = slices.Insert(slices.DeleteFunc(x.entries, replaced), at, entry)
}
