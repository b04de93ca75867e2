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

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/rewrite"
)

// Image returns img with the rules applied.
func (p *Patcher) Image(ctx context.Context, img v1.Image) (v1.Image, *Report, error) {
	c, err := p.newCandidate(img, nil)
	if err != nil {
		return nil, nil, err
	}
	if err := p.patchAll(ctx, []*candidate{c}); err != nil {
		return nil, nil, err
	}
	report := &Report{Images: []*ImageReport{c.report}}
	if err := p.conclude(report); err != nil {
		return nil, report, err
	}
	if c.result == nil {
		return img, report, nil
	}
	return c.result, report, nil
}

// A candidate is one image on its way through a Patcher.
type candidate struct {
	source   v1.Image
	manifest *v1.Manifest
	config   manifest.Config

	result *manifest.Image // nil if nothing changes
	report *ImageReport
}

// unknownOS is how BuildKit marks an attestation.
const unknownOS = "unknown"

// newCandidate reads an image's manifest and config. If the image is not one to
// patch, the report says why. The platform is what the index says of it, or nil.
func (p *Patcher) newCandidate(img v1.Image, platform *v1.Platform) (*candidate, error) {
	digest, err := img.Digest()
	if err != nil {
		return nil, err
	}
	c := &candidate{source: img, report: &ImageReport{Digest: digest.String()}}
	if c.manifest, err = img.Manifest(); err != nil {
		return nil, err
	}
	// Runtimes run an image whatever its artifactType says.
	isImage := c.manifest.Config.MediaType.IsConfig() && !slices.ContainsFunc(c.manifest.Layers, isNoFileSystem)
	if isImage {
		raw, err := img.RawConfigFile()
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(raw, &c.config); err != nil {
			return nil, fmt.Errorf("config of %s: %w", digest, err)
		}
		if platform == nil {
			platform = &v1.Platform{OS: c.config.OS, Architecture: c.config.Architecture, Variant: c.config.Variant}
		}
	}
	if platform != nil {
		c.report.Platform = platform.String()
	}
	if isImage && platform.OS != unknownOS {
		c.report.platform = platform
	}
	switch {
	case c.report.platform == nil:
		c.report.Reason = reasonNoImage
	case !manifest.IsChosen(*platform, p.opts.Platforms):
		c.report.Reason = reasonUnchosen
	case platform.OS == "windows":
		c.report.Reason = reasonWindows
	default:
		for _, run := range record.ReadSummary(c.config.Runtime.Labels).Runs() {
			c.report.Earlier = append(c.report.Earlier, Provenance{Version: run.Version, Source: run.Source, Rules: run.Rules})
		}
		return c, nil
	}
	c.report.Status = Carried
	return c, nil
}

// isNoFileSystem recognises the layers of artifacts that pose as images. A tar in
// a form that cannot be read is left to fail: carried over, the image would run unpatched.
func isNoFileSystem(desc v1.Descriptor) bool {
	return desc.MediaType != "" && !strings.Contains(string(desc.MediaType), "tar") && !desc.MediaType.IsLayer() && desc.MediaType != types.MediaType("application/octet-stream") ||
		desc.Annotations["containerd.io/snapshot/nydus-bootstrap"] != ""
}

// imagesAtOnce bounds the memory that a wide index takes.
const imagesAtOnce = 8

// patchAll patches images side by side. Those of a batch stay open together, and so share their scans.
func (p *Patcher) patchAll(ctx context.Context, candidates []*candidate) error {
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(c *candidate) bool { return c.report.Status != "" })
	for batch := range slices.Chunk(candidates, imagesAtOnce) {
		open := make([]*layer.FS, len(batch))
		group, ctx := errgroup.WithContext(ctx)
		for i, c := range batch {
			group.Go(func() (err error) {
				if open[i], err = p.open(ctx, c.source, p.layersToRead(c)); err == nil {
					err = p.patchImage(ctx, c, open[i])
				}
				if err != nil && len(candidates) > 1 {
					err = fmt.Errorf("%s: %w", c.report.Platform, err)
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

// layersToRead returns none if every rule changes only the config.
func (p *Patcher) layersToRead(c *candidate) []v1.Descriptor {
	needsFiles := func(rule rewrite.Rule) bool {
		_, needsNone := rule.Action.(interface{ NeedsNoFiles() })
		return !needsNone || rule.Package != "" || rule.OnRevision == rewrite.Replace
	}
	if p.opts.Revert != nil || p.opts.Replace || p.opts.Inventory || slices.ContainsFunc(p.rules, needsFiles) {
		return c.manifest.Layers
	}
	return nil
}

func (p *Patcher) open(ctx context.Context, img v1.Image, layers []v1.Descriptor) (*layer.FS, error) {
	if len(layers) > maxReadLayers {
		return nil, fmt.Errorf("%w of %d layers in an image", layer.ErrLimit, maxReadLayers)
	}
	// By the manifest, since Layers goes by the config in some implementations.
	blobs := make([]layer.Blob, len(layers))
	for i, desc := range layers {
		var err error
		if blobs[i], err = img.LayerByDigest(desc.Digest); err != nil {
			return nil, err
		}
	}
	return p.opts.Scanner.Open(ctx, blobs...)
}
