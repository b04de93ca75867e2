package rewrite

import "errors"

// ErrInvalid matches, by [errors.Is], every error that is caused by a diff or a
// patch set: one that is missing, too large or malformed.
var ErrInvalid = errors.New("invalid patch set")

// An invalidError matches ErrInvalid without adding to the message.
type invalidError struct{ error }

func (e invalidError) Unwrap() []error { return []error{e.error, ErrInvalid} }
