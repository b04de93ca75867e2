package access

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/docker/docker-credential-helpers/client"
	"github.com/docker/docker-credential-helpers/credentials"
	"github.com/google/go-containerregistry/pkg/authn"
)

// helperTimeout leaves a person the time to unlock a keychain.
const helperTimeout = 2 * time.Minute

// askHelper runs docker-credential-HELPER.
func askHelper(ctx context.Context, helper, host string) (authn.AuthConfig, error) {
	program := "docker-credential-" + helper
	if strings.ContainsAny(helper, `/\`) {
		return authn.AuthConfig{}, fmt.Errorf("%q is not the name of a program on PATH", program)
	}
	if host == dockerHub {
		host = authn.DefaultAuthKey
	}
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	run := &helperRun{}
	found, err := client.Get(func(args ...string) client.Program {
		run.cmd = exec.CommandContext(ctx, program, args...)
		run.cmd.WaitDelay = 200 * time.Millisecond // its children may keep the pipe open
		return run
	}, host)
	switch {
	case credentials.IsErrCredentialsNotFound(err):
		return authn.AuthConfig{}, nil
	case err != nil && run.err != nil: // err itself quotes the output, which may hold a secret
		return authn.AuthConfig{}, fmt.Errorf("%s get: %w", program, run.err)
	case err != nil:
		return authn.AuthConfig{}, fmt.Errorf("%s get: the answer is not valid JSON", program)
	case found.Username == "<token>":
		return authn.AuthConfig{IdentityToken: found.Secret}, nil
	}
	return authn.AuthConfig{Username: found.Username, Password: found.Secret}, nil
}

// A helperRun is a client.Program that can be cancelled.
type helperRun struct {
	cmd *exec.Cmd
	err error
}

func (h *helperRun) Input(in io.Reader) { h.cmd.Stdin = in }

func (h *helperRun) Output() (out []byte, err error) {
	out, h.err = h.cmd.Output()
	return out, h.err
}
