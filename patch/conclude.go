package patch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/rewrite"
)

// conclude sets Changed, and returns the error that the outcomes amount to.
func (p *Patcher) conclude(r *Report) error {
	if err := r.conflicts(); err != nil {
		return err
	}
	// If none of the chosen platforms is there, those that are may need the patch.
	allowed := p.opts.AllowMissing && (len(p.opts.Platforms) == 0 || slices.ContainsFunc(r.Images, (*ImageReport).searched))
	if err := r.Missing(); err != nil && !allowed {
		return err
	}
	if r.absent = p.absentPlatforms(r.Images); r.absent != nil && !p.opts.AllowAbsentPlatforms {
		return r.absent
	}
	r.Changed = slices.ContainsFunc(r.Images, func(image *ImageReport) bool { return image.Status == Patched || image.Status == Dropped })
	return nil
}

func (r *Report) conflicts() error {
	var errs []error
	for _, image := range r.Images {
		if image.Status == Failed && image.Reason != "" {
			errs = append(errs, fmt.Errorf("%w: %s", ErrConflict, image.Reason))
		}
		for _, o := range image.Outcomes {
			if o.Outcome != rewrite.Conflict {
				continue
			}
			where := o.Location
			if o.Package != "" {
				where = strings.TrimSpace(o.Package+" "+o.Version) + " at " + where
			}
			if len(r.Images) > 1 {
				where += " (" + image.Platform + ")"
			}
			gap := " "
			if strings.Contains(o.Detail, "\n") { // such a detail is laid out for lines of its own
				gap = "\n"
			}
			errs = append(errs, fmt.Errorf("%w: rule %s in %s:%s%s", ErrConflict, o.Rule, where, gap, o.Detail))
		}
	}
	return errors.Join(errs...)
}

// searched reports whether the rules were tried on the image.
func (r *ImageReport) searched() bool {
	return len(r.Outcomes)+len(r.Missing)+len(r.TakenOff) > 0 || r.Status == Unchanged
}

// Missing returns an ErrMissing for the rules that no image had a place for, if there are any.
func (r *Report) Missing() error {
	var searched int
	var everywhere []Missing
	var others []string
	for _, image := range r.Images {
		if !image.searched() {
			others = append(others, strings.TrimSpace(image.Platform+" ("+image.Reason+")"))
			continue
		}
		if searched++; searched == 1 {
			everywhere = slices.Clone(image.Missing)
		}
		everywhere = slices.DeleteFunc(everywhere, func(m Missing) bool {
			return !slices.ContainsFunc(image.Missing, func(here Missing) bool { return here.index == m.index })
		})
	}
	if searched == 0 {
		return fmt.Errorf("%w: found no Linux image to look into, only [%s]", ErrMissing, strings.Join(others, ", "))
	}

	var details []string
	rules := map[string][]string{}
	for _, m := range everywhere {
		if rules[m.Detail] == nil {
			details = append(details, m.Detail)
		}
		rules[m.Detail] = append(rules[m.Detail], m.Rule)
	}
	var errs []error
	for _, detail := range details {
		format := "%w: %s (needed by %s)"
		if everywhere[0].toRevert {
			format = "%w: cannot revert %[3]s: %[2]s"
		}
		errs = append(errs, fmt.Errorf(format, ErrMissing, detail, strings.Join(rules[detail], ", ")))
	}
	return errors.Join(errs...)
}
