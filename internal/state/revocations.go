package state

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Revocations remembers the revoked keys of every URL, for as long as the process runs and in its stores.
// It is safe for concurrent use, and calls nothing that blocks.
type Revocations struct {
	stores Stores

	mu     sync.Mutex
	byURL  map[issuerurl.Address]*urlRevocations
	byName map[string]*urlRevocations
	// unreadable has, by a record's name, the stores from which it can't be read.
	unreadable map[string][]string
}

type urlRevocations struct {
	record.Revocations
	name string
	// writeBack is set once an issuer of this process has had the URL. From then on every store is kept up to date.
	writeBack bool
	// listed has the fingerprints that its sources last listed.
	listed []string
	// unsent has the serials that have been offered to no store yet.
	unsent sets.Set[string]
}

// Scope says which revocations an issuer obeys.
type Scope struct {
	URLs []issuerurl.Address
	// Namespace is that of the issuer's object, if it has one.
	Namespace string
}

// ScopeOf returns that of an issuer whose URLs are its own.
func ScopeOf(owner record.Owner) Scope {
	return Scope{URLs: owner.URLs, Namespace: owner.Namespace()}
}

// Matches are the keys that an issuer's lists name now.
type Matches struct {
	Operator, Tenant []publickey.Ref
	// Listed has the fingerprints of all the keys that its sources list.
	Listed []string
}

// Remembered is a revocation that holds for a URL.
type Remembered struct {
	URL issuerurl.Address
	record.Revocation
}

// NewRevocations returns one that remembers nothing yet.
func NewRevocations(stores Stores) *Revocations {
	return &Revocations{
		stores:     stores,
		byURL:      map[issuerurl.Address]*urlRevocations{},
		byName:     map[string]*urlRevocations{},
		unreadable: map[string][]string{},
	}
}

func (r *Revocations) of(url issuerurl.Address) *urlRevocations {
	if r.byURL[url] == nil {
		u := &urlRevocations{Revocations: record.Revocations{URL: url}, name: revocationsName(url), unsent: sets.New[string]()}
		r.byURL[url] = u
		r.byName[u.name] = u
	}
	return r.byURL[url]
}

// Remember notes each match as revoked for each of an issuer's URLs.
func (r *Revocations) Remember(scope Scope, matches Matches) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, url := range scope.URLs {
		if r.byURL[url] == nil && len(matches.Operator)+len(matches.Tenant) == 0 {
			continue
		}
		u := r.of(url)
		u.listed = matches.Listed
		operators, tenants := u.attribute(scope, matches)
		added := slices.Concat(u.add(operators, ""), u.add(tenants, scope.Namespace))
		if len(added) > 0 || !u.writeBack {
			u.take(added...)
			u.writeBack = true
			r.stores.changedUrgently(u.name)
		}
	}
}

// attribute says whose revocation each match is. A tenant can give any number of new keys an ID that is on the operator's
// list. So once a URL has its fill of the operator's, a key with an ID of its own counts as the tenant's.
func (u *urlRevocations) attribute(scope Scope, matches Matches) (operators, tenants []publickey.Ref) {
	if scope.Namespace == "" || u.Operators() < record.MaxTenantRevocations {
		return matches.Operator, matches.Tenant
	}
	tenants = slices.Clone(matches.Tenant)
	for _, key := range matches.Operator {
		if key.ID == key.Fingerprint || u.Has(key.Fingerprint, "") {
			operators = append(operators, key)
		} else {
			tenants = append(tenants, key)
		}
	}
	return operators, tenants
}

// add returns a new revocation for each key that has none.
func (u *urlRevocations) add(keys []publickey.Ref, namespace string) (added []record.Revocation) {
	for _, key := range keys {
		isAdded := slices.ContainsFunc(added, func(r record.Revocation) bool { return r.Ref() == key })
		if isAdded || u.Has(key.Fingerprint, namespace) {
			continue
		}
		serial := rand.Text()
		u.unsent.Insert(serial)
		added = append(added, record.Revocation{
			Serial:      serial,
			KeyID:       key.ID,
			Fingerprint: key.Fingerprint,
			Namespace:   namespace,
			RevokedAt:   time.Now().UTC().Round(0),
		})
	}
	return added
}

func (u *urlRevocations) take(keys ...record.Revocation) {
	u.Revocations = u.With(keys...).Trim(u.listed)
}

// Of returns the revocations that an issuer must obey: those of any of its URLs.
func (r *Revocations) Of(scope Scope) (all []Remembered) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, url := range scope.URLs {
		u := r.byURL[url]
		if u == nil {
			continue
		}
		for _, key := range u.Keys {
			if key.Binds(scope.Namespace) {
				all = append(all, Remembered{URL: url, Revocation: key})
			}
		}
	}
	return all
}

// Problems says why an issuer's revocations can't be stored.
func (r *Revocations) Problems(scope Scope) (problems []error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, url := range scope.URLs {
		if u := r.byURL[url]; u != nil {
			problems = append(problems, r.stores.writeProblems(u.name)...)
		}
	}
	return problems
}

// Observe takes in a record as a store has it. It returns the record's URL if that has changed what is remembered.
func (r *Revocations) Observe(name string, data []byte) (changedURL issuerurl.Address, err error) {
	stored, err := decodeRevocations(name, data)
	if err != nil {
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.of(stored.URL)
	before := u.Keys
	// Otherwise each start with a list would add to the record.
	u.Keys = slices.DeleteFunc(slices.Clone(u.Keys), func(key record.Revocation) bool {
		return u.unsent.Has(key.Serial) && stored.Has(key.Fingerprint, key.Namespace)
	})
	u.take(stored.Keys...)
	if slices.Equal(u.Keys, before) {
		return "", nil
	}
	if u.writeBack {
		r.stores.changedUrgently(name)
	}
	return stored.URL, nil
}

func decodeRevocations(name string, data []byte) (record.Revocations, error) {
	stored, err := record.DecodeRevocations(data)
	if err == nil && revocationsName(stored.URL) != name {
		err = ledger.ErrCorrupt
	}
	if errors.Is(err, ledger.ErrCorrupt) {
		err = errors.New("the record of revocations is corrupt; restore it, or put its keys on a revocation list and then move it away")
	}
	return stored, err
}

// SetUnreadable notes whether a store's record of revocations can't be read. It reports whether that is news.
func (r *Revocations) SetUnreadable(store, name string, unreadable bool) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.unreadable[name]
	stores := record.Without(before, []string{store})
	if unreadable && strings.HasSuffix(name, RevocationsSuffix) {
		stores = append(stores, store)
	}
	r.unreadable[name] = stores
	if stores == nil {
		delete(r.unreadable, name)
	}
	return len(stores) != len(before)
}

// AreUnknown reports whether an issuer has stored revocations that can't be read.
func (r *Revocations) AreUnknown(scope Scope) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	isUnreadable := func(url issuerurl.Address) bool { return r.unreadable[revocationsName(url)] != nil }
	return len(r.unreadable) > 0 && slices.ContainsFunc(scope.URLs, isUnreadable)
}

// Recheck follows a change that another process has made to a record, or its deletion. The record of a URL that an issuer has
// had here is written back if need be. Any other goes once no store has it.
func (r *Revocations) Recheck(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.byName[name]
	switch {
	case u == nil:
	case u.writeBack:
		r.stores.changedUrgently(name)
	case r.stores.isAbandoned(name):
		r.drop(u)
	}
}

func (r *Revocations) drop(u *urlRevocations) {
	delete(r.byURL, u.URL)
	delete(r.byName, u.name)
}

// Encode returns what a store should have in place of a record that has just been observed, or nil if that will do.
func (r *Revocations) Encode(name string, data []byte) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.byName[name]
	if u == nil {
		return nil
	}
	stored, _ := record.DecodeRevocations(data) // Without a record it has no keys.
	if slices.Equal(u.Keys, stored.Keys) {
		return nil
	}
	u.unsent.Clear()
	return u.Encode()
}

// ForgetTenants deletes what is remembered of a URL, unless an operator has revoked a key there.
func (r *Revocations) ForgetTenants(url issuerurl.Address) {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.byURL[url]
	if u != nil && u.Operators() == 0 {
		r.drop(u)
		r.stores.remove(u.name)
	}
}

// removeUnlessLasting spares a record to which another process has added an operator's revocation, and returns its version.
func removeUnlessLasting(ctx context.Context, store Store, name string) (spared string, _ error) {
	if !strings.HasSuffix(name, RevocationsSuffix) {
		return "", Remove(ctx, store, name)
	}
	r, err := store.Get(ctx, name)
	if err != nil {
		return "", locate(store, name, err)
	}
	stored, err := record.DecodeRevocations(r.Data)
	if err == nil && stored.Operators() == 0 {
		return "", Remove(ctx, store, name)
	}
	return r.Version, nil
}
