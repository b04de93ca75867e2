package pyindex

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/wheel"
)

// ErrHash means that a wheel is not the one that was asked for.
var ErrHash = errors.New("wrong hash")

// A File is a wheel on this machine's disk.
type File struct {
	*wheel.Wheel
	// Link is where it came from.
	Link   Link
	SHA256 Hash
	Size   int64

	disk *os.File
}

// Open fetches a wheel, or takes it from the cache, and checks the link's hash.
func (c *Client) Open(ctx context.Context, l Link) (*File, error) {
	return c.files.get(ctx, fmt.Sprint(l.Path, l.url, l.Hash), func() (f *File, err error) {
		if l.Path == "" {
			f, err = c.fetch(ctx, l)
		} else if f, err = verified(l)(os.Open(l.Path)); l.Sought && errors.Is(err, fs.ErrNotExist) {
			f, err = c.seek(ctx, l)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", l.File, err)
		}
		if f.Wheel, err = wheel.Open(l.Name, f.disk, f.Size); err != nil {
			f.disk.Close()
		}
		return f, err
	})
}

// seek takes a wheel of the link's name and hash from the cache, or else from the sources.
func (c *Client) seek(ctx context.Context, l Link) (*File, error) {
	if f, err := verified(l)(c.opts.Cache.open(l.Hash)); err == nil {
		return f, nil
	}
	links, err := c.Find(ctx, l.Project)
	if err != nil {
		return nil, err
	}
	for _, found := range links {
		if found.File != l.File || found.Hash.Algorithm == l.Hash.Algorithm && found.Hash != l.Hash {
			continue
		}
		if found.Hash = l.Hash; found.Path != "" {
			return verified(found)(os.Open(found.Path))
		}
		return c.fetch(ctx, found)
	}
	return nil, errors.New("the lock file leaves out its URL, and no index has it with that hash; give the --index-url or the --install URL that the lock was made with, or put the wheel beside the lock")
}

// verified returns what measures the link's file once it is open. That closes a file with the wrong hash.
func verified(l Link) func(*os.File, error) (*File, error) {
	return func(disk *os.File, err error) (*File, error) {
		if err != nil {
			return nil, err
		}
		f := &File{Link: l, disk: disk}
		if f.Size, err = disk.Seek(0, io.SeekEnd); err == nil {
			f.SHA256, err = f.hash("sha256")
		}
		if err == nil && l.Hash != (Hash{}) {
			err = f.Check([]Hash{l.Hash})
		}
		if err != nil {
			disk.Close()
			return nil, err
		}
		return f, nil
	}
}

func (f *File) hash(algorithm string) (Hash, error) {
	if algorithm == f.SHA256.Algorithm {
		return f.SHA256, nil
	}
	sum := algorithms[algorithm].New()
	_, err := io.CopyBuffer(sum, io.NewSectionReader(f.disk, 0, f.Size), make([]byte, 256<<10))
	return Hash{algorithm, hex.EncodeToString(sum.Sum(nil))}, err
}

// Check fails with [ErrHash] unless the file has one of the hashes.
func (f *File) Check(allowed []Hash) error {
	var got Hash
	for _, want := range allowed {
		if want.Algorithm == got.Algorithm {
			continue
		}
		var err error
		if got, err = f.hash(want.Algorithm); err != nil || slices.Contains(allowed, got) {
			return err
		}
	}
	if len(allowed) == 1 {
		return fmt.Errorf("%w: it is %s, not %s", ErrHash, got, allowed[0])
	}
	return fmt.Errorf("%w: it is %s, which is none of the %d that are listed", ErrHash, got, len(allowed))
}

func (c *Client) fetch(ctx context.Context, l Link) (*File, error) {
	if f, err := verified(l)(c.opts.Cache.open(l.Hash)); err == nil {
		return f, nil
	}
	w, err := c.setup()
	if err != nil {
		return nil, err
	}
	d, err := c.opts.Cache.draft()
	if err != nil {
		return nil, err
	}
	defer d.abandon()
	zerolog.Ctx(ctx).Info().Str("wheel", l.File).Str("from", l.url.Host).Msg("downloading")
	if err := w.download(ctx, l, d.file); err != nil {
		d.file.Close()
		return nil, err
	}
	f, err := verified(l)(d.file, nil)
	if err == nil && l.Hash == f.SHA256 { // only then can a later run ask for it
		d.publish(f.SHA256)
	}
	return f, err
}

// download writes the wheel to a file. After a broken connection it asks for the rest.
func (w *web) download(ctx context.Context, l Link, to *os.File) error {
	header := http.Header{"Accept-Encoding": {"identity"}}
	var have, most int64
	return w.get(ctx, l.url, header, func(resp *http.Response) error {
		if resp.StatusCode == http.StatusOK {
			have = 0
		} else if !strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", have)) {
			return finalError{errors.New("the server sent another part of the file than was asked for")}
		}
		body := resp.Body
		if w.opts.Watch != nil {
			body = w.opts.Watch(l.File, resp.ContentLength, body)
			defer body.Close()
		}
		var err error
		if resp.ContentLength <= wheel.MaxSize {
			var n int64
			n, err = io.Copy(io.NewOffsetWriter(to, have), io.LimitReader(body, wheel.MaxSize+1-have))
			have += n
		}
		header.Set("Range", fmt.Sprintf("bytes=%d-", have))
		switch {
		case max(have, resp.ContentLength) > wheel.MaxSize:
			return finalError{fmt.Errorf("the file is over the limit of %d GiB", wheel.MaxSize>>30)}
		case err == nil:
			return to.Truncate(have)
		case have > most:
			most = have
			return advanceError{err}
		}
		return err
	})
}
