package patch

import (
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/manifest"
)

// An Annotator returns annotations for the top manifest of a result, or none. So that
// they can vouch for the manifest, digestWith tells the digest that it would have with some.
type Annotator func(report *Report, digestWith func(annotations map[string]string) v1.Hash) map[string]string

// Annotating returns a Patcher that calls annotator for each result that differs
// from its source. It shares with p all that p has learnt.
func (p *Patcher) Annotating(annotator Annotator) *Patcher {
	annotating := *p
	annotating.annotator = annotator
	return &annotating
}

// annotate returns a result's top manifest with the annotator's annotations.
func (p *Patcher) annotate(result Artifact, report *Report) ([]byte, error) {
	raw, err := result.RawManifest()
	if err != nil || p.annotator == nil {
		return raw, err
	}
	return manifest.Annotate(raw, p.annotator(report, func(annotations map[string]string) v1.Hash {
		trial, _ := manifest.Annotate(raw, annotations) // only raw can be at fault, which the outer call reports
		return manifest.Digest(trial)
	}))
}
