package patch

import (
	"context"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Image returns img with the rules applied.
func (p *Patcher) Image(ctx context.Context, img v1.Image) (v1.Image, *Report, error) {
	job, err := p.newJob(img, nil)
	if err != nil {
		return nil, nil, err
	}
	if err := p.runJobs(ctx, []*imageJob{job}); err != nil {
		return nil, nil, err
	}
	report := &Report{Images: []*ImageReport{job.report}}
	if err := p.conclude(report); err != nil {
		return nil, report, err
	}
	if job.result == nil {
		return img, report, nil
	}
	if job.result.manifest, err = p.annotate(job.result.manifest, report); err != nil {
		return nil, nil, err
	}
	job.report.NewDigest = digestOf(job.result.manifest).String()
	return job.result, report, nil
}
