package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/layerpatch/layerpatch/internal/ocifile"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

func content(i int) string { return strings.Repeat(fmt.Sprint("layer ", i, "\n"), 10) }

// newCursor returns a cursor over n files, their outline, and the count of saves.
func newCursor(t *testing.T, n int) (*cursor, ocifile.Outline, *int) {
	t.Helper()
	var entries []testimage.Entry
	for i := range n {
		entries = append(entries, testimage.File(fmt.Sprint(i, "/layer.tar"), content(i)))
	}
	archive, saves := testimage.Tar(entries...), new(int)
	outline, err := ocifile.ReadOutline(t.Context(), bytes.NewReader(archive), func(io.Reader, int64) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	return &cursor{save: func() (io.ReadCloser, error) { *saves++; return io.NopCloser(bytes.NewReader(archive)), nil }}, outline, saves
}

func TestWaitingReadersShareAnArchive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, outline, saves := newCursor(t, 30)
		first, err := c.open(t.Context(), outline[12], 0)
		if err != nil {
			t.Fatal(err)
		}
		var readers sync.WaitGroup
		for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(len(outline)) {
			readers.Go(func() {
				r, err := c.open(t.Context(), outline[i], int64(i))
				if err != nil {
					t.Error(err)
				} else if got, err := io.ReadAll(r); string(got) != content(i)[i:] {
					t.Errorf("file %d is %q: %v", i, got, err)
				}
			})
		}
		ctx, cancel := context.WithCancel(t.Context())
		readers.Go(func() {
			if _, err := c.open(ctx, outline[0], 0); !errors.Is(err, context.Canceled) {
				t.Errorf("a cancelled reader got %v", err)
			}
		})
		synctest.Wait()
		cancel()
		synctest.Wait()
		first.Close()
		if readers.Wait(); *saves != 2 {
			t.Errorf("%d saves, want one for the files after the first reader's and one for the rest", *saves)
		}
	})
}

func TestReadersThatComeWhileTheEngineStartsShareOneArchive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, outline, saves := newCursor(t, 5)
		save := c.save
		c.save = func() (io.ReadCloser, error) { time.Sleep(time.Minute); return save() }
		var readers sync.WaitGroup
		for _, file := range slices.Backward(outline) {
			readers.Go(func() {
				if r, err := c.open(t.Context(), file, 0); err != nil || r.Close() != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		if readers.Wait(); *saves != 1 {
			t.Errorf("%d saves", *saves)
		}
	})
}
