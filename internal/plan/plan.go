// Package plan runs rules on a file system, and returns their outcomes and the
// changes to make. It writes nothing, and knows neither layers nor disks:
// apply, check, inspect and the dry run are all views of one plan.
//
// For each rule in turn it asks the action in every place (ask.go), weighs the
// answers against the image's records (weigh.go), refuses edits that Python would
// not run (vet.go), and puts the others on an overlay for the next rule (commit.go),
// unless they undo an earlier rule (order.go). Bytecode and package records follow
// at the end (finish.go).
package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/overlay"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/rewrite"
)

// A Subject is the files to patch.
type Subject struct {
	FS rootpath.FS
	// Top is the directory to search, and outside which nothing is changed.
	Top string
	// Image is the config of an image. It is nil for a directory, whose files are changed in place.
	Image *manifest.Config
}

// Survey walks the subject.
func (s Subject) Survey(ctx context.Context) (*python.Survey, error) {
	var config python.Config
	if image := s.Image; image != nil {
		r := image.Runtime
		config = python.Config{
			OS: image.OS, Architecture: image.Architecture, Variant: image.Variant,
			Env: r.Env, Entrypoint: r.Entrypoint, Cmd: r.Cmd, User: r.User, WorkingDir: rootpath.Absolute(rootpath.Clean(r.WorkingDir)),
		}
	}
	return python.Find(ctx, s.FS, s.Top, config)
}

// Runtime returns the image's settings. A directory has none.
func (s Subject) Runtime() manifest.Runtime {
	if s.Image == nil {
		return manifest.Runtime{}
	}
	return s.Image.Runtime
}

// A Job is what to plan.
type Job struct {
	Subject
	// Found is the subject's survey. A plan looks at nothing else but through the subject's FS.
	Found *python.Survey
	// Prelude comes before the rules, when earlier ones are taken off.
	Prelude Prelude
	Rules   []rewrite.Rule
	// Diffs asks for each source's change as a unified diff.
	Diffs bool
}

// A Prelude is changes that belong to no rule of the job. Their records are among them.
type Prelude struct {
	Changes  []change.Change
	Settings []manifest.Setting
	// Owners has the .dist-info whose RECORD is to list a new file.
	Owners map[string]string
	// Unlisted are files that do not exist, though a RECORD among the changes may list them.
	Unlisted []string
}

// A Plan is what the rules find, and the changes to make. It does not change once it is made.
type Plan struct {
	Outcomes []Outcome
	Missing  []Missing
	// wanted are the modules that the rules are about, for [Plan.LeftAlone].
	wanted []wanted

	// The rest is empty if a rule has a conflict.

	// Changes are for a layer or a directory. Files lists them for a report.
	Changes  []change.Change
	Files    []File
	Settings []manifest.Setting
	// AskedConfig says that a rule has looked at more of the config than a survey does.
	AskedConfig bool
}

// An Outcome is what one rule found in one place.
type Outcome struct {
	Rule             int // its index in the job
	Package, Version string
	Location         string // the directory that the package is imported from
	Outcome          action.Outcome
	Detail           string
	// Upstream says that the package's own RECORD vouches for the files that have the fix.
	Upstream bool
	Skipped  []string

	idle bool
}

// Missing says what a rule looked for in vain.
type Missing struct {
	Rule   int
	Detail string
}

// Failed reports whether a rule has a conflict.
func (p *Plan) Failed() bool {
	return slices.ContainsFunc(p.Outcomes, func(o Outcome) bool { return o.Outcome == action.Conflict })
}

// Make runs the job's rules.
func Make(ctx context.Context, job Job) (*Plan, error) {
	pl, err := run(ctx, job, nil)
	if err != nil {
		return nil, err
	}
	if pl.plan.Failed() && len(job.Rules) > 1 {
		found, err := unwind(ctx, job)
		if err == nil && len(found) > 0 {
			pl, err = run(ctx, job, found)
		}
		if err != nil {
			return nil, err
		}
	}
	pl.requireAnEffect()
	if !pl.plan.Failed() {
		if err := pl.vetLateCopies(ctx); err != nil {
			return nil, err
		}
		if err := pl.vetAll(ctx); err != nil {
			return nil, err
		}
	}
	if !pl.plan.Failed() {
		err = pl.finish(ctx)
	}
	return pl.plan, err
}

// A planner is a plan in the making.
type planner struct {
	Job
	plan    *Plan
	files   *overlay.FS
	current *python.Survey // of files; nil when a change has outdated it
	ledger  *record.Ledger
	unwound map[ruleAt][]string

	sitesAsked   map[int][]string  // the sites that there were when each rule ran
	fingerprints []string          // of the rules' actions
	edited       map[string]edited // every file that has changed, with removed trees spelled out
	unlisted     []string          // bytecode that went with a tree
}

// edited is what is known of a changed file.
type edited struct {
	outcome  int    // of the last rule to change it, or -1
	owner    string // the .dist-info that is to list it, if it is new
	prebuilt bool
	read     bool // by a rule, so that showing it costs nothing
}

func newPlanner(ctx context.Context, job Job) (*planner, error) {
	pl := &planner{Job: job, plan: &Plan{}, files: overlay.New(job.FS), edited: map[string]edited{}, sitesAsked: map[int][]string{}}
	pl.current = job.Found.Over(pl.files)
	if job.Image != nil {
		pl.Image = new(*job.Image)
	}
	for _, rule := range job.Rules {
		pl.fingerprints = append(pl.fingerprints, rule.Action.Fingerprint())
	}
	for _, c := range job.Prelude.Changes {
		if _, err := pl.write(c, edited{outcome: -1, owner: job.Prelude.Owners[c.Path], prebuilt: true}, nil); err != nil {
			return nil, err
		}
	}
	if err := pl.set(job.Prelude.Settings...); err != nil {
		return nil, err
	}
	if len(job.Prelude.Changes) > 0 {
		pl.current = nil // the records have changed too
	}
	survey, err := pl.survey(ctx)
	if err == nil {
		pl.ledger, err = record.Load(survey, pl.Runtime())
	}
	return pl, err
}

func run(ctx context.Context, job Job, unwound map[ruleAt][]string) (*planner, error) {
	pl, err := newPlanner(ctx, job)
	if err != nil {
		return nil, err
	}
	pl.unwound = unwound
	for i, rule := range job.Rules {
		if err := pl.runRule(ctx, i); err != nil {
			return nil, fmt.Errorf("rule %s: %w", rule.Name, err)
		}
	}
	return pl, nil
}

// runRule asks in every place before it changes any, so that two installations
// that share a file by a link both find it unpatched, and each gets a file of its own.
func (pl *planner) runRule(ctx context.Context, rule int) error {
	answers, missing, err := pl.ask(ctx, rule)
	if err != nil {
		return err
	}
	if answers, err = pl.weigh(ctx, rule, answers, missing); err != nil {
		return err
	}
	order := pl.ledger.NextOrder(true)
	for _, a := range answers {
		if a.Outcome == action.Applied {
			if err := a.failOn(pl.commit(ctx, rule, order, a)); err != nil {
				return err
			}
		}
		pl.plan.Outcomes = append(pl.plan.Outcomes, a.outcome(rule, pl.Top))
	}
	return pl.vetOrder(ctx, rule, answers)
}

// survey returns what is installed after the changes so far.
func (pl *planner) survey(ctx context.Context) (_ *python.Survey, err error) {
	if pl.current == nil {
		pl.current, err = Subject{pl.files, pl.Top, pl.Image}.Survey(ctx)
	}
	return pl.current, err
}
