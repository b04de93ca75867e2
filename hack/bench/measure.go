package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// A measurement is what one run cost. Sizes are in bytes.
type measurement struct {
	elapsed      time.Duration
	cpu          float64 // seconds
	memory, disk int64
	read         int64
	cache, image int64
}

func (m measurement) cachePercent() float64 { return 100 * float64(m.cache) / float64(m.image) }

// shell runs a script in the trial's directory, and keeps what it prints.
func (t *trial) shell(ctx context.Context, script string, wrapper ...string) error {
	args := slices.Concat(wrapper, []string{"sh", "-ec", script})
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = t.dir, t.environment(), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w\n%s", err, &stderr)
	}
	t.stdout = stdout.String()
	return nil
}

// measure runs a script under GNU time. Our own wait4 would not do: Linux counts
// this process's memory towards the peak of a child that Go starts.
func (t *trial) measure(ctx context.Context, script string) (measurement, error) {
	// The last contender's writes must not be flushed on this one's time.
	if err := t.shell(ctx, "sync -f ."); err != nil {
		return measurement{}, err
	}
	usageFile := filepath.Join(t.dir, "usage")
	sentBefore, err := t.site.bytesSent()
	if err != nil {
		return measurement{}, err
	}
	start := time.Now()
	if err := t.shell(ctx, script, "time", "--output", usageFile, "--format", "%U %S %M %O"); err != nil {
		return measurement{}, err
	}
	m := measurement{elapsed: time.Since(start), image: t.imageSize()}
	sent, err := t.site.bytesSent()
	if err != nil {
		return measurement{}, err
	}
	m.read = sent - sentBefore

	usage, err := os.ReadFile(usageFile)
	if err != nil {
		return measurement{}, err
	}
	var user, system float64
	var kibibytes, sectors int64
	if _, err := fmt.Sscan(string(usage), &user, &system, &kibibytes, &sectors); err != nil {
		return measurement{}, fmt.Errorf("time printed %q: %w", usage, err)
	}
	m.cpu, m.memory, m.disk = user+system, kibibytes*1024, sectors*512
	m.cache, err = sizeOf(t.cache)
	return m, err
}

func sizeOf(dir string) (total int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	return total, err
}
