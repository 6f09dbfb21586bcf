package page

import (
	"fmt"
	"strings"
)

// A chart is columns of stacked counts.
type chart struct {
	Series  []series
	Columns []column
	Tallest int
}

type series struct {
	Class, Label string
	Total        int
}

type column struct {
	Label string // short, for the axis
	Name  string // whole, for a screen reader
	Total int
	Parts []part
}

type part struct {
	series     // with this column's count as its Total
	Bottom int // the count of the parts under it
}

// add appends a column with a count for each of c.Series.
func (c *chart) add(label, name string, counts ...int) {
	col := column{Label: label, Name: name}
	for i, n := range counts {
		if n > 0 {
			c.Series[i].Total += n
			col.Parts = append(col.Parts, part{series{c.Series[i].Class, c.Series[i].Label, n}, col.Total})
			col.Total += n
		}
	}
	c.Columns, c.Tallest = append(c.Columns, col), max(c.Tallest, col.Total)
}

// Description says in words what the column shows.
func (c column) Description() string {
	parts := []string{"none"}
	for i, p := range c.Parts {
		parts = append(parts[:i], fmt.Sprintf("%d %s", p.Total, strings.ToLower(p.Label)))
	}
	return c.Name + ": " + strings.Join(parts, ", ")
}
