package patch

import (
	"context"
	"fmt"

	"github.com/layerpatch/layerpatch/internal/disk"
	"github.com/layerpatch/layerpatch/internal/plan"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/takeoff"
)

// Dir patches a root file system, a venv or a conda environment on disk, in
// place. Nothing outside it is written, and a failure leaves every file as it was.
func (p *Patcher) Dir(ctx context.Context, path string) (*Report, error) {
	var locked *disk.Locked
	var dir *disk.Dir
	var err error
	if p.opts.DryRun {
		dir, err = disk.Open(path)
	} else if locked, err = disk.Lock(ctx, path); err == nil {
		defer locked.Close()
		dir = locked.Dir
	}
	if err != nil {
		return nil, err
	}
	if above, ok := python.RecordsAbove(dir, dir.Top); ok {
		return nil, fmt.Errorf("%w: the records of its files are outside it; name the environment, /%s", ErrConflict, above)
	}
	report := &Report{Images: []*ImageReport{{}}}
	start := &takeoff.Result{Subject: plan.Subject{FS: dir, Top: dir.Top}}
	start, err = p.takeOff(ctx, start, report.Images[0], func(choice takeoff.Choice) (*takeoff.Result, error) {
		return takeoff.FromDir(ctx, start.Subject, choice)
	})
	made := &plan.Plan{}
	if start != nil {
		made, err = p.plan(ctx, start, report.Images[0], func(job plan.Job) (*plan.Plan, error) { return plan.Make(ctx, job) })
	}
	if err != nil {
		return nil, err
	}
	if err := p.conclude(report); err != nil || p.opts.DryRun {
		return report, err
	}
	if err := locked.Write(ctx, made.Changes); err != nil {
		return nil, err
	}
	return report, nil
}
