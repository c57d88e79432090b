package manual

import (
	"regexp"
	"strings"
	"time"
)

var codeSpan = regexp.MustCompile("`([^`]+)`")

// A Row is one row of a table.
type Row struct {
	// Section is the second-level heading above it.
	Section string
	// Cells are by the heading of their column.
	Cells map[string]string
}

// Rows returns the rows of all the tables whose first column has that heading.
func (p *Page) Rows(firstColumn string) (rows []Row) {
	p.t.Helper()
	var (
		section string
		columns []string
	)
	for line := range strings.Lines(p.prose()) {
		if heading, ok := strings.CutPrefix(line, "## "); ok {
			section = strings.TrimSpace(heading)
		}
		switch {
		case !strings.HasPrefix(line, "|"):
			columns = nil
		case columns == nil:
			columns = cellsOf(line)
		case columns[0] == firstColumn && !strings.HasPrefix(line, "|---"):
			cells := cellsOf(line)
			if len(cells) != len(columns) {
				p.t.Fatalf("%s: want %d cells in %s", p.path, len(columns), line)
			}
			row := Row{Section: section, Cells: map[string]string{}}
			for i, column := range columns {
				row.Cells[column] = cells[i]
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// prose is the page without its fenced blocks.
func (p *Page) prose() string { return codeBlock.ReplaceAllString(p.text, "") }

func cellsOf(line string) (cells []string) {
	inner := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(line), "|"), "|")
	for cell := range strings.SplitSeq(inner, "|") {
		cells = append(cells, strings.TrimSpace(cell))
	}
	return cells
}

// Code returns what a cell has between backticks.
func (r Row) Code(column string) (spans []string) {
	for _, match := range codeSpan.FindAllStringSubmatch(r.Cells[column], -1) {
		spans = append(spans, match[1])
	}
	return spans
}

// Defaults returns the values that the column Default gives for the i-th of the row's n names, in [Canonical] form.
// With as many values as names, each has its own. Otherwise each has them all.
func (r Row) Defaults(i, n int) []string {
	values := r.Code("Default")
	for i, value := range values {
		values[i] = Canonical(value)
	}
	if len(values) == n {
		return values[i : i+1]
	}
	return values
}

// Canonical writes a duration as Go does, so that 1h equals 1h0m0s. It leaves any other value as it is.
func Canonical(value string) string {
	if d, err := time.ParseDuration(value); err == nil && value != "0" {
		return d.String()
	}
	return value
}
