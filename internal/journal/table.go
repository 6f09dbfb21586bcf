package journal

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"math/bits"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/internal/journal/tree"
)

// A table is an ordered map in the index; tables.go lists them. A value is a
// string, a Ref, or anything that JSON keeps whole, and is copied in and out.
//
// No method returns an error. After a failure the index reads as empty, and the
// journal fails the call and discards what it decided.
type table[V any] byte

func (t table[V]) get(x *index, k key) (v V, ok bool) {
	stored, ok := x.lookUp(t.prefix() + string(k))
	if ok {
		v = decodeValue[V](x, stored)
	}
	return v, ok
}

func (t table[V]) put(x *index, k key, v V) {
	x.change(tree.Change{Item: tree.Item{Key: t.prefix() + string(k), Value: encodeValue(x, v)}})
}

func (t table[V]) delete(x *index, k key) {
	x.change(tree.Change{Item: tree.Item{Key: t.prefix() + string(k)}, Delete: true})
}

// ascend yields the keys in s and their values, lowest first. The loop may put
// and delete, though it might not see what it did to keys that are yet to come.
func (t table[V]) ascend(x *index, s span) iter.Seq2[key, V] { return t.values(x, s, x.ascend) }

// descend is ascend, highest first.
func (t table[V]) descend(x *index, s span) iter.Seq2[key, V] { return t.values(x, s, x.descend) }

func (t table[V]) values(x *index, s span, walk func(low, high string) iter.Seq[tree.Item]) iter.Seq2[key, V] {
	return func(yield func(key, V) bool) {
		for it := range walk(t.prefix()+string(s.low), t.prefix()+string(s.high)) {
			if !yield(key(it.Key[1:]), decodeValue[V](x, it.Value)) {
				return
			}
		}
	}
}

func (t table[V]) prefix() string { return string([]byte{byte(t)}) }

func encodeValue[V any](x *index, v V) string {
	switch v := any(v).(type) {
	case string:
		return v
	case Ref:
		return v.Pack()
	}
	data, err := json.Marshal(v)
	x.fail(err)
	return string(data)
}

func decodeValue[V any](x *index, stored string) (v V) {
	switch p := any(&v).(type) {
	case *string:
		*p = stored
	case *Ref:
		*p = tree.Unpack(stored)
	default:
		x.fail(json.Unmarshal([]byte(stored), p))
	}
	return v
}

// A key is a sequence of parts, and keys sort by one part after another. Join
// parts with +, as in hashed(account) + moment(at). No part begins with 0xff.
type key string

// hashed stands for some strings without revealing them. It has no useful order.
func hashed(parts ...string) key {
	joined := make([]byte, 0, 256)
	for _, part := range parts {
		joined = append(binary.AppendUvarint(joined, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(joined)
	sum[0] &= 0x7f
	return key(sum[:12])
}

// name is an ID or a state as it is. IDs are TIDs, so those in use lie together.
func name(s string) key { return key(binary.AppendUvarint([]byte{0}, uint64(len(s)))) + key(s) }

// number sorts as n does. A negative number counts as zero.
func number(n int64) key {
	u := uint64(max(0, n))
	size := (bits.Len64(u) + 7) / 8
	b := binary.BigEndian.AppendUint64(make([]byte, 1, 9), u)[8-size:]
	b[0] = byte(size)
	return key(b)
}

// number is the reverse of the function, for a key that begins with one.
func (k key) number() (n int64) {
	for _, b := range []byte(k[1 : 1+k[0]]) {
		n = n<<8 | int64(b)
	}
	return n
}

// moment sorts as t does. Times before 1970 count as its first second.
func moment(t time.Time) key { return number(t.Unix()) + number(int64(t.Nanosecond())) }

// A span is the keys from low up to, but not including, high.
type span struct{ prefix, low, high key }

// under returns the span of the keys that begin with prefix, which may be "".
func under(prefix key) span { return span{prefix, prefix, prefix + "\xff"} }

// from keeps the keys whose parts after the prefix are k or higher.
func (s span) from(k key) span { return span{s.prefix, s.prefix + k, s.high} }

// after keeps the keys whose parts after the prefix are higher than k, and do
// not begin with it.
func (s span) after(k key) span { return s.from(k + "\xff") }

// before keeps the keys whose parts after the prefix are lower than k.
func (s span) before(k key) span { return span{s.prefix, s.low, s.prefix + k} }
