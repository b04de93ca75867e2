// Package patch patches the Python code in container images. It takes an image
// or an index and returns another, with one small layer on top of each patched
// image. It pushes nothing: write the result with go-containerregistry, as any
// other.
//
// Every installation of a package is patched, the bytecode that could hide the
// change is removed, and package records get the new hashes. The same image and
// rules give the same digest on any machine. If there is nothing to change, the
// result is the image itself.
package patch

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/suggest"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/rewrite"
)

var (
	// ErrConflict means that a rule met code that it cannot patch.
	ErrConflict = errors.New("conflict")
	// ErrMissing means that what a rule patches is nowhere in the image, or a chosen platform in the index.
	ErrMissing = errors.New("nothing to patch")
)

// Options configure a Patcher. The zero value applies the built-in torch set.
type Options struct {
	// Sets are applied in order. None means [rewrite.Torch].
	Sets []*rewrite.Set
	// Skip turns rules off by name.
	Skip []string
	// Replace puts each rule in the place of any earlier one of its name, as if that had never been applied.
	Replace bool
	// Revert, if it is not nil, takes earlier patches off, and applies no sets.
	Revert *Revert
	// AllowMissing lets rules find nothing to patch, while the others still apply.
	// [Report.Missing] then has the error.
	AllowMissing bool

	// Platforms chooses the images of an index to patch. None means all.
	// The others are carried over as they are, unless DropOthers is set.
	Platforms  []v1.Platform
	DropOthers bool
	// AllowAbsentPlatforms lets the source lack some of Platforms, though not all.
	// [Report.AbsentPlatforms] then has the error.
	AllowAbsentPlatforms bool

	// Scanner reads layers. Nil means one without a cache.
	Scanner *layer.Scanner

	// Created dates a patched image. Zero keeps the image's own date.
	Created time.Time

	// DryRun changes nothing, and puts a diff of the sources in the report.
	DryRun bool
	// Inventory puts the Python environments, their packages and the earlier patches in the report.
	Inventory bool
}

// A Revert says which patches to take off. If layerpatch's layers are on top and
// all go, the result has the digest of the image that they were applied to.
type Revert struct {
	// Rules are names, as in [ImageReport.Patches]. None means all.
	Rules []string
}

// A Patcher applies patch sets. It is safe for concurrent use, and quicker for
// an image that is like one that it has patched lately.
type Patcher struct {
	opts  Options
	rules []rewrite.Rule
	memo  *memo
}

// New returns a Patcher, or an error if a rule has no action, or if Skip names something that is no rule or leaves none.
func New(opts Options) (*Patcher, error) {
	if opts.Revert != nil {
		opts.Sets = nil
	} else if len(opts.Sets) == 0 {
		opts.Sets = []*rewrite.Set{rewrite.Torch()}
	}
	if opts.Scanner == nil {
		opts.Scanner = layer.NewScanner(layer.Cache{}, 0)
	}
	p := &Patcher{opts: opts, memo: new(memo)}
	var names []string
	seen := map[string]bool{}
	for _, set := range opts.Sets {
		if set == nil {
			return nil, errors.New("a patch set is nil")
		}
		for _, rule := range set.Rules {
			if value := reflect.ValueOf(rule.Action); !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
				return nil, fmt.Errorf("rule %q has no action", rule.Name)
			}
			// Two sets may include a third.
			id := (&rewrite.Set{Rules: []rewrite.Rule{rule}}).Fingerprint()
			if seen[id] {
				continue
			}
			seen[id] = true
			names = append(names, rule.Name)
			if !slices.Contains(opts.Skip, rule.Name) {
				p.rules = append(p.rules, rule)
			}
		}
	}
	for _, name := range opts.Skip {
		if slices.Contains(names, name) {
			continue
		}
		if near := suggest.Nearest(name, names); near != "" {
			return nil, fmt.Errorf("there is no rule %q to skip; did you mean %s?", name, near)
		}
		return nil, fmt.Errorf("there is no rule %q to skip; the rules are %s", name, strings.Join(names, ", "))
	}
	if len(p.rules) == 0 && len(opts.Skip) > 0 {
		return nil, errors.New("every rule is skipped, so nothing would be patched")
	}
	return p, nil
}
