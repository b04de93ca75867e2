package console

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// Table lays out rows under a heading, for standard output. Columns that are
// empty in every row are left out. If the terminal is too narrow for the table,
// each row becomes a list.
func (c *Console) Table(heading []string, rows [][]string) string {
	var columns []int
	for i := range heading {
		if slices.ContainsFunc(rows, func(row []string) bool { return row[i] != "" }) {
			columns = append(columns, i)
		}
	}
	if len(columns) == 0 {
		return ""
	}
	table := align(func(w *tabwriter.Writer) {
		for _, row := range slices.Concat([][]string{heading}, rows) {
			for _, i := range columns {
				fmt.Fprintf(w, "%s\t", Line(row[i]))
			}
			fmt.Fprintln(w)
		}
	})
	limit := Width(c.stdout)
	tooWide := func(line string) bool { return utf8.RuneCountInString(line) > limit }
	if limit == 0 || !slices.ContainsFunc(strings.Split(table, "\n"), tooWide) {
		return table
	}
	return align(func(w *tabwriter.Writer) {
		for n, row := range rows {
			if n > 0 {
				fmt.Fprintln(w)
			}
			for _, i := range columns {
				if row[i] != "" {
					fmt.Fprintf(w, "%s\t%s\n", strings.ToLower(heading[i]), Line(row[i]))
				}
			}
		}
	})
}

func align(write func(*tabwriter.Writer)) string {
	var padded, trimmed strings.Builder
	w := tabwriter.NewWriter(&padded, 0, 0, 2, ' ', 0)
	write(w)
	w.Flush()
	for line := range strings.Lines(padded.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}
