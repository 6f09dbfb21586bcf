package journal

// cacheBytes is about half of what a cache holds, counted as stored bytes.
const cacheBytes = 2 << 20

// A cache keeps what was used lately. When its newer half is full, the older
// half is forgotten. The zero cache is empty.
type cache[K comparable, V any] struct {
	newer, older map[K]cached[V]
	bytes        int64 // in newer
}

type cached[V any] struct {
	value V
	bytes int64
}

func (c *cache[K, V]) get(k K) (V, bool) {
	found, ok := c.newer[k]
	if !ok {
		if found, ok = c.older[k]; ok {
			c.add(k, found.value, found.bytes)
		}
	}
	return found.value, ok
}

// add stores v, which has grown by bytes since get returned it, or is new.
func (c *cache[K, V]) add(k K, v V, bytes int64) {
	total := c.newer[k].bytes + bytes
	if c.newer == nil || c.bytes > cacheBytes {
		c.newer, c.older, c.bytes = map[K]cached[V]{}, c.newer, 0
	}
	c.newer[k], c.bytes = cached[V]{v, total}, c.bytes+total-c.newer[k].bytes
}
