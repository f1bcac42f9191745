package ledger

import (
	"iter"
	"slices"
)

// table is a map in a sorted slice. A fleet has thousands of keyrings with one source and one key, and a Go map
// would take room for eight of each.
type table[K interface{ Compare(K) int }, V any] []row[K, V]

type row[K, V any] struct {
	key   K
	value V
}

func (t table[K, V]) search(key K) (int, bool) {
	return slices.BinarySearchFunc(t, key, func(r row[K, V], key K) int { return r.key.Compare(key) })
}

func (t table[K, V]) lookup(key K) (value V, ok bool) {
	if i, found := t.search(key); found {
		return t[i].value, true
	}
	return value, false
}

func (t table[K, V]) get(key K) V {
	value, _ := t.lookup(key)
	return value
}

func (t *table[K, V]) set(key K, value V) {
	if i, found := t.search(key); found {
		(*t)[i].value = value
	} else {
		*t = slices.Insert(*t, i, row[K, V]{key, value})
	}
}

func (t *table[K, V]) delete(key K) {
	if i, found := t.search(key); found {
		*t = slices.Delete(*t, i, i+1)
	}
}

// all goes in the order of the keys. Meanwhile no key may be added or deleted.
func (t table[K, V]) all() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, r := range t {
			if !yield(r.key, r.value) {
				return
			}
		}
	}
}
