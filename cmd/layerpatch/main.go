// Layerpatch patches Python code inside container images: no daemon, no root,
// no rebuild, nothing unpacked. Run "layerpatch help" for its commands.
package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/layerpatch/layerpatch/internal/console"
	"github.com/layerpatch/layerpatch/layer"
)

func main() {
	startHeap()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the clean-up
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// An app is one run of the program.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	console        *console.Console
	started        time.Time

	log      logFlags
	cache    cacheFlags
	patches  patchFlags
	registry registryFlags
	output   outputFlags

	sharedScanner *layer.Scanner // see scanner
	report        report
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, started: time.Now()}
	a.console = console.New(stdout, stderr, console.Options{}) // until the flags are read
	root := a.rootCommand()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		err = errInterrupted
	case err != nil && a.report.Command == "":
		err = usageError{err} // no command has started
	}
	a.console.Settle()
	if reportErr := a.writeReport(err); reportErr != nil {
		err = errors.Join(err, reportErr)
	}
	if err != nil {
		a.console.Error(err)
	}
	return exitCode(err)
}
