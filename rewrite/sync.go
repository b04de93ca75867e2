package rewrite

import (
	"context"
	"fmt"

	"github.com/layerpatch/layerpatch/internal/checkout"
)

// SyncOptions are the settings of [Sync]. Their globs match paths of the checkout.
type SyncOptions struct {
	// Exclude leaves files as the image has them.
	Exclude []string
	// JIT names the package's kernel sources that are compiled at run time, and so need no rebuild.
	JIT []string
	// KeepBinaries accepts a checkout whose C, C++ or CUDA sources differ from those of the installed version.
	KeepBinaries bool
}

// Sync returns the rule that makes the sources of installed packages those of a git
// checkout, with its edits and untracked files. It reads the checkout's state
// once, so call it again after an edit. The rule is named after the project, as
// in "sync-vllm", and replaces an earlier one of that name.
//
// It needs git on the PATH. Its errors match [ErrInvalid].
func Sync(ctx context.Context, dir string, opts SyncOptions) (Rule, error) {
	var sync checkout.Sync
	var err error
	if sync.Exclude, err = sync.Exclude.With(opts.Exclude...); err != nil {
		return Rule{}, invalidError{fmt.Errorf("exclude: %w", err)}
	}
	if sync.JIT, err = sync.JIT.With(opts.JIT...); err != nil {
		return Rule{}, invalidError{fmt.Errorf("jit: %w", err)}
	}
	if sync.Checkout, err = checkout.Open(ctx, dir); err != nil {
		return Rule{}, invalidError{err}
	}
	sync.KeepBinaries = opts.KeepBinaries
	return Rule{Name: "sync-" + sync.Name(), Action: sync, OnRevision: Replace}, nil
}

func (l *loader) buildSync(r ruleYAML, dir string) (Action, error) {
	if r.Sync == "" {
		return nil, r.Errorf("sync", `"sync" takes the directory of a checkout`)
	}
	rule, err := Sync(context.Background(), resolve(dir, r.Sync), SyncOptions{
		Exclude:      append(r.Exclude, l.opts.Exclude...),
		JIT:          append(r.JIT, l.opts.JIT...),
		KeepBinaries: r.KeepBinaries || l.opts.KeepBinaries,
	})
	if err != nil {
		return nil, r.Errorf("sync", "%w", err)
	}
	return rule.Action, nil
}
