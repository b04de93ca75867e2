package reghttp

import (
	"errors"
	"io"
	"io/fs"
	"sync"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// A sourceError is a failure to read what was to be uploaded, and no fault of the destination.
type sourceError struct{ error }

func (e *sourceError) Error() string { return "read the source: " + e.error.Error() }
func (e *sourceError) Unwrap() error { return e.error }

// A feed gives a range of a blob to the requests of one try. It opens the source
// only when a request starts to send its body. It also cuts an old body off, since
// net/http may go on reading one after it has returned the response.
type feed struct {
	open           descriptor.Opener
	offset, length int64

	mu      sync.Mutex
	current *feedBody
	source  io.ReadCloser // of current, once it is read
	err     error
}

// body returns a new body, and ends the one before.
func (f *feed) body() io.ReadCloser {
	body := &feedBody{feed: f, left: f.length}
	f.replace(body)
	return io.NopCloser(body)
}

// finish ends the last body, and returns how the source failed.
func (f *feed) finish() error {
	f.replace(nil)
	return f.err // without the lock: only a current body changes it, and there is none
}

func (f *feed) replace(body *feedBody) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.source != nil {
		f.source.Close()
	}
	f.current, f.source = body, nil
}

func (f *feed) sourceFor(body *feedBody) (io.Reader, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current != body {
		return nil, fs.ErrClosed
	}
	if f.source == nil {
		source, err := f.open(f.offset)
		if err != nil {
			f.err = err
			return nil, err
		}
		f.source = source
	}
	return f.source, nil
}

func (f *feed) fail(body *feedBody, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current == body {
		f.err = err
	}
}

type feedBody struct {
	feed *feed
	left int64
}

func (b *feedBody) Read(p []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	source, err := b.feed.sourceFor(b)
	if err != nil {
		return 0, err
	}
	n, err := source.Read(p[:min(int64(len(p)), b.left)])
	if b.left -= int64(n); b.left == 0 || err == nil {
		return n, nil
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	b.feed.fail(b, err)
	return n, err
}
