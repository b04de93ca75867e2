package store

import (
	"errors"
	"io"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/access"
	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/reghttp"
)

var (
	// ErrNotFound means that a tag, manifest or blob does not exist.
	ErrNotFound = descriptor.ErrNotFound
	// ErrDenied means that a registry refused the credentials, or the lack of them.
	ErrDenied = reghttp.ErrDenied
	// ErrClobber means that a tag exists and was not to be overwritten.
	ErrClobber = errors.New("the tag already exists")
	// ErrTagMoved means that someone else changed a tag while it was being worked on.
	ErrTagMoved = errors.New("the tag has moved")
)

// Access gives the credentials and certificates for registries. Its zero value uses
// the logins and certs.d directories of Docker and Podman. It has these fields:
//
//	Creds              "USER:PASSWORD", for every registry that the client opens
//	AuthFile           a Docker or Podman credentials file, in place of the usual ones
//	Keychain           an authn.Keychain for registries without a login, such as cloudauth.Keychain()
//	CAFile             certificates to trust besides the system's
//	CertFile, KeyFile  a client certificate
//	CertDir            a directory of *.crt, *.cert and *.key files
//	Insecure           true allows plain HTTP beyond loopback, and unverified TLS
type Access = access.Options

// Options say how to reach the places where images live. The zero value is ready to use.
type Options struct {
	Access

	// UserAgent is sent to registries. The default is "layerpatch".
	UserAgent string
	// StallTimeout is how long a connection may be silent before it is given up for a new one.
	// The default is 30 seconds.
	StallTimeout time.Duration
	// Jobs is how many blobs of over a megabyte are transferred at once; the default is 8.
	// A layer's reader counts as one until it ends or is closed. Smaller blobs are
	// read without a limit and, if Jobs is set, uploaded four to a job.
	Jobs int
	// Watch, if set, wraps every read of a layer that this client has opened, for a scan or
	// a copy. Close may be called on its result while a Read is under way. The descriptor of a
	// layer that goes to Scanner has only a size.
	Watch func(desc v1.Descriptor, offset int64, r io.ReadCloser) io.ReadCloser

	// Scanner, if set, makes the images of a Docker engine quicker to read.
	Scanner Scanner

	// Stdin and Stdout are the archive named "-".
	Stdin  io.Reader
	Stdout io.Writer
}
