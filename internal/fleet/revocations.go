package fleet

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// sharedList is the revocation list of the whole fleet.
type sharedList struct {
	*revocation.List
	// err is why its file's last version wasn't taken as it is.
	err error
}

// ownLists are an issuer's revokedKeyIDs, and its object's annotation.
type ownLists struct {
	operator, tenant *revocation.List
}

func newOwnLists(c *config.Issuer) ownLists {
	return ownLists{operator: revocation.NewList(c.RevokedKeyIDs...), tenant: revocation.NewList(c.RevokedByTenant...)}
}

// Revoke replaces the entries that apply to every issuer, and what is wrong with their list. A key that an entry has
// matched stays revoked when the entry goes. Make one call at a time.
func (f *Fleet) Revoke(entries []revocation.Entry, err error) {
	before := f.shared.Load()
	if slices.Equal(before.Entries(), entries) {
		f.shared.Store(&sharedList{List: before.List, err: err})
		return
	}
	list := revocation.NewList(entries...)
	f.shared.Store(&sharedList{List: list, err: err})
	changed := revocation.NewList(slices.Concat(list.NotIn(before.List), before.NotIn(list))...)
	// The running issuers wait for no edit. One that is under way may add others, which have seen only the old list.
	served := f.current.Load()
	reapplyWhereMatched(changed, served)
	f.mu.Lock()
	if f.current.Load() != served {
		reapplyWhereMatched(changed, f.current.Load())
	}
	f.revokeInRemoved()
	f.mu.Unlock()
	f.noteRevocationEdit()
	f.logWarnings(auditList(list, f.Issuers()...))
}

func reapplyWhereMatched(list *revocation.List, issuers *snapshot) {
	if list == nil {
		return
	}
	for issuer := range issuers.all {
		current := issuer.keeper.Ledger()
		if len(list.Match(issuer.knownKeys(&current))) > 0 {
			issuer.reapplyRevocations()
		}
	}
}

// revokeInRemoved applies the shared list to the records of this file's issuers that don't run, since they may return.
func (f *Fleet) revokeInRemoved() {
	list := f.shared.Load()
	if list.List == nil || f.config.Provider.File == "" {
		return
	}
	urls := sets.New[issuerurl.Address]()
	for _, e := range f.records.Free() {
		matches := state.Matches{Operator: list.Match(e.Ledger.Refs()), Listed: e.Ledger.Listed(e.Sources)}
		if len(matches.Operator) > 0 && f.mayBeOwn(e.Claim) {
			f.revocations.Remember(state.ScopeOf(e.Owner), matches)
			urls.Insert(e.URLs...)
		}
	}
	f.reapplyRevocations(urls)
}

// reapplyRevocations follows a change in what is remembered as revoked for some URLs.
func (f *Fleet) reapplyRevocations(urls sets.Set[issuerurl.Address]) {
	if urls.Len() == 0 {
		return
	}
	f.noteRevocationEdit()
	current := f.current.Load()
	issuers := sets.New(current.adopters...)
	for url := range urls {
		issuers.Insert(current.byURL.Get(url)...)
	}
	for issuer := range issuers {
		if urls.HasAny(issuer.scope().URLs...) {
			issuer.reapplyRevocations()
		}
	}
	f.recordRemovals(urls.UnsortedList())
}

func (i *Issuer) reapplyRevocations() {
	i.keeper.Decide()
	// A copy of the documents may hold a key that the keyring never had.
	i.notifyChanged()
}

// ApplyRevocations is the one place where lists are applied: it remembers each key that one names, and obeys what is remembered.
func (o keyringOwner) ApplyRevocations(l *ledger.Ledger) []string {
	if o.Adopts() {
		o.noteClusterIssuers(l)
	}
	known := o.knownKeys(l)
	own := o.lists()
	matches := state.Matches{
		Operator: slices.Concat(o.fleet.shared.Load().Match(known), own.operator.Match(known)),
		Tenant:   own.tenant.Match(known),
		Listed:   l.Listed(o.owner.Sources),
	}
	o.fleet.revocations.Remember(o.scope(), matches)

	var revoked []string
	for _, key := range slices.Concat(matches.Operator, matches.Tenant) {
		revoked = append(revoked, key.Fingerprint)
	}
	for _, key := range o.fleet.revocations.Of(o.scope()) {
		revoked = append(revoked, key.Fingerprint)
	}
	if o.fleet.revocations.AreUnknown(o.scope()) {
		// Only the record could show an undo.
		for key, h := range l.Keys() {
			if h.WasRevoked {
				revoked = append(revoked, key.Fingerprint)
			}
		}
	}
	revoked = record.Union(revoked)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.revoked = revoked
	return revoked
}

// noteClusterIssuers finds an adopted issuer's URL before any key is served under it.
func (i *Issuer) noteClusterIssuers(l *ledger.Ledger) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, source := range i.owner.Sources {
		listing, _ := l.Listing(source)
		url := issuerurl.Iss(listing.Issuer).Address()
		if url != "" && !slices.Contains(i.adoptedURLs, url) {
			i.adoptedURLs = record.Union(i.adoptedURLs, []issuerurl.Address{url})
		}
	}
}

func (i *Issuer) scope() state.Scope {
	if !i.Adopts() {
		return state.ScopeOf(i.owner)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	return state.Scope{URLs: i.adoptedURLs}
}

func (i *Issuer) lists() ownLists {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.ownLists
}

// setLists follows an edit of the issuer's own lists.
func (i *Issuer) setLists(c *config.Issuer) {
	before := i.lists()
	lists := newOwnLists(c)
	i.mu.Lock()
	i.ownLists = lists
	i.mu.Unlock()
	// An edit further up in the file moves every entry to another line.
	same := func(a, b revocation.Entry) bool { return a.Meaning() == b.Meaning() }
	if !slices.EqualFunc(before.operator.Entries(), c.RevokedKeyIDs, same) {
		i.reapplyRevocations()
		i.fleet.logWarnings(auditList(lists.operator, i))
	}
	if !slices.EqualFunc(before.tenant.Entries(), c.RevokedByTenant, same) {
		i.reapplyRevocations()
	}
}

// knownKeys returns those that the issuer has or has had, and those in its copy.
func (i *Issuer) knownKeys(l *ledger.Ledger) []publickey.Ref {
	i.mu.Lock()
	defer i.mu.Unlock()
	return append(l.Refs(), i.copied...)
}

// knownOrRevokedKeys adds those that are remembered as revoked, which the ledger may have forgotten.
func (i *Issuer) knownOrRevokedKeys() []publickey.Ref {
	current := i.keeper.Ledger()
	known := i.knownKeys(&current)
	for _, key := range i.fleet.revocations.Of(i.scope()) {
		known = append(known, key.Ref())
	}
	return known
}

// NoteCopy has the lists apply to the keys that the issuer's copy holds, as they do to its own. url is the issuer that the
// copy names, if any. It stands in for a URL that isn't known, so that a revocation is remembered even then.
func (i *Issuer) NoteCopy(url issuerurl.Address, keys []publickey.Ref) {
	copied := slices.Compact(slices.SortedFunc(slices.Values(keys), publickey.Ref.Compare))
	i.mu.Lock()
	changed := !slices.Equal(i.copied, copied)
	i.copied = copied
	if i.Adopts() && len(i.adoptedURLs) == 0 && url != "" {
		i.adoptedURLs = []issuerurl.Address{url}
		changed = true
	}
	i.mu.Unlock()
	if changed {
		i.keeper.Decide()
		i.recordKeys()
	}
}

// Revoked returns the fingerprints of the revoked keys, sorted. The caller must not change them.
func (i *Issuer) Revoked() []string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.revoked
}

// MayRevoke reports whether any key at all could be revoked for the issuer.
func (i *Issuer) MayRevoke() bool {
	return i.fleet.shared.Load().List != nil || i.lists() != ownLists{} || len(i.Revoked()) > 0
}

// auditList returns the warnings about a list that applies to some issuers. There are none until it can be judged.
func auditList(list *revocation.List, issuers ...*Issuer) []string {
	if list == nil || !slices.ContainsFunc(issuers, (*Issuer).Ready) || issuers[0].fleet.AwaitsStores() {
		return nil
	}
	audit := list.Audit()
	audit.Add(issuers[0].fleet.foreignRefs(), nil)
	for _, issuer := range issuers {
		known := issuer.knownOrRevokedKeys()
		published, _ := issuer.keyring.Keys()
		audit.Add(known, revocation.Refs(published.Keys()))
	}
	return audit.Warnings()
}

// AnnotationWarnings returns those about an object's annotation, by the object's UID.
func (f *Fleet) AnnotationWarnings(uid string) []string {
	issuer := f.current.Load().objects.Get(uid)
	if issuer == nil {
		return nil
	}
	return auditList(issuer.lists().tenant, issuer)
}

// logAudit logs what is doubtful in every operator's list.
func (f *Fleet) logAudit() {
	f.logWarnings(auditList(f.shared.Load().List, f.Issuers()...))
	for _, issuer := range f.Issuers() {
		f.logWarnings(auditList(issuer.lists().operator, issuer))
	}
}

func (f *Fleet) logWarnings(warnings []string) {
	for _, warning := range warnings {
		f.config.Logger.Warn("a revocation list needs attention", "warning", warning)
	}
}
