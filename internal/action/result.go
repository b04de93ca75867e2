package action

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/layerpatch/layerpatch/change"
)

// A ConflictError is a verdict on the code, not a failure to read it.
type ConflictError string

func (e ConflictError) Error() string { return string(e) }

// Conflictf formats a [ConflictError].
func Conflictf(format string, args ...any) error {
	return ConflictError(fmt.Sprintf(format, args...))
}

// IsConflict reports whether err is or wraps a [ConflictError].
func IsConflict(err error) bool {
	_, ok := errors.AsType[ConflictError](err)
	return ok
}

// Failed is what Apply returns for an error of either kind.
func Failed(err error) (Result, error) {
	if IsConflict(err) {
		return Result{Outcome: Conflict, Detail: err.Error()}, nil
	}
	return Result{}, err
}

// Changed is what Apply returns for edits.
func Changed(edits ...change.Change) (Result, error) {
	return Result{Outcome: Applied, Edits: edits}, nil
}

// Unchanged is what Apply returns for NotAffected or Conflict.
func Unchanged(outcome Outcome, format string, args ...any) (Result, error) {
	return Result{Outcome: outcome, Detail: fmt.Sprintf(format, args...)}, nil
}

// Found is what Apply returns when files show that the fix is in.
func Found(files []string, format string, args ...any) (Result, error) {
	return Result{Outcome: Already, Detail: fmt.Sprintf(format, args...), Files: files}, nil
}

// Fingerprint hashes a list of strings, numbers and booleans.
func Fingerprint(parts ...any) string {
	h := sha256.New()
	for _, part := range parts {
		text := fmt.Sprint(part)
		fmt.Fprintf(h, "%d:%s", len(text), text)
	}
	return fmt.Sprintf("sha256:%x", h.Sum(nil))
}
