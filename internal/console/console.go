// Package console is the command's voice: logs, errors and progress on
// standard error, and results on standard output. Text from an image or a user
// passes through it as text, never as control codes.
package console

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/layerpatch/layerpatch/internal/terminal"
)

// Options say how much to tell, and how.
type Options struct {
	JSON  bool
	Level zerolog.Level
}

// A Console writes to standard output and standard error.
type Console struct {
	Log zerolog.Logger

	stdout, stderr io.Writer
	opts           Options
	live           bool // a person is watching standard error

	mu       sync.Mutex
	progress progress
}

// New returns a Console. It uses colour and progress bars only on a terminal.
func New(stdout, stderr io.Writer, opts Options) *Console {
	c := &Console{stdout: stdout, stderr: stderr, opts: opts}
	c.live = terminal.Is(stderr) && !opts.JSON && os.Getenv("TERM") != "dumb"
	var out io.Writer = writerFunc(c.writeLog)
	if !opts.JSON {
		text := zerolog.ConsoleWriter{
			Out: out, NoColor: !c.colored(), TimeFormat: time.TimeOnly,
			FieldsOrder: []string{"rule", "package", "version", "location", "platform", "image"},
		}
		if c.live {
			text.PartsExclude = []string{zerolog.TimestampFieldName}
		}
		out = text
	}
	// By now zerolog has escaped what JSON demands, and the rest is done here.
	c.Log = zerolog.New(writerFunc(func(event []byte) (int, error) {
		_, err := io.WriteString(out, Text(string(event)))
		return len(event), err
	})).Level(opts.Level).With().Timestamp().Logger()
	return c
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (c *Console) colored() bool { return c.live && os.Getenv("NO_COLOR") == "" }

// writeLog writes above the progress bars, if there are any.
func (c *Console) writeLog(line []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.progress.bars != nil {
		return c.progress.bars.Write(line)
	}
	return c.stderr.Write(line)
}

// Error reports why the command failed.
func (c *Console) Error(err error) {
	c.Settle()
	if c.opts.JSON {
		c.Log.Error().Msg(err.Error())
		return
	}
	label := "error:"
	if c.colored() {
		label = "\x1b[1;31m" + label + "\x1b[0m"
	}
	// The bar keeps a line from an image from passing as one of ours, or as a command to a CI runner.
	const bar = "     | "
	var lines []string
	for line := range strings.SplitSeq(Text(strings.TrimRight(err.Error(), "\n")), "\n") {
		if strings.HasPrefix(line, " ") { // code, laid out already
			lines = append(lines, line)
		} else {
			lines = append(lines, wrap(line, Width(c.stderr)-len(bar))...)
		}
	}
	fmt.Fprintln(c.stderr, label, strings.Join(lines, "\n"+bar))
}

// Output copies a result to standard output: exactly, unless that is a terminal.
func (c *Console) Output(r io.Reader) error {
	c.Settle()
	if terminal.Is(c.stdout) {
		r = textReader(r)
	}
	_, err := io.Copy(c.stdout, r)
	return err
}

// Print is Output for a string.
func (c *Console) Print(s string) error { return c.Output(strings.NewReader(s)) }

// Width returns a terminal's number of columns, or 0 for anything else.
func Width(stream io.Writer) int {
	if file, ok := stream.(*os.File); ok {
		if columns, _, err := term.GetSize(int(file.Fd())); err == nil {
			return columns
		}
	}
	return 0
}
