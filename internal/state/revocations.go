package state

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/record"
)

// Revocations remembers the revoked keys of every URL, for as long as the process runs and in its stores.
// It is safe for concurrent use, and calls nothing that blocks.
type Revocations struct {
	stores Stores

	mu            sync.Mutex
	byURL, byName map[string]*urlRevocations
}

type urlRevocations struct {
	record.Revocations
	name string
	// obeyed is set once an issuer of this process has had the URL. From then on every store is kept up to date.
	obeyed bool
	// listed has the fingerprints that its sources last listed.
	listed []string
	// unsent has the serials that have been offered to no store yet.
	unsent sets.Set[string]
}

// Scope says which revocations an issuer obeys.
type Scope struct {
	URLs []string
	// Namespace is that of the issuer's object, if it has one.
	Namespace string
}

// Matches are the keys that an issuer's lists name now.
type Matches struct {
	Operator, Tenant []publickey.Ref
	// Listed has the fingerprints of all the keys that its sources list.
	Listed []string
}

// Remembered is a revocation that holds for a URL.
type Remembered struct {
	URL string
	record.Revocation
}

// NewRevocations returns one that remembers nothing yet.
func NewRevocations(stores Stores) *Revocations {
	return &Revocations{stores: stores, byURL: map[string]*urlRevocations{}, byName: map[string]*urlRevocations{}}
}

func (r *Revocations) of(url string) *urlRevocations {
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
		added := slices.Concat(u.add(matches.Operator, ""), u.add(matches.Tenant, scope.Namespace))
		if len(added) > 0 || !u.obeyed {
			u.take(added...)
			u.obeyed = true
			r.stores.changedUrgently(u.name)
		}
	}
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
func (r *Revocations) Observe(name string, data []byte) (changedURL string, err error) {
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
	if u.obeyed {
		r.stores.changedUrgently(name)
	}
	return stored.URL, nil
}

func decodeRevocations(name string, data []byte) (record.Revocations, error) {
	stored, err := record.DecodeRevocations(data)
	if err == nil && revocationsName(stored.URL) != name {
		err = ledger.ErrCorrupt
	}
	return stored, err
}

// Recheck follows a change that another process has made to a record, or its deletion. A record that is obeyed here is
// written back if need be. One that isn't goes once no store has it.
func (r *Revocations) Recheck(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.byName[name]
	switch {
	case u == nil:
	case u.obeyed:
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
func (r *Revocations) ForgetTenants(url string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.byURL[url]
	if u != nil && !slices.ContainsFunc(u.Keys, func(key record.Revocation) bool { return key.Namespace == "" }) {
		r.drop(u)
		r.stores.remove(u.name)
	}
}
