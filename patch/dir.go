package patch

import (
	"context"
	"fmt"

	"github.com/layerpatch/layerpatch/internal/disk"
	"github.com/layerpatch/layerpatch/internal/python"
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
	changes, err := p.plan(ctx, subject{fsys: dir, top: dir.Top, inPlace: true}, report.Images[0])
	if err != nil {
		return nil, err
	}
	if err := p.conclude(report); err != nil || p.opts.DryRun {
		return report, err
	}
	if err := locked.Write(ctx, changes); err != nil {
		return nil, err
	}
	return report, nil
}
