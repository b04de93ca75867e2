package patch

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/rewrite"
)

// An imageJob is one image on its way through a Patcher.
type imageJob struct {
	source   v1.Image
	manifest *v1.Manifest
	config   imageConfig

	result *patchedImage // nil if nothing changes
	report *ImageReport
}

// imageConfig is the little of a config that decides anything here.
// v1.ConfigFile would refuse images over fields that do not.
type imageConfig struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Variant      string `json:"variant"`
	Config       struct {
		Env        []string
		WorkingDir string
		Labels     map[string]string
	} `json:"config"`
}

// unknownOS is how BuildKit marks an attestation.
const unknownOS = "unknown"

// newJob reads an image's manifest and config. If the image is not one to
// patch, the job's report says why. The platform is the index's word for it, or nil.
func (p *Patcher) newJob(img v1.Image, platform *v1.Platform) (*imageJob, error) {
	digest, err := img.Digest()
	if err != nil {
		return nil, err
	}
	job := &imageJob{source: img, report: &ImageReport{Digest: digest.String()}}
	if job.manifest, err = img.Manifest(); err != nil {
		return nil, err
	}
	// Runtimes run an image whatever its artifactType says.
	isImage := job.manifest.Config.MediaType.IsConfig() && !slices.ContainsFunc(job.manifest.Layers, isNoFileSystem)
	if isImage {
		raw, err := img.RawConfigFile()
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(raw, &job.config); err != nil {
			return nil, fmt.Errorf("config of %s: %w", digest, err)
		}
		if platform == nil {
			platform = &v1.Platform{OS: job.config.OS, Architecture: job.config.Architecture, Variant: job.config.Variant}
		}
	}
	if platform != nil {
		job.report.Platform = platform.String()
	}
	if isImage && platform.OS != unknownOS {
		job.report.platform = platform
	}
	switch {
	case job.report.platform == nil:
		job.report.Reason = reasonNoImage
	case !p.Chooses(*platform):
		job.report.Reason = reasonUnchosen
	case platform.OS == "windows":
		job.report.Reason = reasonWindows
	default:
		job.report.Earlier = readProvenance(job.config.Config.Labels[ProvenanceKey])
		return job, nil
	}
	job.report.Status = Carried
	return job, nil
}

// isNoFileSystem recognises the layers of artifacts that pose as images. One
// that is a tar in a form that cannot be read is left to fail: carried over, it
// would run unpatched.
func isNoFileSystem(desc v1.Descriptor) bool {
	return desc.MediaType != "" && !strings.Contains(string(desc.MediaType), "tar") && !desc.MediaType.IsLayer() && desc.MediaType != types.MediaType("application/octet-stream") ||
		desc.Annotations["containerd.io/snapshot/nydus-bootstrap"] != ""
}

// imagesAtOnce bounds the memory that a wide index takes.
const imagesAtOnce = 8

// runJobs patches images side by side. Those of a batch stay open together, and so share their scans.
func (p *Patcher) runJobs(ctx context.Context, jobs []*imageJob) error {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(job *imageJob) bool { return job.report.Status != "" })
	for batch := range slices.Chunk(jobs, imagesAtOnce) {
		open := make([]*layer.FS, len(batch))
		group, ctx := errgroup.WithContext(ctx)
		for i, job := range batch {
			group.Go(func() (err error) {
				if open[i], err = p.open(ctx, job); err == nil {
					err = p.runJob(ctx, job, open[i])
				}
				if err != nil && len(jobs) > 1 {
					err = fmt.Errorf("%s: %w", job.report.Platform, err)
				}
				return err
			})
		}
		err := group.Wait()
		for _, fsys := range open {
			if fsys != nil {
				fsys.Close()
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// maxReadLayers is the depth at which containerd and Podman give up.
const maxReadLayers = 500

func (p *Patcher) open(ctx context.Context, job *imageJob) (*layer.FS, error) {
	if len(job.manifest.Layers) > maxReadLayers {
		return nil, fmt.Errorf("%w of %d layers in an image", layer.ErrLimit, maxReadLayers)
	}
	// By the manifest, since Layers goes by the config in some implementations.
	blobs := make([]layer.Blob, len(job.manifest.Layers))
	for i, desc := range job.manifest.Layers {
		var err error
		if blobs[i], err = job.source.LayerByDigest(desc.Digest); err != nil {
			return nil, err
		}
	}
	return p.opts.Scanner.Open(ctx, blobs...)
}

func (p *Patcher) runJob(ctx context.Context, job *imageJob, fsys *layer.FS) error {
	report := job.report
	changes, err := p.plan(ctx, subject{fsys: fsys, top: ".", importPath: job.config.importPath()}, report)
	if err != nil {
		return err
	}
	record := Provenance{Version: provenanceVersion, Source: report.Digest}
	for i, o := range report.Outcomes {
		ours := slices.ContainsFunc(report.Earlier, func(earlier Provenance) bool { return slices.Contains(earlier.Rules, o.Rule) })
		report.Outcomes[i].Upstream = o.Outcome == rewrite.Already && !ours
		if o.Outcome == rewrite.Applied && !slices.Contains(record.Rules, o.Rule) {
			record.Rules = append(record.Rules, o.Rule)
		}
	}
	if len(changes) == 0 || p.opts.DryRun {
		return nil
	}
	top, err := fsys.Layer(ctx, changes)
	if err != nil {
		return err
	}
	return job.appendLayer(describe(top), record, p.opts.Created)
}

// importPath lists the directories that the config puts on Python's path.
func (c imageConfig) importPath() []string {
	workDir := rootpath.Clean(c.Config.WorkingDir)
	dirs := []string{workDir}
	for _, variable := range c.Config.Env {
		if value, ok := strings.CutPrefix(variable, "PYTHONPATH="); ok {
			for dir := range strings.SplitSeq(value, ":") {
				dirs = append(dirs, rootpath.Join(workDir, dir))
			}
		}
	}
	return dirs
}
