package mirror

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/store"
)

// IndexVariable is where Kubernetes tells a pod of an Indexed Job which one it is.
const IndexVariable = "JOB_COMPLETION_INDEX"

// A Shard is one of Count parts of the work. The zero value is all of it.
type Shard struct{ Index, Count int }

// ParseShard reads I/N. Given only N or /N, it takes I from jobIndex, the value of IndexVariable.
func ParseShard(text, jobIndex string) (Shard, error) {
	i, n, both := strings.Cut(text, "/")
	if !both {
		i, n = "", text
	}
	count, err := strconv.Atoi(n)
	if err != nil || count < 1 {
		return Shard{}, fmt.Errorf("want I/N, such as 0/4, not %q", text)
	}
	if i = cmp.Or(i, jobIndex); i == "" {
		return Shard{}, fmt.Errorf("%s is not set, so say which shard this is, as in 0/%d", IndexVariable, count)
	}
	index, err := strconv.Atoi(i)
	if err != nil || index < 0 || index >= count {
		return Shard{}, fmt.Errorf("the %d shards count from 0 to %d, so none is %q", count, count-1, i)
	}
	return Shard{index, count}, nil
}

// owns reports whether the images with an anchor are this shard's. Its answers must never
// change: while shards run different versions of layerpatch, some tags would be left to none.
func (s Shard) owns(anchor v1.Hash) bool {
	sum := sha256.Sum256([]byte(anchor.String()))
	return binary.BigEndian.Uint64(sum[:])%uint64(s.Count) == uint64(s.Index)
}

// anchorOf returns the digest that decides an image's shard: that of its largest layer, which
// would cost the most to read twice. It depends on no other tag. An index goes by its first chosen image.
func anchorOf(artifact store.Artifact, platforms []v1.Platform) (v1.Hash, error) {
	switch artifact := artifact.(type) {
	case v1.Image:
		manifest, err := artifact.Manifest()
		if err != nil {
			return v1.Hash{}, err
		}
		if len(manifest.Layers) > 0 {
			return slices.MaxFunc(manifest.Layers, func(a, b v1.Descriptor) int { return cmp.Compare(a.Size, b.Size) }).Digest, nil
		}
	case v1.ImageIndex:
		index, err := artifact.IndexManifest()
		if err != nil {
			return v1.Hash{}, err
		}
		chosen := func(desc v1.Descriptor) bool {
			return desc.MediaType.IsImage() && (desc.Platform == nil || manifest.IsChosen(*desc.Platform, platforms))
		}
		if i := slices.IndexFunc(index.Manifests, chosen); i >= 0 {
			first, err := artifact.Image(index.Manifests[i].Digest)
			if err != nil {
				return v1.Hash{}, err
			}
			return anchorOf(first, platforms)
		}
	}
	return artifact.Digest()
}
