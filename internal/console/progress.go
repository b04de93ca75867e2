package console

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/rs/zerolog"
	"github.com/vbauerster/cupwriter"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

const (
	minBarSize  = 1 << 20          // smaller layers are done before a bar could be read
	logInterval = 30 * time.Second // between signs of life in a log
)

type progress struct {
	read    atomic.Int64
	nextLog atomic.Int64 // in Unix nanoseconds

	// Console.mu guards these.
	bars   *mpb.Progress
	screen *cupwriter.Writer
}

// BytesRead is how much of the layers has been read so far.
func (c *Console) BytesRead() int64 { return c.progress.read.Load() }

// Watch shows the progress of reading a layer from offset on.
func (c *Console) Watch(desc v1.Descriptor, offset int64, r io.ReadCloser) io.ReadCloser {
	return c.WatchFile(desc.Digest.Hex[:min(12, len(desc.Digest.Hex))], desc.Size-offset, r)
}

// WatchFile shows the progress of a download, of which size bytes are to come.
func (c *Console) WatchFile(name string, size int64, r io.ReadCloser) io.ReadCloser {
	c.progress.nextLog.CompareAndSwap(0, time.Now().Add(logInterval).UnixNano())
	w := &watched{ReadCloser: r, console: c}
	if c.live && c.opts.Level <= zerolog.InfoLevel && size >= minBarSize {
		w.bar = c.addBar(name, size)
	}
	return w
}

func (c *Console) addBar(name string, size int64) *mpb.Bar {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.progress.bars == nil {
		c.progress.screen = cupwriter.New(c.stderr, false)
		c.progress.bars = mpb.New(mpb.WithConsoleWriter(c.progress.screen), mpb.WithWidth(40))
	}
	return c.progress.bars.New(size, mpb.BarStyle(), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(name)),
		mpb.AppendDecorators(
			decor.Counters(decor.SizeB1000(0), "% .1f / % .1f", decor.WCSyncWidth),
			decor.AverageSpeed(decor.SizeB1000(0), "% .0f", decor.WCSyncSpace),
			decor.AverageETA(decor.ET_STYLE_GO, decor.WCSyncSpace),
			decor.Name(" left"),
		))
}

// Settle takes the progress bars off the screen.
func (c *Console) Settle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.progress.bars == nil {
		return
	}
	c.progress.bars.Shutdown()
	c.progress.bars = nil
	// The codes that erase the bars, and any log lines since the last frame, wait here for a next one.
	_ = c.progress.screen.Flush(0)
}

type watched struct {
	io.ReadCloser
	console *Console
	bar     *mpb.Bar
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	c := w.console
	total := c.progress.read.Add(int64(n))
	if w.bar != nil {
		w.bar.IncrBy(n)
	} else if due, now := c.progress.nextLog.Load(), time.Now(); !c.live && now.UnixNano() > due &&
		c.progress.nextLog.CompareAndSwap(due, now.Add(logInterval).UnixNano()) {
		c.Log.Info().Str("read", humanize.Bytes(uint64(total))).Msg("reading")
	}
	return n, err
}

func (w *watched) Close() error {
	if w.bar != nil {
		w.bar.Abort(true)
	}
	return w.ReadCloser.Close()
}
