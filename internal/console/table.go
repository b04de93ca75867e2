package console

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// List lays out rows under a heading, one to a line however narrow the terminal is. It is
// for rows that come by the hundred. Columns that are empty in every row are left out.
func (c *Console) List(heading []string, rows [][]string) string {
	columns := usedColumns(heading, rows)
	if len(columns) == 0 {
		return ""
	}
	return align(func(w *tabwriter.Writer) {
		for _, row := range slices.Concat([][]string{heading}, rows) {
			for _, i := range columns {
				fmt.Fprintf(w, "%s\t", Line(row[i]))
			}
			fmt.Fprintln(w)
		}
	})
}

func usedColumns(heading []string, rows [][]string) (columns []int) {
	for i := range heading {
		if slices.ContainsFunc(rows, func(row []string) bool { return row[i] != "" }) {
			columns = append(columns, i)
		}
	}
	return columns
}

// Table is [Console.List], but if the terminal is too narrow for it, each row becomes a paragraph.
func (c *Console) Table(heading []string, rows [][]string) string {
	table, columns := c.List(heading, rows), usedColumns(heading, rows)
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
