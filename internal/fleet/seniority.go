package fleet

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/keyowner"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// seniority remembers since when each URL that shares its iss has published each key. Only serve keeps it, for reviews.
type seniority struct {
	*state.Table[record.Seniority]
	fleet *Fleet

	// mu is held by whatever changes the table or the index. It may be taken with Fleet.mu held, or by a keyring's subscriber.
	mu    sync.Mutex
	index keyowner.Index
}

// note takes in the keys that an issuer publishes now, and those that another process or an earlier URL knows it to have published.
func (s *seniority) note(issuer *Issuer, earlier []record.Publication) {
	s.mu.Lock()
	defer s.mu.Unlock()
	url := issuer.owner.URLs[0]
	current := issuer.publications()
	isPublished := func(p record.Publication) bool {
		return slices.ContainsFunc(current, func(other record.Publication) bool { return other.Ref() == p.Ref() })
	}
	all := keyowner.Trim(keyowner.Merge(s.index.Of(url), earlier, current), isPublished)
	s.index.Set(url, all)

	// Replicas may have trimmed different keys, so only news is worth a write.
	name := state.RecordName(url)
	stored, _ := s.Get(name)
	issuers := record.Union(stored.Issuers, issuer.config.Load().AcceptedIssuers())
	if !slices.Equal(keyowner.Merge(stored.Keys, all), stored.Keys) || !slices.Equal(issuers, stored.Issuers) {
		s.Put(name, record.Seniority{URL: url, Issuers: issuers, Keys: all})
	}
}

// hasAccepted reports whether a URL has ever been among those that accept an iss.
func (s *seniority) hasAccepted(url issuerurl.Address, iss issuerurl.Iss) bool {
	stored, _ := s.Get(state.RecordName(url))
	return slices.Contains(stored.Issuers, iss)
}

// of returns what is known of some URLs.
func (s *seniority) of(urls []issuerurl.Address) (all []record.Publication) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, url := range urls {
		all = append(all, s.index.Of(url)...)
	}
	return all
}

func (s *seniority) rivals() []issuerurl.Address {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.index.Rivals()
}

// Observe takes in a stored record. That of a running issuer is merged with what this process knows.
func (s *seniority) Observe(name string, data []byte) error {
	stored, err := record.DecodeLatest[record.Seniority](data)
	if err != nil {
		return err
	}
	if err := s.Table.Observe(name, data); err != nil {
		return err
	}
	url := stored.Spec.URL
	if issuer := s.fleet.notedAt(url); issuer != nil {
		s.note(issuer, stored.Spec.Keys)
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// With two stores, the record that came last may be the older.
	isCurrent := func(p record.Publication) bool { return slices.Contains(stored.Spec.Keys, p) }
	s.index.Set(url, keyowner.Trim(keyowner.Merge(s.index.Of(url), stored.Spec.Keys), isCurrent))
	return nil
}

// Deleted follows the deletion of a record from a store. That of a running issuer is written again.
func (s *seniority) Deleted(name string) {
	before, _ := s.Get(name)
	s.Table.Deleted(name)
	if issuer := s.fleet.notedAt(before.URL); issuer != nil {
		s.note(issuer, nil)
	} else if _, isKept := s.Get(name); !isKept {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.index.Set(before.URL, nil)
	}
}

// forget deletes what is known of a URL.
func (s *seniority) forget(url issuerurl.Address) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index.Set(url, nil)
	name := state.RecordName(url)
	if _, isKept := s.Get(name); isKept {
		s.Delete(name)
	}
}

// notedAt returns the running issuer with a first URL if its keys are noted for their seniority, or else nil.
func (f *Fleet) notedAt(url issuerurl.Address) *Issuer {
	issuer := f.current.Load().sharerAt(url)
	if issuer == nil || !issuer.sharesIssuer.Load() {
		return nil
	}
	return issuer
}

// publications returns one for each key that the issuer publishes.
func (i *Issuer) publications() (all []record.Publication) {
	keyring := i.keyring.Status()
	// A source that fails first could otherwise wait for a neighbour's key, and list that as if it had had it all along.
	hasFailed := slices.ContainsFunc(keyring.Sources, func(source jwks.SourceStatus) bool { return source.Failures > 0 })
	firstSet := time.Unix(0, i.firstSet.Load())
	for _, key := range keyring.Keys {
		if key.State == jwks.Revoked {
			continue
		}
		p := record.Publication{ID: key.Key.ID(), Fingerprint: key.Key.Fingerprint(), Since: cmp.Or(key.PublishedSince, now())}
		if !hasFailed && !p.Since.Before(i.batch) && !p.Since.After(firstSet) {
			p.Batch = i.batch
		}
		all = append(all, p)
	}
	return all
}
