package state

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Table holds the records of one kind that aren't merged, for as long as the process runs and in its stores.
// It is safe for concurrent use. Only [Table.Sync] blocks.
type Table[T record.Spec] struct {
	stores Stores
	suffix string

	mu sync.Mutex
	// rows are by name, without the suffix.
	rows map[string]record.Latest[T]
	// generation counts the changes.
	generation uint64
	changed    func(name string)
}

// NewTable returns an empty table of the records whose names end in suffix.
func NewTable[T record.Spec](stores Stores, suffix string) *Table[T] {
	return &Table[T]{stores: stores, suffix: suffix, rows: map[string]record.Latest[T]{}, changed: func(string) {}}
}

// Subscribe has changed called, with the table locked, for each record that is put, taken in or deleted. Call it before any of that.
func (t *Table[T]) Subscribe(changed func(name string)) { t.changed = changed }

func (t *Table[T]) noteChange(name string) {
	t.generation++
	t.changed(name)
}

// Suffix returns how the names of the table's records end in a store. Its other methods take a name without that.
func (t *Table[T]) Suffix() string { return t.suffix }

// Generation changes whenever the table does.
func (t *Table[T]) Generation() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.generation
}

// Get returns the zero record if there is none.
func (t *Table[T]) Get(name string) (_ T, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	row, found := t.rows[name]
	return row.Spec, found
}

// All yields each record as it is when its turn comes, in no order. The caller may change the table meanwhile.
func (t *Table[T]) All(yield func(name string, spec T) bool) {
	t.mu.Lock()
	names := slices.Collect(maps.Keys(t.rows))
	t.mu.Unlock()
	for _, name := range names {
		spec, found := t.Get(name)
		if found && !yield(name, spec) {
			return
		}
	}
}

// Put replaces a record, and reports whether that is a change.
func (t *Table[T]) Put(name string, spec T) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	row, found := t.rows[name]
	if found && reflect.DeepEqual(row.Spec, spec) {
		return false
	}
	changedAt := after(row.ChangedAt)
	if !t.stores.HaveAnswered() {
		// It is made in ignorance of what is stored, and must lose to that.
		changedAt = row.ChangedAt.Add(time.Nanosecond)
	}
	t.rows[name] = record.Latest[T]{ChangedAt: changedAt, Spec: spec}
	t.noteChange(name)
	t.stores.changed(name + t.suffix)
	return true
}

// Delete removes a record, from the stores too.
func (t *Table[T]) Delete(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.rows, name)
	t.noteChange(name)
	t.stores.remove(name + t.suffix)
}

// Sync reads and writes one record now, as [Stores.SyncRevocations] does.
func (t *Table[T]) Sync(ctx context.Context, name string) error {
	return t.stores.sync(ctx, name+t.suffix)
}

// Problems says why a record can't be stored.
func (t *Table[T]) Problems(name string) []error { return t.stores.writeProblems(name + t.suffix) }

// Observe takes in a record as a store has it. If that is an old version, the store gets the later one.
func (t *Table[T]) Observe(name string, data []byte) error {
	stored, err := record.DecodeLatest[T](data)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	row, found := t.rows[name]
	switch {
	case !found && t.stores.isRemoving(name+t.suffix):
		// It was read just before it was deleted here.
	case !found || stored.ChangedAt.After(row.ChangedAt):
		t.rows[name] = stored
		t.noteChange(name)
	case stored.ChangedAt.Before(row.ChangedAt):
		t.stores.changed(name + t.suffix)
	}
	return nil
}

// Deleted follows the deletion of a record from a store. It goes once no store has it.
func (t *Table[T]) Deleted(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stores.isAbandoned(name + t.suffix) {
		delete(t.rows, name)
		t.noteChange(name)
	}
}

// Encode returns what a store should have in place of a record that has just been observed, or nil if that will do.
func (t *Table[T]) Encode(name string, data []byte) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	row, found := t.rows[name]
	stored, err := record.DecodeLatest[T](data)
	if !found || err == nil && !row.ChangedAt.After(stored.ChangedAt) {
		return nil
	}
	return row.Encode()
}
