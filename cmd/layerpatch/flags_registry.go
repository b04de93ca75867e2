package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/internal/reghttp"
	"github.com/layerpatch/layerpatch/store"
	"github.com/layerpatch/layerpatch/store/cloudauth"
)

// registryFlags say how to reach images.
type registryFlags struct {
	common    store.Options
	src, dest account
	jobs      int

	from, to *store.Client // once they are made
}

// An account is who we are on one side.
type account struct{ authFile, creds string }

func (f *registryFlags) register(cmd *cobra.Command, writes bool) {
	flags := cmd.Flags()
	flags.IntVarP(&f.jobs, "jobs", "j", 0, "work on up to `N` layers at once (default 4 to 8, by the machine)")
	flags.BoolVar(&f.common.Insecure, "insecure", false, "allow plain HTTP and unverified TLS")
	flags.StringVar(&f.common.AuthFile, "authfile", "", "read credentials from `FILE` (default $REGISTRY_AUTH_FILE, or Docker's and Podman's)")
	flags.StringVar(&f.src.creds, "src-creds", "", "log in to the source as `USER:PASSWORD` (default $LAYERPATCH_SRC_CREDS)")
	if writes {
		flags.StringVar(&f.dest.creds, "dest-creds", "", "log in to the destination as `USER:PASSWORD` (default $LAYERPATCH_DEST_CREDS)")
		flags.StringVar(&f.src.authFile, "src-authfile", "", "read the source's credentials from `FILE`")
		flags.StringVar(&f.dest.authFile, "dest-authfile", "", "read the destination's credentials from `FILE`")
	}
	flags.StringVar(&f.common.CAFile, "ca-file", "", "also trust the certificates in `FILE`")
	flags.StringVar(&f.common.CertFile, "client-cert", "", "present the client certificate in `FILE`")
	flags.StringVar(&f.common.KeyFile, "client-key", "", "read the client certificate's key from `FILE`")
	flags.StringVar(&f.common.CertDir, "cert-dir", "", "use the *.crt, *.cert and *.key files in `DIR`")
	flags.DurationVar(&f.common.StallTimeout, "stall-timeout", reghttp.DefaultStallTimeout, "reconnect after this much silence")
}

// clients returns the clients for the source and the destination, which are one if the accounts are.
func (a *app) clients() (src, dest *store.Client, err error) {
	f := &a.registry
	if f.from == nil {
		f.from, f.to, err = a.connect()
	}
	return f.from, f.to, err
}

func (a *app) connect() (src, dest *store.Client, err error) {
	f := &a.registry
	if f.jobs < 0 || f.common.StallTimeout < 0 {
		return nil, nil, usagef("--jobs and --stall-timeout cannot be negative")
	}
	scanner, err := a.scanner()
	if err != nil {
		return nil, nil, err
	}
	connect := func(as account) (*store.Client, error) {
		opts := f.common
		opts.AuthFile, opts.Creds = cmp.Or(as.authFile, opts.AuthFile), as.creds
		opts.Jobs, opts.UserAgent, opts.Watch = f.jobs, "layerpatch/"+version(), a.console.Watch
		opts.Keychain, opts.Scanner = cloudauth.Keychain(), scanner
		opts.Stdin, opts.Stdout = a.stdin, a.stdout
		client, err := store.New(opts)
		if err != nil {
			return nil, usageError{err}
		}
		return client, nil
	}
	f.src.creds = cmp.Or(f.src.creds, os.Getenv("LAYERPATCH_SRC_CREDS"))
	f.dest.creds = cmp.Or(f.dest.creds, os.Getenv("LAYERPATCH_DEST_CREDS"))
	if src, err = connect(f.src); err != nil || f.dest == f.src {
		return src, src, err
	}
	dest, err = connect(f.dest)
	return src, dest, err
}
