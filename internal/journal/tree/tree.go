// Package tree is an ordered map that lives in pages of any storage.
//
// It is a B-tree whose pages are never changed. A page refers to each child by
// its place and its checksum, so a root stands for one exact content: a page
// that is damaged, missing or left from another tree is an error, and never
// makes a key seem absent. The same property lets processes cache pages, and
// read without a lock while another writes.
package tree

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
)

// ErrDamaged is the error for a page that is not what its parent says.
var ErrDamaged = errors.New("a page of the index is missing or damaged")

// A Ref says where some bytes are kept, and what they must be. As a root, the
// zero Ref is the empty tree.
type Ref struct {
	At  int64
	Len int64
	Sum uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Sum returns the checksum that a Ref holds.
func Sum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// Pack returns r in a few bytes, for use as a value.
func (r Ref) Pack() string {
	b := binary.BigEndian.AppendUint32(make([]byte, 0, 24), r.Sum)
	return string(binary.AppendVarint(binary.AppendVarint(b, r.At), r.Len))
}

// Unpack is the reverse of [Ref.Pack]. It returns the zero Ref for what is too
// short or garbled to be one.
func Unpack(packed string) Ref {
	b := []byte(packed)
	at, n := binary.Varint(b[min(4, len(b)):])
	if n <= 0 {
		return Ref{}
	}
	length, _ := binary.Varint(b[4+n:])
	return Ref{At: at, Len: length, Sum: binary.BigEndian.Uint32(b)}
}

// An Item is a key and its value.
type Item struct{ Key, Value string }

// A Page holds items in order. Unless it is a leaf, each is the first key of a
// child and that child's packed Ref.
type Page struct {
	leaf  bool
	items []Item
}

// Encode returns the bytes to store.
func (p *Page) Encode() []byte {
	b := append(make([]byte, 0, pageSize+pageSize/4), 0)
	if p.leaf {
		b[0] = 1
	}
	for _, it := range p.items {
		b = append(binary.AppendUvarint(b, uint64(len(it.Key))), it.Key...)
		b = append(binary.AppendUvarint(b, uint64(len(it.Value))), it.Value...)
	}
	return b
}

// Decode returns the page that ref stands for, given what is stored there.
func Decode(ref Ref, data []byte) (*Page, error) {
	if len(data) == 0 || Sum(data) != ref.Sum {
		return nil, ErrDamaged
	}
	p, text, at := &Page{leaf: data[0] == 1, items: make([]Item, 0, 64)}, string(data), 1
	field := func() (_ string, whole bool) {
		length, n := binary.Uvarint(data[at:])
		if n <= 0 || length > uint64(len(data)-at-n) {
			return "", false
		}
		at += n + int(length)
		return text[at-int(length) : at], true
	}
	// Wrong bytes can have the right checksum, if seldom.
	for at < len(data) {
		key, hasKey := field()
		value, hasValue := field()
		if !hasKey || !hasValue || !p.leaf && Unpack(value) == (Ref{}) {
			return nil, ErrDamaged
		}
		p.items = append(p.items, Item{key, value})
	}
	if len(p.items) == 0 {
		return nil, ErrDamaged
	}
	return p, nil
}

func (p *Page) search(key string) (int, bool) {
	return slices.BinarySearchFunc(p.items, key, func(it Item, key string) int { return strings.Compare(it.Key, key) })
}

// A Reader fetches pages.
type Reader interface {
	Read(Ref) (*Page, error)
}

// From returns the first few items at or after key, and none only if there are
// none. The caller must not change them.
func From(r Reader, root Ref, key string) ([]Item, error) {
	if root == (Ref{}) {
		return nil, nil
	}
	p, err := r.Read(root)
	if err != nil {
		return nil, err
	}
	i, found := p.search(key)
	if p.leaf {
		return p.items[i:], nil
	}
	if !found {
		i = max(0, i-1)
	}
	for _, child := range p.items[i:] {
		if items, err := From(r, Unpack(child.Value), key); err != nil || len(items) > 0 {
			return items, err
		}
	}
	return nil, nil
}

// Before is like [From], for the last few items before key.
func Before(r Reader, root Ref, key string) ([]Item, error) {
	for root != (Ref{}) {
		p, err := r.Read(root)
		if err != nil {
			return nil, err
		}
		i, _ := p.search(key)
		if p.leaf || i == 0 {
			return p.items[:i], nil
		}
		root = Unpack(p.items[i-1].Value)
	}
	return nil, nil
}
