package pyindex

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/layerpatch/layerpatch/internal/wheel"
)

// Preview returns a wheel's metadata, if it can without downloading the wheel:
// from the index (PEP 658), or else from ranges of the file. Nothing verifies
// it, so it serves to choose a wheel, and not to judge one.
func (c *Client) Preview(ctx context.Context, l Link) (m wheel.Metadata, err error) {
	if l.Path == "" {
		w, err := c.setup()
		if err != nil {
			return m, err
		}
		if m, err = w.preview(ctx, l); err == nil || errors.Is(err, wheel.ErrMetadata) {
			return m, err
		}
	}
	f, err := c.Open(ctx, l) // this names whatever is wrong
	if err != nil {
		return m, err
	}
	return f.Metadata, nil
}

func (w *web) preview(ctx context.Context, l Link) (m wheel.Metadata, err error) {
	if !l.hasMetadata {
		remote := &remoteFile{ctx: ctx, web: w, url: l.url}
		if err := remote.load(fmt.Sprintf("-%d", blockSize)); err != nil {
			return m, err
		}
		opened, err := wheel.Open(l.Name, remote, remote.size)
		if err != nil {
			return m, err
		}
		return opened.Metadata, nil
	}
	u := *l.url
	u.Path, u.RawPath = u.Path+".metadata", u.EscapedPath()+".metadata"
	var text []byte
	if err := w.get(ctx, &u, http.Header{}, func(resp *http.Response) (err error) {
		text, err = readAll(resp.Body, wheel.MaxMetadata)
		return err
	}); err != nil {
		return m, err
	}
	if m, err = wheel.ParseMetadata(text); err != nil {
		return m, fmt.Errorf("%w: %w", wheel.ErrMetadata, err)
	}
	return m, nil
}

const blockSize = 512 << 10

// A remoteFile reads a file by ranges, and keeps the last one. A zip file's table of contents is at its end.
type remoteFile struct {
	ctx          context.Context
	web          *web
	url          *url.URL
	size, offset int64
	block        []byte
}

func (f *remoteFile) load(span string) error {
	return f.web.get(f.ctx, f.url, http.Header{"Range": {"bytes=" + span}}, func(resp *http.Response) (err error) {
		if _, err := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &f.offset, new(int64), &f.size); err != nil {
			return finalError{errors.New("the server sends no ranges")}
		}
		f.block, err = readAll(resp.Body, blockSize)
		return err
	})
}

func (f *remoteFile) ReadAt(p []byte, offset int64) (n int, err error) {
	holds := func(at int64) bool { return at >= f.offset && at-f.offset < int64(len(f.block)) }
	for at := offset; n < len(p); at = offset + int64(n) {
		if !holds(at) && at < f.size {
			start := at - at%blockSize
			if err := f.load(fmt.Sprintf("%d-%d", start, start+blockSize-1)); err != nil {
				return n, err
			}
		}
		if !holds(at) {
			return n, io.EOF
		}
		n += copy(p[n:], f.block[at-f.offset:])
	}
	return n, nil
}
