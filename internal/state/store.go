// Package state keeps records in a directory or in ConfigMaps. docs/state.md describes them.
//
// A process holds its records in a [Collection] and in [Revocations], with or without a store. A [Syncer] for each
// [Store] keeps the two in step. [Update] changes one record directly.
package state

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
)

// Store holds named records. [Directory] and [ConfigMaps] make one.
type Store interface {
	// String says where the records are, and Locate where one is.
	String() string
	Locate(name string) string
	// Flag returns the flag that opens the store, and its value.
	Flag() (name, value string)

	// List returns every record. It may leave out the Data of one that is known, and hasn't changed. known may be nil.
	List(ctx context.Context, known Known) (map[string]Record, error)
	// Watch calls changed for each change since the last listing, with no version for a deletion. The calls may be late.
	// It returns as soon as one may have been missed, and checks that about once every interval.
	Watch(ctx context.Context, interval time.Duration, changed func(name, version string)) error
	// Recall returns a record as it was last read or written, if the store keeps that in memory.
	Recall(name string) (_ Record, kept bool)
	// Get returns the zero record if there is none.
	Get(ctx context.Context, name string) (Record, error)
	// Put replaces the record that has the previous version, and fails with errChanged if another is stored.
	Put(ctx context.Context, name string, data []byte, previous string) (version string, err error)
	// Remove succeeds if there is no such record.
	Remove(ctx context.Context, name string) error
}

// Record is what a store holds under one name.
type Record struct {
	// Data is nil if there is no record, or if a listing has left it out.
	Data []byte
	// Version changes when Data does. It is empty if nothing has been written under the name.
	Version string
	// Unsaved is set if Data is newer than Version, and is yet to be written.
	Unsaved bool
	// Err is set in a listing, for a record that couldn't be read.
	Err error

	stamp filewatch.Sight
}

// Known returns a record of an earlier listing, which needs no Data. It returns the zero record to have one read.
type Known func(name string) Record

// IsLeftOut reports whether a listing has a record without its Data, since that is known.
func (r Record) IsLeftOut() bool { return r.Data == nil && r.Version != "" && r.Err == nil }

// Merge takes in a record, or nil if there is none. It returns what to store in its place, or nil to leave it.
type Merge func(stored []byte) (updated []byte, err error)

var errChanged = errors.New("another replica keeps changing the record")

// Update merges one record, and again if another replica writes it first. It returns the record's version.
func Update(ctx context.Context, store Store, name string, merge Merge) (version string, err error) {
	err = retry.OnError(wait.Backoff{Steps: 5}, func(err error) bool { return errors.Is(err, errChanged) }, func() error {
		stored, err := store.Get(ctx, name)
		if err == nil {
			version, err = replace(ctx, store, name, stored, merge)
		}
		return err
	})
	return version, locate(store, name, err)
}

// replace fails with errChanged if there is something to write, and stored is out of date.
func replace(ctx context.Context, store Store, name string, stored Record, merge Merge) (version string, err error) {
	updated, err := merge(stored.Data)
	if updated == nil && stored.Unsaved {
		updated = stored.Data
	}
	if err != nil || updated == nil {
		return stored.Version, err
	}
	return store.Put(ctx, name, updated, stored.Version)
}

// list is Store.List, with an error that names the store.
func list(ctx context.Context, store Store, known Known) (map[string]Record, error) {
	records, err := store.List(ctx, known)
	if err != nil {
		return nil, fmt.Errorf("state in %s: %w", store, err)
	}
	return records, nil
}

// Remove deletes a record, if there is one.
func Remove(ctx context.Context, store Store, name string) error {
	return locate(store, name, store.Remove(ctx, name))
}

// locate says in an error, if there is one, where the record is.
func locate(store Store, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("state in %s: %w", store.Locate(name), err)
}
