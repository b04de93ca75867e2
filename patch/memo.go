package patch

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/layerpatch/layerpatch/internal/plan"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/internal/takeoff"
	"github.com/layerpatch/layerpatch/layer"
)

// plansKept is enough for the platforms and variants that a repository's tags alternate between.
const plansKept = 8

// A memo keeps a Patcher's last plans. The tags of a repository mostly differ
// in files that no rule looks at, and then one plan serves them all.
type memo struct {
	mu    sync.Mutex
	plans []*keptPlan // the newest first
	// used spares the first image a trace, since most Patchers see no second one.
	used atomic.Bool
}

// A keptPlan is a plan with all that it was made from.
type keptPlan struct {
	key   string
	trace *layer.Trace
	plan  *plan.Plan
}

// plan returns the plan of an earlier image that is alike in all that the
// plan was made from, or else makes one.
func (m *memo) plan(ctx context.Context, start *takeoff.Result, job plan.Job) (*plan.Plan, error) {
	if !m.used.Swap(true) || len(start.Taken) > 0 { // a prelude reads from this very image
		return plan.Make(ctx, job)
	}
	runtime := job.Runtime()
	// The summary names each image's source, and a plan asks only whether all of its runs have records.
	labels := record.Labels(runtime.Labels)
	delete(labels, ProvenanceKey)
	kept := &keptPlan{key: fmt.Sprintf("%q %q %t", job.Found.Fingerprint(), labels, record.ReadSummary(runtime.Labels).IsRecorded())}
	m.mu.Lock()
	earlier := m.plans
	m.mu.Unlock()
	if i := slices.IndexFunc(earlier, func(k *keptPlan) bool { return k.key == kept.key && start.FS.Matches(k.trace) }); i >= 0 {
		return earlier[i].plan, nil
	}
	var err error
	kept.trace = start.FS.StartTrace()
	kept.plan, err = plan.Make(ctx, job)
	if start.FS.StopTrace(); err != nil || kept.plan.AskedConfig {
		return kept.plan, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.plans = append([]*keptPlan{kept}, m.plans[:min(len(m.plans), plansKept-1)]...)
	return kept.plan, nil
}
