package store

import (
	"errors"
	"fmt"
	"io"
	"net/url"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// A foreignError is about a foreign layer: one whose descriptor has URLs, which
// runtimes fetch it from. Users rarely know that their image has one, so every error names it.
type foreignError struct {
	layer v1.Descriptor
	err   error
}

func (e *foreignError) Error() string { return fmt.Sprintf("%s: %s", foreignName(e.layer), e.err) }
func (e *foreignError) Unwrap() error { return e.err }

// aboutLayer names the layer in err, once, if it is a foreign one. Nil stays nil.
func aboutLayer(layer v1.Descriptor, err error) error {
	if err == nil || !descriptor.IsForeign(layer) || errors.As(err, new(*foreignError)) {
		return err
	}
	return &foreignError{layer, err}
}

// foreignName has only the host of the layer's address, since the rest may hold a password.
func foreignName(layer v1.Descriptor) string {
	name := "foreign layer " + layer.Digest.String()
	if address, err := url.Parse(layer.URLs[0]); err == nil && address.Host != "" {
		name += " from " + address.Host
	}
	return name
}

type foreignReader struct {
	io.ReadCloser
	layer v1.Descriptor
}

func (r foreignReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		return n, err
	}
	return n, aboutLayer(r.layer, err)
}
