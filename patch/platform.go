package patch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/manifest"
)

// absentPlatforms returns an ErrMissing for the chosen platforms that no image has, if there are any.
func (p *Patcher) absentPlatforms(images []*ImageReport) error {
	images = slices.DeleteFunc(slices.Clone(images), func(image *ImageReport) bool { return image.platform == nil })
	var absent, present []string
	for _, chosen := range p.opts.Platforms {
		if !slices.ContainsFunc(images, func(image *ImageReport) bool { return manifest.Satisfies(*image.platform, chosen) }) {
			absent = append(absent, chosen.String())
		}
	}
	if len(absent) == 0 || len(images) == 0 { // a directory has no platform
		return nil
	}
	for _, image := range images {
		present = append(present, image.Platform)
	}
	slices.Sort(present)
	return fmt.Errorf("%w: there is no image for %s, only for %s", ErrMissing, strings.Join(absent, ", "), strings.Join(slices.Compact(present), ", "))
}
