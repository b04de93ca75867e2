package patch

import v1 "github.com/google/go-containerregistry/pkg/v1"

// An Annotator returns annotations for the top manifest of a result. So that
// they can vouch for it, digestWith tells the digest that it would have with some.
type Annotator func(report *Report, digestWith func(annotations map[string]string) v1.Hash) map[string]string

// Annotating returns a Patcher that calls annotator for each result that differs
// from its source. It shares with p all that p has learnt.
func (p *Patcher) Annotating(annotator Annotator) *Patcher {
	annotating := *p
	annotating.annotator = annotator
	return &annotating
}

// annotate returns a result's top manifest with the annotator's annotations.
func (p *Patcher) annotate(raw []byte, report *Report) ([]byte, error) {
	if p.annotator == nil {
		return raw, nil
	}
	return withAnnotations(raw, p.annotator(report, func(annotations map[string]string) v1.Hash {
		trial, _ := withAnnotations(raw, annotations) // only raw can be at fault, which the outer call reports
		return digestOf(trial)
	}))
}

func withAnnotations(raw []byte, annotations map[string]string) ([]byte, error) {
	manifest := parseObject(raw)
	manifest.edit("annotations", func(existing object) {
		for key, value := range annotations {
			existing.set(key, value)
		}
	})
	return manifest.bytes()
}
