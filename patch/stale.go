package patch

import (
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// dropStale marks the leaves that have no place in the new index.
func (p *Patcher) dropStale(leaves []*member) {
	gone := map[string]bool{} // digests, and the platforms of the patched images
	for _, leaf := range leaves {
		if p.opts.DropOthers && leaf.report.Reason == reasonUnchosen {
			leaf.report.Status = Dropped
		}
		if leaf.report.Status == Patched || leaf.report.Status == Dropped {
			gone[leaf.report.Digest], gone[leaf.architecture()] = true, true
		}
	}
	for _, leaf := range leaves {
		if leaf.report.Status != Carried {
			continue
		}
		subjects := leaf.describes()
		if i := slices.IndexFunc(subjects, func(digest string) bool { return gone[digest] }); i >= 0 {
			leaf.report.Status, leaf.report.Reason = Dropped, "it describes the unpatched image "+subjects[i]
		} else if leaf.isNydus() && gone[leaf.architecture()] {
			leaf.report.Status, leaf.report.Reason = Dropped, "it is a nydus copy of the unpatched image"
		}
	}
}

// subjectKeys are the annotations by which BuildKit, SOCI and nydus name the image that they describe.
var subjectKeys = []string{"vnd.docker.reference.digest", "com.amazon.soci.image-manifest-digest", "containerd.io/snapshot/nydus-source-digest"}

// describes returns the digests of the images that a leaf is about.
func (m *member) describes() []string {
	var digests []string
	annotations := []map[string]string{m.desc.Annotations}
	if m.image != nil {
		annotations = append(annotations, m.image.manifest.Annotations)
		if subject := m.image.manifest.Subject; subject != nil {
			digests = append(digests, subject.Digest.String())
		}
	}
	for _, set := range annotations {
		for _, key := range subjectKeys {
			if set[key] != "" {
				digests = append(digests, set[key])
			}
		}
	}
	return digests
}

func (m *member) isNydus() bool {
	return strings.Contains(m.desc.ArtifactType, "nydus") ||
		m.desc.Platform != nil && slices.Contains(m.desc.Platform.OSFeatures, "nydus.remoteimage.v1")
}

// platform returns the index's word for the member's platform, if it has one.
func (m *member) platform() *v1.Platform {
	if m.desc.Platform == nil || m.desc.Platform.OS == "" {
		return nil
	}
	return m.desc.Platform
}

// dropped reports whether a leaf is dropped, or all that an index had.
func (m *member) dropped() bool {
	if m.index == nil {
		return m.report.Status == Dropped
	}
	return len(m.index.members) > 0 && !slices.ContainsFunc(m.index.members, func(inner *member) bool { return !inner.dropped() })
}

func (m *member) architecture() string {
	if m.desc.Platform == nil {
		return ""
	}
	return m.desc.Platform.OS + "/" + m.desc.Platform.Architecture
}
