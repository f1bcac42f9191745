package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
)

// This file notes what each process has been shown, and derives the promises from that. Where the docs leave an outcome
// open, a key is allowed but not owed.

// key is a number for testkeys.Key.
type key int

func (k key) String() string { return fmt.Sprint("key", int(k)) }

type keySet = sets.Set[key]

// cluster is the signer that an entry or a Secret stands for. A harmless edit keeps it, and any other makes a new one.
type cluster struct {
	name    string
	retains bool
	// sources are all that it has ever had, and listedBy has those that listed each key while they were its own.
	sources  sets.Set[string]
	listedBy map[key]sets.Set[string]
}

// shown is what one process has seen of one cluster.
type shown struct {
	// entry is the last that the process ran.
	entry entry
	// lastGood has each source's last keys. A source that is yet to answer has those of the sources that it replaced.
	lastGood map[string][]key
	// formerlyGood are the last good keys that a returning issuer may get back for its sources that don't answer.
	formerlyGood keySet
	// had are the keys that a list is sure to match.
	had, owed keySet
	// lost are the sources that have gone to another cluster.
	lost sets.Set[string]
}

func (s *shown) lastGoodKeys() keySet {
	keys := keySet{}
	for _, name := range s.entry.sources {
		keys.Insert(s.lastGood[name]...)
	}
	return keys
}

// isKnownBy reports whether one of the keys was active when the process last ran the issuer.
func (s *shown) isKnownBy(keys keySet) bool {
	return keys.Intersection(s.owed).Intersection(s.lastGoodKeys()).Len() > 0
}

// ban is a key's revocation for one URL. Its namespace is empty if an operator made it.
type ban struct {
	key       key
	url       string
	namespace string
}

// site is the processes that share a store, or a process with none.
type site struct {
	processes []*process
	// A ban is only possible if a list has named a key that the issuer may have forgotten.
	certain, possible sets.Set[ban]
}

// ban notes that a list names a key of an issuer.
func (s *site) ban(seen *shown, k key, namespace string) {
	for _, url := range seen.entry.urls {
		b := ban{key: k, url: url, namespace: namespace}
		if seen.had.Has(k) {
			s.certain.Insert(b)
		}
		if seen.entry.cluster.listedBy[k] != nil {
			s.possible.Insert(b)
		}
	}
}

// banned returns the keys of the bans that bind an issuer.
func banned(bans sets.Set[ban], e entry) keySet {
	keys := keySet{}
	for b := range bans {
		if slices.Contains(e.urls, b.url) && (b.namespace == "" || b.namespace == e.namespace) {
			keys.Insert(b.key)
		}
	}
	return keys
}

// release ends every replica's duty to keep a key. They share one record, so what one takes out may go for all.
func (s *site) release(c *cluster, k key) {
	for _, p := range s.processes {
		if seen := p.shown[c]; seen != nil {
			seen.owed.Delete(k)
		}
	}
}

// forget is release for a key of which no trace may be left.
func (s *site) forget(c *cluster, k key) {
	for _, p := range s.processes {
		if seen := p.shown[c]; seen != nil {
			seen.owed.Delete(k)
			seen.had.Delete(k)
		}
	}
}

// listedNow returns the keys of those of an issuer's sources that answer.
func (w *world) listedNow(e entry) keySet {
	keys := keySet{}
	for _, name := range e.sources {
		keys.Insert(w.files[name]...)
	}
	return keys
}

// observe brings the facts up to date with the world. Each stage needs the one before it from every process.
func (w *world) observe() {
	w.noteForEachIssuer(w.noteListings, w.noteReturns, w.noteLosses, w.noteLists)
	for _, p := range w.processes {
		w.noteListsOfRemoved(p)
	}
	w.noteForEachIssuer(w.noteBans, w.noteOwed)
}

func (w *world) noteForEachIssuer(stages ...func(*process, entry)) {
	for _, stage := range stages {
		for _, p := range w.processes {
			for _, e := range w.issuersOf(p) {
				stage(p, e)
			}
		}
	}
}

func (w *world) noteListings(p *process, e entry) {
	c := e.cluster
	if p.shown[c] == nil {
		p.shown[c] = &shown{lastGood: map[string][]key{}, had: keySet{}, owed: keySet{}, lost: sets.New[string]()}
	}
	seen := p.shown[c]
	var replaced []key
	for _, name := range without(seen.entry.sources, e.sources...) {
		replaced = append(replaced, seen.lastGood[name]...)
	}
	for _, name := range without(e.sources, seen.entry.sources...) {
		seen.lastGood[name] = replaced
	}
	seen.entry = e
	c.sources.Insert(e.sources...)
	for _, name := range e.sources {
		if len(w.files[name]) > 0 {
			seen.lastGood[name] = w.files[name]
		}
		for _, k := range w.files[name] {
			c.listedBy[k] = c.listedBy[k].Clone().Insert(name)
		}
	}
}

// noteReturns is for issuers with no id: one that lists a key of a former issuer of its URL is that cluster again.
func (w *world) noteReturns(p *process, e entry) {
	seen := p.shown[e.cluster]
	for _, c := range w.clusters {
		former := p.shown[c]
		if former == nil || !mayReturnAs(former.entry, e) || w.runs(p, c) {
			continue
		}
		if seen.lastGoodKeys().Intersection(sets.KeySet(c.listedBy)).Len() == 0 {
			continue
		}
		e.cluster.sources.Insert(c.sources.UnsortedList()...)
		for k, names := range c.listedBy {
			e.cluster.listedBy[k] = names.Union(e.cluster.listedBy[k])
		}
		for _, name := range e.sources {
			if len(w.files[name]) == 0 {
				seen.formerlyGood = seen.formerlyGood.Union(former.formerlyGood).Insert(former.lastGood[name]...)
			}
		}
		if c.retains && former.isKnownBy(w.listedNow(e)) {
			seen.owed = seen.owed.Union(former.owed.Difference(seen.had))
			seen.had = seen.had.Union(former.owed)
		}
		former.owed = keySet{}
	}
}

func mayReturnAs(former, e entry) bool {
	sameKind := (former.namespace == "") == (e.namespace == "")
	return sameKind && former.id == "" && e.id == "" && former.urls[0] == e.urls[0]
}

func (w *world) noteLosses(p *process, e entry) {
	seen := p.shown[e.cluster]
	for _, newest := range w.file.entries {
		// A source may have come back in a file that only the other replica has.
		if newest.cluster == e.cluster {
			seen.lost.Delete(newest.sources...)
		}
	}
	for _, other := range p.file.entries {
		seen.lost = seen.lost.Union(e.cluster.sources.Intersection(sets.New(other.sources...)))
	}
	seen.lost.Delete(e.sources...)
	for k, names := range e.cluster.listedBy {
		if names.Intersection(seen.lost).Len() > 0 {
			p.site.forget(e.cluster, k)
		}
	}
}

func (w *world) noteLists(p *process, e entry) {
	seen := p.shown[e.cluster]
	seen.had = seen.had.Union(w.listedNow(e))
	for _, l := range slices.Concat(p.list.of(nil), p.list.of(e.cluster)) {
		p.site.ban(seen, l.key, "")
	}
	for _, l := range e.annotation {
		p.site.ban(seen, l.key, e.namespace)
	}
}

// noteListsOfRemoved is for the issuers that a process doesn't run. The shared list reaches those that still have a record.
func (w *world) noteListsOfRemoved(p *process) {
	for _, other := range p.site.processes {
		for c, seen := range other.shown {
			for _, l := range p.list.of(nil) {
				if !w.runs(p, c) && c.listedBy[l.key] != nil {
					p.site.ban(&shown{entry: seen.entry}, l.key, "")
					p.site.release(c, l.key)
				}
			}
		}
	}
}

func (w *world) noteBans(p *process, e entry) {
	for k := range banned(p.site.possible, e) {
		p.site.release(e.cluster, k)
	}
}

func (w *world) noteOwed(p *process, e entry) {
	seen := p.shown[e.cluster]
	listed := w.listedNow(e)
	seen.owed = seen.owed.Union(listed.Difference(banned(p.site.possible, e)))
	switch {
	case e.cluster.retains:
	case p.lags:
		// The other replica may have replaced a source that has stopped answering.
		seen.owed = seen.owed.Intersection(listed)
	default:
		seen.owed = seen.owed.Intersection(seen.lastGoodKeys())
	}
}

// noteMarks is for a replica that is down, and so can't object, while the other sets aside the entries that it lacks.
// One with no id then needs a key that was active, like any entry that returns.
func (w *world) noteMarks(down, other *process) {
	for _, e := range down.file.entries {
		seen := down.shown[e.cluster]
		if seen == nil || e.id != "" || w.runs(other, e.cluster) || seen.isKnownBy(w.listedNow(e)) {
			continue
		}
		for k := range e.cluster.listedBy {
			down.site.forget(e.cluster, k)
		}
	}
}

func (w *world) runs(p *process, c *cluster) bool {
	return slices.ContainsFunc(w.issuersOf(p), func(e entry) bool { return e.cluster == c })
}

// issuersOf returns the entries of a process's file, and one for each Secret whose URL none of those has.
func (w *world) issuersOf(p *process) []entry {
	all := slices.Clone(p.file.entries)
	for _, name := range slices.Sorted(maps.Keys(w.secrets)) {
		secret := w.secrets[name]
		if secret.namespace == p.file.namespace && !slices.Contains(p.file.urls(), secret.urls[0]) {
			all = append(all, secret)
		}
	}
	return all
}

func (w *world) promisesOf(p *process) promises {
	all := promises{}
	implicit := keySet{}
	for _, e := range w.issuersOf(p) {
		bounds := promise{cluster: e.cluster, revoked: banned(p.site.certain, e)}
		if seen := p.shown[e.cluster]; seen != nil {
			bounds.allowed = w.allowed(p, seen)
			bounds.owed = seen.owed.Clone()
		}
		for _, url := range e.urls {
			all[url+route.JWKSPath] = bounds
		}
		if strings.HasPrefix(e.jwksURI, cdn) {
			all[e.jwksURI] = bounds
			implicit = implicit.Union(bounds.allowed)
		}
	}
	// An issuer may also answer at the standard path on the host of its jwksURI.
	if _, named := all[cdn+route.JWKSPath]; !named {
		all[cdn+route.JWKSPath] = promise{allowed: implicit}
	}
	return all
}

func (w *world) allowed(p *process, seen *shown) keySet {
	c := seen.entry.cluster
	keys := keySet{}
	for k, names := range c.listedBy {
		if !seen.lost.IsSuperset(names) {
			keys.Insert(k)
		}
	}
	// A replica may also have the last good keys of a source that only the other has read.
	if !c.retains && len(p.site.processes) == 1 {
		return keys.Intersection(seen.lastGoodKeys().Union(seen.formerlyGood))
	}
	return keys
}

func without[T comparable](list []T, others ...T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return slices.Contains(others, item) })
}
