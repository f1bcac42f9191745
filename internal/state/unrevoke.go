package state

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// ListRevocations returns the revocations that hold by what the stores say together, sorted by URL. A record that can't be
// read is an error, unless some URLs are needed and it is another's.
func ListRevocations(ctx context.Context, stores []Store, needed ...issuerurl.Address) ([]Remembered, error) {
	isNeeded := func(name string) bool {
		return len(needed) == 0 || slices.ContainsFunc(needed, func(url issuerurl.Address) bool { return revocationsName(url) == name })
	}
	byURL := map[issuerurl.Address]record.Revocations{}
	for _, store := range stores {
		records, err := list(ctx, store, nil)
		if err != nil {
			return nil, err
		}
		for name, r := range records {
			if !strings.HasSuffix(name, RevocationsSuffix) {
				continue
			}
			stored, err := decodeRevocations(name, r.Data)
			if err == nil {
				byURL[stored.URL] = stored.With(byURL[stored.URL].Keys...)
			} else if isNeeded(name) {
				return nil, locate(store, name, cmp.Or(r.Err, err))
			}
		}
	}
	var all []Remembered
	for _, url := range slices.Sorted(maps.Keys(byURL)) {
		for _, key := range byURL[url].Keys {
			if !key.Undone {
				all = append(all, Remembered{URL: url, Revocation: key})
			}
		}
	}
	return all, nil
}

// Unrevoke undoes revocations that [ListRevocations] has returned. One that has been made since then stays.
func Unrevoke(ctx context.Context, stores []Store, revocations []Remembered) error {
	byURL := map[issuerurl.Address][]record.Revocation{}
	for _, r := range revocations {
		r.Undone = true
		byURL[r.URL] = append(byURL[r.URL], r.Revocation)
	}
	var errs []error
	for url, undone := range byURL {
		for _, store := range stores {
			_, err := Update(ctx, store, revocationsName(url), func(data []byte) ([]byte, error) {
				if data == nil {
					return nil, nil
				}
				stored, err := record.DecodeRevocations(data)
				if err != nil {
					return nil, err
				}
				return stored.With(undone...).Encode(), nil
			})
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
