// Package terminal tells a terminal from a pipe or a file. It is apart from
// package console, so that libraries can ask without linking the progress bars.
package terminal

import (
	"os"

	"golang.org/x/term"
)

// Is reports whether a reader or writer is a terminal.
func Is(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
