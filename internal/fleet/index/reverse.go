package index

import "k8s.io/apimachinery/pkg/util/sets"

// Reverse finds the items that mention a key, and says which keys have been affected by changes. Make one call at a time.
type Reverse[K, Item comparable] struct {
	items    map[K]sets.Set[Item]
	keys     map[Item][]K
	affected sets.Set[K]
}

// NewReverse returns one with no items.
func NewReverse[K, Item comparable]() *Reverse[K, Item] {
	return &Reverse[K, Item]{items: map[K]sets.Set[Item]{}, keys: map[Item][]K{}, affected: sets.New[K]()}
}

// Get returns the items that mention a key. The caller must not change them.
func (r *Reverse[K, Item]) Get(key K) sets.Set[Item] { return r.items[key] }

// Set replaces the keys that an item mentions. That affects both the old ones and the new. An item with none is forgotten.
func (r *Reverse[K, Item]) Set(item Item, keys []K) {
	for _, key := range r.keys[item] {
		r.Affect(key)
		r.items[key].Delete(item)
		if r.items[key].Len() == 0 {
			delete(r.items, key)
		}
	}
	delete(r.keys, item)
	for _, key := range keys {
		r.Affect(key)
		if r.items[key] == nil {
			r.items[key] = sets.New[Item]()
		}
		r.items[key].Insert(item)
	}
	if len(keys) > 0 {
		r.keys[item] = keys
	}
}

// Affect counts a key as affected, whatever mentions it.
func (r *Reverse[K, Item]) Affect(key K) { r.affected.Insert(key) }

// IsAffected reports whether TakeAffected would return anything.
func (r *Reverse[K, Item]) IsAffected() bool { return r.affected.Len() > 0 }

// TakeAffected returns the keys that have been affected since its last call.
func (r *Reverse[K, Item]) TakeAffected() sets.Set[K] {
	affected := r.affected
	r.affected = sets.New[K]()
	return affected
}
