package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
)

func printMethod(w io.Writer, rounds int) {
	processor := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, the architecture will do
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); model != nil {
		processor = string(model[1])
	}
	fmt.Fprintf(w, `%d cores of %s, shared with the registry; %s. Each line is the run with the median time of %d.
Ratio is the time over the first line's. Memory is the peak of the largest process. Disk is all that was
written, kept or not. Read is what SRC's registry sent, plus any upload that it stored.
Cache is what layerpatch kept.
`, runtime.NumCPU(), processor, runtime.Version(), rounds)
}

func printRow(w io.Writer, r row, medians results) {
	fmt.Fprintf(w, "\n### %s (`%s`)\n\n", r.title, r.name)
	fmt.Fprintln(w, "| Contender | Time | Ratio | CPU | Memory | Disk | Read | Cache |")
	fmt.Fprintln(w, "|---|--:|--:|--:|--:|--:|--:|--:|")
	for _, c := range r.contenders {
		m := medians[c.name]
		cache := ""
		if m.cache > 0 && m.image > 0 {
			cache = fmt.Sprintf("%s (%.1f%%)", megabytes(m.cache), m.cachePercent())
		}
		fmt.Fprintf(w, "| %s | %.3f s | %.2f | %.2f s | %s | %s | %s | %s |\n",
			c.name, m.elapsed.Seconds(), medians.seconds(c)/medians.seconds(r.contenders[0]), m.cpu,
			megabytes(m.memory), megabytes(m.disk), megabytes(m.read), cache)
	}
	if len(r.targets) > 0 {
		fmt.Fprintln(w, "\n| Target | Measured | |\n|---|--:|---|")
	}
	for _, t := range r.targets {
		figure, verdict := t.figure(medians), "**missed**"
		if math.IsNaN(figure) {
			fmt.Fprintf(w, "| %s | | not run |\n", t.claim)
			continue
		}
		if t.min <= figure && figure <= t.max {
			verdict = "met"
		}
		fmt.Fprintf(w, "| %s | %.2f | %s |\n", t.claim, figure, verdict)
	}
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/megabyte) }
