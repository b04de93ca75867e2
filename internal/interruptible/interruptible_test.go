package interruptible

import (
	"context"
	"errors"
	"io"
	"testing"
)

func TestCallReturnsWhileItsJobIsBlocked(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r, w := io.Pipe()
	defer w.Close()
	_, err := Call(ctx, func() ([]byte, error) { cancel(); return io.ReadAll(r) })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Call: got %v", err)
	}
	if _, err := Reader(ctx, r).Read(make([]byte, 1)); !errors.Is(err, context.Canceled) {
		t.Errorf("Reader: got %v", err)
	}
}
