// Package descriptor has what registries, files and Docker engines share: it
// checks tags, checks bytes against their descriptor, and lists the descriptors in a manifest.
// It edits nothing, and knows nothing of where the bytes are.
package descriptor

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
)

// ErrNotFound means that a repository, tag, manifest or blob does not exist.
var ErrNotFound = errors.New("not found")

// An Opener streams a blob from offset on, so that a write can be resumed.
type Opener func(offset int64) (io.ReadCloser, error)

// IsSmall reports whether a blob of that size costs more in round trips than in bytes.
func IsSmall(size int64) bool { return size <= 1<<20 }

// SmallAtOnce returns how many small blobs may be on their way where so many large ones may.
func SmallAtOnce(jobs int) int64 { return 4 * int64(min(jobs, math.MaxInt32)) }

// tagPattern is from the distribution specification.
var tagPattern = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// CheckTag refuses what a registry cannot have as a tag.
func CheckTag(tag string) error {
	if !tagPattern.MatchString(tag) {
		return fmt.Errorf("%q is not a tag: want up to 128 letters, digits and _.-", tag)
	}
	return nil
}
