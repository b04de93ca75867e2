package main

import (
	"errors"
	"fmt"

	"github.com/layerpatch/layerpatch/internal/mirror"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

const (
	exitOK          = 0
	exitUnpatched   = 1   // check: apply would change something
	exitUsage       = 2   // wrong usage, or an invalid patch set or config
	exitConflict    = 3   // a conflict, or nothing to patch
	exitIO          = 4   // the image could not be read or written
	exitInterrupted = 130 // as a shell has it for SIGINT
)

var (
	errUnpatched   = errors.New("not patched")
	errInterrupted = errors.New("interrupted")
)

// A usageError is a mistake on the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func exitCode(err error) int {
	_, isUsage := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errInterrupted):
		return exitInterrupted
	case isUsage, errors.Is(err, rewrite.ErrInvalid), errors.Is(err, mirror.ErrConfig):
		return exitUsage
	case errors.Is(err, patch.ErrConflict), errors.Is(err, patch.ErrMissing):
		return exitConflict
	case errors.Is(err, errUnpatched):
		return exitUnpatched
	}
	return exitIO
}
