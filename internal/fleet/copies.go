package fleet

import (
	"slices"
	"sync"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Copies returns the records of publish's destinations. The fleet stores them, and deletes one when its issuer is forgotten.
func (f *Fleet) Copies() *state.Table[record.Copy] { return f.copies }

// NewOwnerOf returns the ID of the other fleet that has taken on a URL which this one no longer runs, if there is one.
func (f *Fleet) NewOwnerOf(url issuerurl.Address) (id string, found bool) {
	if f.IssuerAt(url) != nil {
		return "", false
	}
	removal, _ := f.removals.Get(f.removalName(url))
	if removal.Fleet == "" || f.Owns(removal.Fleet) {
		return "", false
	}
	return removal.Fleet, true
}

// SubscribeToRemovals has changed called when a copy that is no issuer's destination may need a look: a URL has been removed or
// has ended, a key has been revoked, or a store has news of a copy. Call it once, before Start. changed must not block.
func (f *Fleet) SubscribeToRemovals(changed func()) { f.onRemovals = changed }

// RevocationEdits changes whenever RevokedIn may answer differently.
func (f *Fleet) RevocationEdits() uint64 { return f.revocationEdits.Load() }

func (f *Fleet) noteRevocationEdit() {
	f.revocationEdits.Add(1)
	f.onRemovals()
}

// Successor returns the issuer that has a URL, or else the one that has given it up, or nil.
func (f *Fleet) Successor(url issuerurl.Address) *Issuer {
	if issuer := f.IssuerAt(url); issuer != nil {
		return issuer
	}
	return f.current.Load().successors.Get(url)
}

// HasHad reports whether a source of the issuer lists a key, or is remembered to have.
func (i *Issuer) HasHad(fingerprint string) bool {
	current := i.keeper.Ledger()
	return slices.ContainsFunc(current.Refs(), func(ref publickey.Ref) bool { return ref.Fingerprint == fingerprint })
}

// KeysBehind returns the keys that are remembered of a copy's issuer, even from before it was removed or got other sources.
func (f *Fleet) KeysBehind(copied record.Copy) (refs []publickey.Ref) {
	if successor := f.Successor(copied.Issuer); successor != nil {
		current := successor.keeper.Ledger()
		refs = current.Refs()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.freeMentioning(mentionOfURL(copied.Issuer)) {
		if e.ID == copied.ID && slices.Contains(e.URLs, copied.Issuer) {
			refs = append(refs, e.Ledger.Refs()...)
		}
	}
	return refs
}

// Listed returns those of some keys that a revocation list names, and remembers nothing. issuer may be nil.
func (f *Fleet) Listed(issuer *Issuer, keys []publickey.Ref) []publickey.Ref {
	listed := f.shared.Load().Match(keys)
	if issuer == nil {
		return listed
	}
	own := issuer.lists()
	return slices.Concat(listed, own.operator.Match(keys), own.tenant.Match(keys))
}

// foreignKeys has the names of the foreign keys in all the copies' records, as of one generation of those.
type foreignKeys struct {
	mu         sync.Mutex
	generation uint64
	refs       []publickey.Ref
}

// foreignRefs lets an audit know a foreign key before any pass has been over its copy. The caller must not change them.
func (f *Fleet) foreignRefs() []publickey.Ref {
	f.foreign.mu.Lock()
	defer f.foreign.mu.Unlock()
	generation := f.copies.Generation()
	if generation == f.foreign.generation {
		return f.foreign.refs
	}
	f.foreign.generation = generation
	f.foreign.refs = nil
	for _, copied := range f.copies.All {
		for _, key := range copied.Foreign {
			f.foreign.refs = append(f.foreign.refs, key.Ref())
		}
	}
	return f.foreign.refs
}

// RevokedIn returns the fingerprints of the revoked keys, for a copy that is no issuer's destination and holds keys.
// It remembers those that a list names, as an issuer would.
func (f *Fleet) RevokedIn(copied record.Copy, refs []publickey.Ref) (revoked []string) {
	matches := state.Matches{Operator: f.shared.Load().Match(refs)}
	if successor := f.Successor(copied.Issuer); successor != nil {
		matches.Operator = slices.Concat(matches.Operator, successor.lists().operator.Match(refs))
		revoked = successor.Revoked()
	}
	scope := state.Scope{URLs: []issuerurl.Address{copied.Issuer}, Namespace: copied.Namespace}
	if len(matches.Operator) > 0 {
		f.revocations.Remember(scope, matches)
		f.recordRemoval(copied.Issuer)
	}
	for _, key := range f.revocations.Of(scope) {
		revoked = record.Union(revoked, []string{key.Fingerprint})
	}
	return revoked
}
