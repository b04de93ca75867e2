package descriptor

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Digests go into addresses and file names, so none may pass unchecked.
func FuzzParseLinks(f *testing.F) {
	const entry = `{"digest":"sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a","size":2,"data":"e30="}`
	f.Add([]byte(`{"schemaVersion":2,"config":` + entry + `,"layers":[` + entry + `]}`))
	f.Add([]byte(`{"manifests":[` + entry + `,{"digest":"sha256:../x"}]}`))
	f.Add([]byte(`{"config":{},"blobs":[null]}`))
	f.Fuzz(func(t *testing.T, raw []byte) {
		l, err := ParseLinks(raw)
		if err != nil {
			return
		}
		for _, desc := range append(l.AllBlobs(), l.Manifests...) {
			if _, err := v1.NewHash(desc.Digest.String()); err != nil || desc.Size < 0 {
				t.Errorf("accepted %+v", desc)
			}
		}
	})
}
