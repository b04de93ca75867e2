package ocifile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/descriptor"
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
	x.entries, err = decodeList[fileEntry](list)
	return err
}

// UnmarshalJSON implements json.Unmarshaler.
func (e *fileEntry) UnmarshalJSON(data []byte) error {
	e.raw = bytes.Clone(data)
	return json.Unmarshal(data, &e.Descriptor)
}

// decodeList counts a JSON array before each of its elements becomes a large struct.
func decodeList[T any](list []byte) (items []T, err error) {
	var count []struct{}
	if err := json.Unmarshal(list, &count); err != nil {
		return nil, err
	}
	if len(count) > maxFileImages {
		return nil, fmt.Errorf("over the limit of %d entries", maxFileImages)
	}
	err = json.Unmarshal(list, &items)
	return items, err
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

// descriptors returns the manifests that the index lists.
func (x *fileIndex) descriptors() []v1.Descriptor {
	descs := make([]v1.Descriptor, len(x.entries))
	for i, entry := range x.entries {
		descs[i] = entry.Descriptor
		descs[i].MediaType = cmp.Or(entry.MediaType, types.OCIManifestSchema1) // so that a walk looks inside
	}
	return descs
}

// name returns the entry's most telling name, or "".
func (e fileEntry) name() string {
	return cmp.Or(e.Annotations[imageNameAnnotation], e.Annotations[refNameAnnotation])
}

// spelled returns a test for the entries whose whole name is want, or else for
// those that have it as the tag of a Docker name.
func (x *fileIndex) spelled(want string) func(fileEntry) bool {
	whole := func(e fileEntry) bool { return e.name() == want }
	if want == "" || slices.ContainsFunc(x.entries, whole) {
		return whole
	}
	return func(e fileEntry) bool { return e.Annotations[refNameAnnotation] == want }
}

// named returns a test for the entries that have a name: those that spell it
// so, or else those that Docker would take it for.
func (x *fileIndex) named(want string) func(fileEntry) bool {
	if spelled := x.spelled(want); slices.ContainsFunc(x.entries, spelled) {
		return spelled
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
		return v1.Descriptor{}, fmt.Errorf("image %w: there is none", descriptor.ErrNotFound)
	case len(found) == 0:
		return v1.Descriptor{}, fmt.Errorf("image %q %w: there is %s", name, descriptor.ErrNotFound, listEntries(x.entries))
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
