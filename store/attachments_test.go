package store_test

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/store"
)

func withReferrersAPI(tb testing.TB) string {
	tb.Helper()
	return serve(tb, registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithReferrersSupport(true)))
}

// signatures is a manifest as cosign keeps it under a tag: one payload, and a layer for each signature of it.
func signatures(values ...string) v1.Image {
	img := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	for _, value := range values {
		img = must(mutate.Append(img, mutate.Addendum{Layer: static.NewLayer([]byte("payload"), "text/plain"), Annotations: map[string]string{"signature": value}}))
	}
	return img
}

func (s *site) signatureTag(repo string, subject v1.Hash) string {
	return s.direct + "/" + repo + ":sha256-" + subject.Hex + ".sig"
}

// refer pushes a referrer as go-containerregistry does, with or without the API.
func (s *site) refer(repo string, subject v1.Descriptor, value string) v1.Descriptor {
	referrer := mutate.Subject(signatures(value), subject).(v1.Image)
	must(0, crane.Push(referrer, s.direct+"/"+repo+"@"+must(referrer.Digest()).String()))
	return *must(partial.Descriptor(referrer))
}

func (s *site) wantReferrers(repo string, subject v1.Hash, want ...v1.Descriptor) {
	s.tb.Helper()
	listed := must(remote.Referrers(must(name.NewDigest(s.direct + "/" + repo + "@" + subject.String()))))
	if got := must(listed.IndexManifest()).Manifests; len(got) != len(want) {
		s.tb.Errorf("%s has the referrers %v, want %v", subject, got, want)
	}
	for _, desc := range want {
		if !bytes.Contains(must(listed.RawManifest()), []byte(desc.Digest.Hex)) || s.get(repo, "manifests", desc.Digest.String()) == nil {
			s.tb.Errorf("%s lacks the referrer %s", subject, desc.Digest)
		}
	}
}

func TestAttachmentsFollowAnUnchangedImage(t *testing.T) {
	t.Parallel()
	for name, kinds := range map[string][2]server{"from the API": {withReferrersAPI, inMemory}, "to the API": {inMemory, withReferrersAPI}} {
		t.Run(name, func(t *testing.T) {
			from := newSite(t, kinds[0], faultproxy.Options{Quirks: faultproxy.Quirks{ForbidMissing: true}})
			to := newSite(t, kinds[1], faultproxy.Options{Quirks: faultproxy.Quirks{ForbidMissing: true}})
			child := imageOf([]byte("layer"))
			index := from.push(source, indexOf(child))
			sbom := from.refer("app", index.Descriptor, "sbom")
			ofSBOM, ofChild := from.refer("app", sbom, "of the sbom"), from.refer("app", child.Descriptor, "of the child")
			must(0, crane.Push(signatures("vendor"), from.signatureTag("app", child.Digest)))
			must(0, crane.Push(signatures("vendor", "both"), from.signatureTag("app", index.Digest)))
			to.push("copy:earlier", index)
			own := to.refer("copy", index.Descriptor, "own")
			must(0, crane.Push(signatures("own", "both"), to.signatureTag("copy", index.Digest)))

			from.copyTo(from.client(), to, "copy:1")
			to.wantReferrers("copy", index.Digest, sbom, own)
			to.wantReferrers("copy", sbom.Digest, ofSBOM)
			to.wantReferrers("copy", child.Digest, ofChild)
			for subject, want := range map[v1.Hash]string{child.Digest: "vendor", index.Digest: "own both vendor"} {
				var got []string
				for _, layer := range must(must(crane.Pull(to.signatureTag("copy", subject))).Manifest()).Layers {
					got = append(got, layer.Annotations["signature"])
				}
				if strings.Join(got, " ") != want {
					t.Errorf("signatures are %q, want %q", got, want)
				}
			}
			to.ResetStats()
			if from.copyTo(from.client(), to, "copy:1"); to.Stats().ByKind["PUT manifests"] > 0 {
				t.Errorf("a second copy wrote again: %v", to.Stats().ByKind)
			}
		})
	}
}

func TestARejectedSignatureIsAWarningAndALostOneAnError(t *testing.T) {
	t.Parallel()
	for status, fails := range map[int]bool{http.StatusBadRequest: false, http.StatusInsufficientStorage: true} {
		inner := memoryHandler()
		from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, func(tb testing.TB) string {
			tb.Helper()
			return serve(tb, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".sig") {
					w.WriteHeader(status)
				} else {
					inner.ServeHTTP(w, r)
				}
			}))
		}, faultproxy.Options{})
		img, c := from.push(source, imageOf()), from.client()
		must(0, crane.Push(signatures("vendor"), from.signatureTag("app", img.Digest)))
		var logged strings.Builder
		_, err := to.create(c, "copy:1", store.CreateOptions{}).Commit(zerolog.New(&logged).WithContext(t.Context()), from.open(c).Artifact())
		tagged, warned := to.get("copy", "manifests", "1") != nil, strings.Contains(logged.String(), "left behind")
		if (err != nil) != fails || tagged == fails || warned == fails {
			t.Errorf("after %d: error %v, tagged %t, warned %t", status, err, tagged, warned)
		}
	}
}
