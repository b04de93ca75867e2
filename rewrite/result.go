package rewrite

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
)

// A conflictError is an error that is a verdict on the code, not a failure to read it.
type conflictError string

func (e conflictError) Error() string { return string(e) }

func conflictf(format string, args ...any) error {
	return conflictError(fmt.Sprintf(format, args...))
}

func isConflict(err error) bool {
	_, ok := errors.AsType[conflictError](err)
	return ok
}

// failed is what Apply returns for an error of either kind.
func failed(err error) (Result, error) {
	if isConflict(err) {
		return Result{Outcome: Conflict, Detail: err.Error()}, nil
	}
	return Result{}, err
}

func applied(edits ...Edit) (Result, error) {
	return Result{Outcome: Applied, Edits: edits}, nil
}

func unchanged(outcome Outcome, format string, args ...any) (Result, error) {
	return Result{Outcome: outcome, Detail: fmt.Sprintf(format, args...)}, nil
}

// A File is the state of a regular file. A nil *File is an absent one.
type File struct {
	Content []byte
	Mode    fs.FileMode
}

// readFile returns nil for a file that does not exist.
func readFile(tree fs.FS, name string) (*File, error) {
	info, err := fs.Stat(tree, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, conflictf("%s is not a regular file", name)
	}
	if err := checkSize(name, info); err != nil {
		return nil, err
	}
	content, err := fs.ReadFile(tree, name)
	return &File{content, info.Mode().Perm()}, err
}

func checkSize(name string, info fs.FileInfo) error {
	if info.Size() > MaxFileSize {
		return fmt.Errorf("%s is over the limit of %d MiB for a file to patch", name, MaxFileSize>>20)
	}
	return nil
}

// fingerprint hashes a list of strings, numbers and booleans.
func fingerprint(parts ...any) string {
	h := sha256.New()
	for _, part := range parts {
		text := fmt.Sprint(part)
		fmt.Fprintf(h, "%d:%s", len(text), text)
	}
	return fmt.Sprintf("sha256:%x", h.Sum(nil))
}
