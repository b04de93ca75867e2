package patch

import (
	"slices"
	"sync"

	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/layer"
)

// plansKept is enough for the platforms and variants that a repository's tags alternate between.
const plansKept = 8

// A memo keeps a Patcher's last plans. The tags of a repository mostly differ
// in files that no rule looks at, and then one plan serves them all.
type memo struct {
	mu    sync.Mutex
	plans []*keptPlan // the newest first
}

// A keptPlan is a plan with all that it was made from.
type keptPlan struct {
	survey string
	trace  *layer.Trace
	plan   *plan
}

// planFor returns the plan of an earlier image that is alike in all that the
// plan was made from, or else makes one.
func (m *memo) planFor(fsys *layer.FS, survey *python.Survey, makePlan func() (*plan, error)) (*plan, error) {
	kept := &keptPlan{survey: survey.Fingerprint()}
	m.mu.Lock()
	earlier := m.plans
	m.mu.Unlock()
	if i := slices.IndexFunc(earlier, func(k *keptPlan) bool { return k.survey == kept.survey && fsys.Matches(k.trace) }); i >= 0 {
		return earlier[i].plan, nil
	}

	var err error
	kept.trace = fsys.StartTrace()
	kept.plan, err = makePlan()
	if fsys.StopTrace(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.plans = append([]*keptPlan{kept}, m.plans[:min(len(m.plans), plansKept-1)]...)
	return kept.plan, nil
}
