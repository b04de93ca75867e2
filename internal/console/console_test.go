package console

import (
	"errors"
	"io"
	"strings"
	"testing"
	"unicode"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const hostile = "a\x1b]0;title\x07\u009b2J\r\u202e\x9b\n::error::b ##[error]c"

func TestTextFromAnImageStaysText(t *testing.T) {
	for _, json := range []bool{false, true} {
		var out strings.Builder
		c := New(&out, &out, Options{JSON: json})
		c.Log.Info().Str("path", hostile).Strs("paths", []string{hostile}).Msg("found")
		c.Error(errors.New(hostile))
		out.WriteString(c.Table([]string{"NAME"}, [][]string{{hostile}}))

		text := out.String()
		obeyed := func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
		if strings.ContainsFunc(text, obeyed) || strings.Contains(text, "##[") || strings.Count(text, "title") != 4 {
			t.Errorf("JSON %t: got %q", json, text)
		}
		for line := range strings.Lines(text) {
			if strings.HasPrefix(strings.TrimSpace(line), "::") {
				t.Errorf("JSON %t: a runner would obey %q", json, line)
			}
		}
	}
}

func TestOutputToAPipeIsExact(t *testing.T) {
	var out strings.Builder
	if err := New(&out, nil, Options{}).Print(hostile); err != nil || out.String() != hostile {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestALogLineBetweenFramesIsNotLost(t *testing.T) {
	var out strings.Builder
	c := New(nil, &out, Options{})
	c.live = true
	layer := c.Watch(v1.Descriptor{Size: minBarSize}, 0, io.NopCloser(strings.NewReader("")))
	c.Log.Info().Msg("applied")
	layer.Close()
	if c.Settle(); !strings.Contains(out.String(), "applied") {
		t.Errorf("got %q", out.String())
	}
}
