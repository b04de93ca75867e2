package store

import (
	"errors"
	"io"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/reghttp"
)

var (
	// ErrNotFound means that a tag, manifest or blob does not exist.
	ErrNotFound = reghttp.ErrNotFound
	// ErrDenied means that a registry refused the credentials, or the lack of them.
	ErrDenied = reghttp.ErrDenied
	// ErrClobber means that a tag exists and was not to be overwritten.
	ErrClobber = errors.New("the tag already exists")
	// ErrTagMoved means that someone else changed a tag while it was being worked on.
	ErrTagMoved = errors.New("the tag has moved")
)

// What a zero in Options stands for.
const (
	DefaultJobs         = 8
	DefaultStallTimeout = reghttp.DefaultStallTimeout
)

// Options say how to reach the places where images live.
type Options struct {
	// Insecure allows plain HTTP and unverified TLS. Loopback needs no flag for plain HTTP.
	Insecure bool
	// AuthFile is a Docker or Podman credentials file to use instead of the usual ones.
	AuthFile string
	// Creds is USER:PASSWORD, for the registries that this client is asked to open.
	Creds string
	// CAFile holds certificates to trust besides the system's.
	CAFile string
	// CertFile and KeyFile are a client certificate.
	CertFile, KeyFile string
	// CertDir holds *.crt, *.cert and *.key files, as Docker's certs.d/HOST does.
	CertDir string

	UserAgent string
	// StallTimeout is how long a connection may be silent before it is given up for a new one.
	StallTimeout time.Duration
	// Jobs is how many blobs are transferred at once. A layer's reader counts until it
	// ends or is closed. Blobs of up to a megabyte do not count: they are read at
	// once, and if Jobs is set, four times as many of them are uploaded at a time.
	Jobs int
	// Watch, if set, wraps every read of a layer that this client has opened, for a scan or
	// a copy. Close may be called on its result while a Read is under way.
	Watch func(desc v1.Descriptor, offset int64, r io.ReadCloser) io.ReadCloser

	// Stdin and Stdout are the archive named "-".
	Stdin  io.Reader
	Stdout io.Writer
}
