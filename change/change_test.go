package change_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/change"
)

func ExampleWrite() {
	c := change.Write("etc/motd", []byte("Patched.\n"))
	fmt.Printf("%s: %d bytes, %.4x\n", c.Path, c.Content.Size, c.Content.SHA256[:])
	// Output: etc/motd: 9 bytes, 7f55d92e
}

func TestContentThatChangesAfterItWasMeasuredIsRefused(t *testing.T) {
	for later, want := range map[string]error{"abc": nil, "abd": change.ErrAltered, "ab": change.ErrAltered, "abcd": change.ErrAltered} {
		text := "abc"
		content, err := change.Measure(func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil })
		if err != nil {
			t.Fatal(err)
		}
		text = later
		if _, err := content.ReadAll(); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", later, err, want)
		}
	}
}
