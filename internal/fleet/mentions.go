package fleet

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Who gets a route, a record or a key ID also depends on what other records remember. So the fleet indexes the records by the names
// that they mention. When one changes, only what depends on its old and new names is decided again.

// mention is a name in a record.
type mention struct {
	kind mentionKind
	name string
}

type mentionKind int

const (
	// idMention is the ID of a free record.
	idMention mentionKind = iota
	// urlMention and sourceMention are those of a free record, and those that a running issuer has given up.
	urlMention
	sourceMention
	// formerRoute is one that a running issuer or a removed entry has had, and implicitRoute one that a running issuer would like.
	formerRoute
	implicitRoute
)

func mentionOfURL(url issuerurl.Address) mention { return mention{urlMention, string(url)} }

func mentionsOf[T ~string](kind mentionKind, names ...T) []mention {
	mentions := make([]mention, len(names))
	for n, name := range names {
		mentions[n] = mention{kind, string(name)}
	}
	return mentions
}

// holderOf returns the issuer that has a record, or nil.
func holderOf(e *state.Entry) *Issuer {
	holder, _ := e.Holder().(recordHolder)
	return holder.Issuer
}

// Everything below is called with Fleet.mu held.

// noteEdited has a record's mentions indexed before the next lookup.
func (f *Fleet) noteEdited(e *state.Entry) { f.edited.Insert(e) }

// mentioning returns the records that mention a name. The caller must not change them.
func (f *Fleet) mentioning(m mention) sets.Set[*state.Entry] {
	f.indexMentions()
	return f.mentions.Get(m)
}

// freeMentioning returns those that no issuer has.
func (f *Fleet) freeMentioning(m mention) (free []*state.Entry) {
	for e := range f.mentioning(m) {
		if f.records.IsFree(e) {
			free = append(free, e)
		}
	}
	return free
}

// indexMentions takes in the records that have been edited.
func (f *Fleet) indexMentions() {
	if f.edited.Len() == 0 {
		return
	}
	for e := range f.edited {
		switch issuer := holderOf(e); {
		case issuer != nil:
			f.mentions.Set(e, issuer.mentions())
			f.mentions.Affect(mentionOfURL(issuer.owner.URLs[0]))
		case f.records.IsFree(e):
			f.mentions.Set(e, f.mentionsOfFree(e))
			f.queueIssuersOf(e)
			f.schedule.sweepSoon()
		default:
			f.mentions.Set(e, nil)
		}
	}
	f.edited = sets.New[*state.Entry]()
}

// mentions leaves out what the snapshot has from the issuer's description, so most issuers have none.
func (i *Issuer) mentions() []mention {
	named, implicit := i.config.Load().Routes()
	used := i.record.UsedNames
	return slices.Concat(
		mentionsOf(urlMention, record.Without(used.URLs, i.owner.URLs)...),
		mentionsOf(sourceMention, record.Without(used.Sources, i.owner.Sources)...),
		mentionsOf(formerRoute, sets.New(used.Routes...).Delete(routeNames(named)...).UnsortedList()...),
		mentionsOf(implicitRoute, routeNames(implicit)...),
	)
}

func (f *Fleet) mentionsOfFree(e *state.Entry) []mention {
	urls := record.Union(e.URLs, e.UsedNames.URLs, f.asRunByCommand(e.Claim).URLs)
	mentions := slices.Concat(mentionsOf(urlMention, urls...), mentionsOf(sourceMention, e.Sources...))
	if e.ID != "" {
		mentions = append(mentions, mention{idMention, e.ID})
	}
	if e.Object == nil {
		mentions = append(mentions, mentionsOf(formerRoute, e.UsedNames.Routes...)...)
	}
	return mentions
}

// reindex brings the snapshot up to date with the records.
func (f *Fleet) reindex() {
	f.indexMentions()
	if f.mentions.IsAffected() {
		f.install(f.current.Load().next())
	}
}

// install completes a snapshot with what follows from the records, and has requests go by it.
func (f *Fleet) install(next *snapshot) {
	f.indexMentions()
	for m := range f.mentions.TakeAffected() {
		switch m.kind {
		case urlMention:
			f.indexURL(next, issuerurl.Address(m.name))
		case formerRoute, implicitRoute:
			f.indexImplicit(next, m.name)
		default:
		}
	}
	f.current.Store(next)
}

// indexImplicit gives an implicit route to an issuer only if no other wants it or has ever named it.
func (f *Fleet) indexImplicit(next *snapshot, route string) {
	next.implicit.Delete(route)
	wanting := f.mentioning(mention{implicitRoute, route})
	if wanting.Len() == 1 && wanting.IsSuperset(f.mentioning(mention{formerRoute, route})) {
		next.implicit.Set(route, holderOf(wanting.UnsortedList()[0]))
	}
}

// indexURL decides what the records say of a URL.
func (f *Fleet) indexURL(next *snapshot, url issuerurl.Address) {
	var successor *Issuer
	// wasOthers is set if an issuer is known to have given the URL up, or had it when it left.
	wasOthers := false
	dormant := notDormant
	for e := range f.mentioning(mentionOfURL(url)) {
		issuer := holderOf(e)
		if issuer == nil {
			if e.Object == nil && slices.Contains(e.UsedNames.URLs, url) {
				wasOthers = true
			}
			dormant = max(dormant, f.dormancyOf(e, url))
			continue
		}
		wasOthers = true
		// Replicas choose alike.
		if successor == nil || issuer.owner.URLs[0] > successor.owner.URLs[0] {
			successor = issuer
		}
	}
	next.successors.Delete(url)
	if successor != nil {
		next.successors.Set(url, successor)
	}
	next.dormant.Delete(url)
	if dormant != notDormant {
		next.dormant.Set(url, dormant)
	}
	for _, issuer := range next.byURL.Get(url) {
		if issuer.owner.URLs[0] == url {
			issuer.hadOtherOwner.Store(wasOthers || len(issuer.record.LostSources) > 0)
		}
	}
	if issuer := next.issuerAt(url); issuer != nil {
		f.noteSharer(next, issuer)
	}
}
