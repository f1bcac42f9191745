// Package index has the two collections with which a fleet keeps its indexes current at the cost of a change, not of its size.
//
// A [Map] is cheap to copy, so requests can read one version while the next is made. A [Reverse] finds what mentions a key.
package index

import (
	"hash/maphash"
	"maps"
)

// A change copies one shard, which has 400 keys if the map has 100,000.
const shards = 256

// Map is a map whose clones share all that hasn't changed. The zero value is empty.
// Any number of goroutines may read one that is no longer written.
type Map[K comparable, V any] struct {
	seed   maphash.Seed
	shards [shards]map[K]V
	// isOwn says which shards no other Map has.
	isOwn [shards]bool
	len   int
}

// Clone returns a Map that can be written while m is read. m must not be written again.
func (m *Map[K, V]) Clone() Map[K, V] {
	return Map[K, V]{seed: m.seed, shards: m.shards, len: m.len}
}

// Len returns the number of keys.
func (m *Map[K, V]) Len() int { return m.len }

// Get returns the zero value for a key that is missing.
func (m *Map[K, V]) Get(key K) (value V) {
	if m.len == 0 {
		return value
	}
	return m.shards[m.shardOf(key)][key]
}

// All yields the keys and their values in no order.
func (m *Map[K, V]) All(yield func(K, V) bool) {
	for _, shard := range &m.shards {
		for key, value := range shard {
			if !yield(key, value) {
				return
			}
		}
	}
}

// Set adds or replaces a key.
func (m *Map[K, V]) Set(key K, value V) {
	if m.len == 0 {
		m.seed = maphash.MakeSeed()
	}
	shard := m.own(m.shardOf(key))
	m.len -= len(shard)
	shard[key] = value
	m.len += len(shard)
}

// Delete copies nothing for a key that is missing.
func (m *Map[K, V]) Delete(key K) {
	if m.len == 0 {
		return
	}
	n := m.shardOf(key)
	if _, found := m.shards[n][key]; found {
		delete(m.own(n), key)
		m.len--
	}
}

func (m *Map[K, V]) shardOf(key K) uint64 { return maphash.Comparable(m.seed, key) % shards }

// own returns a shard that can be written.
func (m *Map[K, V]) own(n uint64) map[K]V {
	if !m.isOwn[n] {
		own := make(map[K]V, len(m.shards[n]))
		maps.Copy(own, m.shards[n])
		m.shards[n] = own
		m.isOwn[n] = true
	}
	return m.shards[n]
}
