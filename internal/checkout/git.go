package checkout

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// A gitError is a run of git that ended with a status other than 0.
type gitError struct {
	status  int
	message string
}

func (e gitError) Error() string { return e.message }

// git runs a command in dir, and returns the fields of its output, which it must end with NUL.
// The command writes nothing, and a partial clone fetches nothing for it.
func git(ctx context.Context, dir, stdin string, args ...string) ([]string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", dir, "-c", "core.fsmonitor=false"}, args...)...)
	cmd.Env = append(os.Environ(), "GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_TERMINAL_PROMPT=0")
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case exited:
		return nil, gitError{exit.ExitCode(), fmt.Sprintf("git %s: %s", args[0], strings.TrimSpace(stderr.String()))}
	case err != nil:
		return nil, fmt.Errorf("reading a checkout takes git: %w", err)
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 }), nil
}

// foundNothing reports whether git has answered a question with "no", which it does by the status 1.
func foundNothing(err error) bool {
	failure, ok := errors.AsType[gitError](err)
	return ok && failure.status == 1
}

// The modes of git's trees.
const (
	modeFile       = "100644"
	modeExecutable = "100755"
	modeLink       = "120000"
	modeSubmodule  = "160000"
)

// A blob is a state of a file as git names it.
type blob struct{ mode, id string }

// blobID returns git's name for size bytes of content. The name like shows which hash the repository uses.
func blobID(like string, size int64, content io.Reader) (string, error) {
	h := sha1.New()
	if len(like) == 2*sha256.Size {
		h = sha256.New()
	}
	fmt.Fprintf(h, "blob %d\x00", size)
	_, err := io.Copy(h, content)
	return fmt.Sprintf("%x", h.Sum(nil)), err
}

// treeOf returns the files that a commit has below dir.
func treeOf(ctx context.Context, dir, commit string) (map[string]blob, error) {
	lines, err := git(ctx, dir, "", "ls-tree", "-r", "-z", commit)
	tree := make(map[string]blob, len(lines))
	for _, line := range lines {
		header, name, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(header); len(fields) == 3 {
			tree[name] = blob{fields[0], fields[2]}
		}
	}
	return tree, err
}
