package tree

import "sort"

// pageSize is about the most that a page holds. It is small because a changed
// key costs a whole page, and PostgreSQL keeps a value of this size in its row.
const pageSize = 1800

// A Change puts an item, or deletes its key.
type Change struct {
	Item
	Delete bool
}

// A Writer stores the pages of a new tree.
type Writer interface {
	Reader
	Write(*Page) (Ref, error)
	// Drop says that the new tree does without a page of the old one.
	Drop(Ref)
}

// Merge returns the root of the tree that has changes, which are in the order
// of their keys. It shares pages with the old tree unless whole is set.
func Merge(w Writer, root Ref, changes []Change, whole bool) (Ref, error) {
	top, err := merge(w, Item{Value: root.Pack()}, changes, whole)
	for err == nil && len(top) > 1 {
		top, err = write(w, false, top)
	}
	if err != nil || len(top) == 0 {
		return Ref{}, err
	}
	return Unpack(top[0].Value), nil
}

// merge returns the children that take the place of child in its parent.
func merge(w Writer, child Item, changes []Change, whole bool) (_ []Item, err error) {
	p := &Page{leaf: true}
	if ref := Unpack(child.Value); ref != (Ref{}) {
		if p, err = w.Read(ref); err != nil {
			return nil, err
		}
		w.Drop(ref)
	}
	if p.leaf {
		return write(w, true, Apply(p.items, changes))
	}
	items := make([]Item, 0, len(p.items)+1)
	for i, child := range p.items {
		n := len(changes)
		if i+1 < len(p.items) {
			n = sort.Search(n, func(c int) bool { return changes[c].Key >= p.items[i+1].Key })
		}
		if n == 0 && !whole {
			items = append(items, child)
			continue
		}
		merged, err := merge(w, child, changes[:n], whole)
		if err != nil {
			return nil, err
		}
		items, changes = append(items, merged...), changes[n:]
	}
	return write(w, false, items)
}

// Apply returns items with changes made. Both are in order, and neither is
// modified.
func Apply(items []Item, changes []Change) []Item {
	if len(changes) == 0 {
		return items
	}
	result := make([]Item, 0, len(items)+len(changes))
	for _, c := range changes {
		for ; len(items) > 0 && items[0].Key <= c.Key; items = items[1:] {
			if items[0].Key < c.Key {
				result = append(result, items[0])
			}
		}
		if !c.Delete {
			result = append(result, c.Item)
		}
	}
	return append(result, items...)
}

// write spreads items evenly over as few pages as will hold them, and returns
// what their parent says of each. Pages that deletions left small are not joined.
func write(w Writer, leaf bool, items []Item) (children []Item, _ error) {
	size := 0
	for _, it := range items {
		size += len(it.Key) + len(it.Value) + 2
	}
	// Two items to a page, however large, make each level smaller than the last.
	for pages := max(1, min(size/pageSize+1, len(items)/2)); len(items) > 0; pages-- {
		n := len(items) / pages
		ref, err := w.Write(&Page{leaf, items[:n]})
		if err != nil {
			return nil, err
		}
		children, items = append(children, Item{items[0].Key, ref.Pack()}), items[n:]
	}
	return children, nil
}
