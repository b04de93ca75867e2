// Bench times layerpatch beside the recipes that people use without it, against
// a real registry, and prints Markdown. It needs Linux, root and what
// hack/install-tools.sh installs.
//
//	go run ./hack/bench                     every row but the CUDA ones
//	go run ./hack/bench -rows 'cpu|tiny' -n 5
//	go run ./hack/bench -cuda -rows 'cuda.*'
//
// A row is one job and its contenders. They take turns, so that a slow minute
// falls on all alike, and a result counts only if it holds the right files.
// To add a row, see rows.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
)

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	var (
		pattern = flag.String("rows", ".*", "run the rows whose whole name matches this `regexp`")
		only    = flag.String("contenders", "", "run the contenders whose name contains this `regexp`")
		rounds  = flag.Int("n", 3, "take the median of this many `runs`")
		cuda    = flag.Bool("cuda", false, "allow the rows on the CUDA image, which takes 35 GB of disk to build")
		list    = flag.Bool("list", false, "list the rows, and run none")
	)
	flag.Parse()
	if *rounds < 1 || flag.NArg() > 0 {
		return errors.New("bench takes no arguments, and -n is at least 1")
	}
	chosen, err := choose(*pattern, *only, *cuda || *list)
	if err != nil {
		return err
	}
	if *list {
		for _, r := range chosen {
			fmt.Printf("%-15s %s\n", r.name, r.title)
		}
		return nil
	}

	b, err := newBench(ctx)
	if err != nil {
		return err
	}
	defer b.close()
	printMethod(os.Stdout, *rounds)
	var failures error
	for _, r := range chosen {
		results, err := b.runRow(ctx, r, *rounds)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			// An hour of other rows should not be lost to one.
			failures = errors.Join(failures, fmt.Errorf("row %s: %w", r.name, err))
			continue
		}
		printRow(os.Stdout, r, results)
	}
	return failures
}

func choose(rowPattern, contenderPattern string, cuda bool) ([]row, error) {
	rowName, err := regexp.Compile("^(?:" + rowPattern + ")$")
	if err != nil {
		return nil, err
	}
	contenderName, err := regexp.Compile(contenderPattern)
	if err != nil {
		return nil, err
	}
	var chosen []row
	for _, r := range rows() {
		r.contenders = slices.DeleteFunc(r.contenders, func(c contender) bool { return !contenderName.MatchString(c.name) })
		if rowName.MatchString(r.name) && (cuda || !r.cuda) && len(r.contenders) > 0 {
			chosen = append(chosen, r)
		}
	}
	if chosen == nil {
		return nil, errors.New("no row is chosen; see -list and -cuda")
	}
	return chosen, nil
}
