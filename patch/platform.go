package patch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Chooses reports whether a platform is one of [Options.Platforms], or those are left open.
func (p *Patcher) Chooses(platform v1.Platform) bool {
	return len(p.opts.Platforms) == 0 || slices.ContainsFunc(p.opts.Platforms, func(chosen v1.Platform) bool { return satisfies(platform, chosen) })
}

var (
	// goArch translates the names that uname prints, which container runtimes take too.
	goArch = map[string]string{"aarch64": "arm64", "x86_64": "amd64", "x86-64": "amd64"}
	// baseline is the variant that an image has if it names none.
	baseline = map[string]string{"arm64": "v8", "amd64": "v1"}
)

func satisfies(platform, chosen v1.Platform) bool {
	chosen.Architecture = cmp.Or(goArch[chosen.Architecture], chosen.Architecture)
	platform.Architecture = cmp.Or(goArch[platform.Architecture], platform.Architecture)
	platform.Variant = cmp.Or(platform.Variant, baseline[platform.Architecture])
	return platform.Satisfies(chosen)
}

// absentPlatforms returns an ErrMissing for the chosen platforms that no image has, if there are any.
func (p *Patcher) absentPlatforms(images []*ImageReport) error {
	images = slices.DeleteFunc(slices.Clone(images), func(image *ImageReport) bool { return image.platform == nil })
	var absent, present []string
	for _, chosen := range p.opts.Platforms {
		if !slices.ContainsFunc(images, func(image *ImageReport) bool { return satisfies(*image.platform, chosen) }) {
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
