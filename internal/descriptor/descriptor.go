// Package descriptor has what registries, files and Docker engines share: it
// checks tags, checks bytes against their descriptor, and lists the descriptors in a manifest.
// It edits nothing, and knows nothing of where the bytes are.
package descriptor

import (
	"errors"
	"fmt"
	"io"
	"regexp"
)

// ErrNotFound means that a repository, tag, manifest or blob does not exist.
var ErrNotFound = errors.New("not found")

// An Opener streams a blob from offset on, so that a write can be resumed.
type Opener func(offset int64) (io.ReadCloser, error)

// tagPattern is from the distribution specification.
var tagPattern = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// CheckTag refuses what a registry cannot have as a tag.
func CheckTag(tag string) error {
	if !tagPattern.MatchString(tag) {
		return fmt.Errorf("%q is not a tag: want up to 128 letters, digits and _.-", tag)
	}
	return nil
}
