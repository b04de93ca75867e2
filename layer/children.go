package layer

import (
	"slices"
	"strings"
)

// The children of a directory are kept sorted, as builders write them into a tar and as ReadDir
// returns them. A nil *children is an empty directory.
type children struct {
	sorted []child // a removed one stays, with a nil node
	// late has the names that came out of order when sorted was too long to insert into.
	late map[string]*node
}

type child struct {
	name string
	*node
}

const maxInserted = 256

func (c *children) search(name string) (int, bool) {
	if n := len(c.sorted); n == 0 || c.sorted[n-1].name < name {
		return n, false
	}
	return slices.BinarySearchFunc(c.sorted, name, func(c child, name string) int { return strings.Compare(c.name, name) })
}

func (c *children) get(name string) *node {
	if c == nil {
		return nil
	}
	if i, found := c.search(name); found {
		return c.sorted[i].node
	}
	return c.late[name]
}

// set gives a name its node, or with nil removes it.
func (c *children) set(name string, n *node) {
	switch i, found := c.search(name); {
	case found:
		c.sorted[i].node = n
	case i == len(c.sorted) || len(c.sorted) < maxInserted:
		c.sorted = slices.Insert(c.sorted, i, child{name, n})
	case c.late == nil:
		c.late = map[string]*node{name: n}
	default:
		c.late[name] = n
	}
}

// list returns the children in order. The caller must not change the slice.
func (c *children) list() []child {
	if c == nil {
		return nil
	}
	isRemoved := func(c child) bool { return c.node == nil }
	if c.late == nil && !slices.ContainsFunc(c.sorted, isRemoved) {
		return c.sorted
	}
	all := append(make([]child, 0, len(c.sorted)+len(c.late)), c.sorted...)
	for name, n := range c.late {
		all = append(all, child{name, n})
	}
	slices.SortFunc(all, func(a, b child) int { return strings.Compare(a.name, b.name) })
	return slices.DeleteFunc(all, isRemoved)
}
