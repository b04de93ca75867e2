package rewrite

import "github.com/layerpatch/layerpatch/internal/torch"

// Torch returns the built-in set of PyTorch fixes. Its rules decide by the code
// that they find, never by the version, since vendors build between releases.
func Torch() *Set {
	return &Set{
		Name: "torch",
		Rules: []Rule{
			{
				Name:    "idempotent-registration",
				Reason:  "torch.compile fails when a library makes two torch functions one object, which dynamo then registers twice",
				Package: "torch",
				Also:    []string{"compressed-tensors", "transformers", "spaces"},
				Action:  torch.IdempotentRegistration{},
			},
			{
				Name:    "cached-hash-pickle",
				Reason:  "unpickling a guard source with an init=False field raises TypeError, which breaks the precompile cache",
				Link:    "https://github.com/pytorch/pytorch/pull/175485",
				Package: "torch",
				Action:  torch.CachedHashPickle{},
			},
		},
	}
}
