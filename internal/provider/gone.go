package provider

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/record"
)

// watchLag is longer than a watch that works can be behind another replica's.
const watchLag = time.Minute

// gone returns the objects that the watches have seen go, those that went while none ran, and those that no template selects
// any more. A refused object is none of these.
func (p *Objects) gone(objects []placed, records []record.Claim) (gone []config.Gone) {
	settled := sets.New[string]()
	for _, o := range objects {
		settled.Insert(o.uid)
	}
	for _, w := range p.watches {
		for _, r := range records {
			if w.owns(r) && w.disproves(r, p.recordSeen[r.ID]) {
				w.gone = append(w.gone, content{Object: *r.Object, uid: r.ID})
			}
		}
		for _, c := range w.gone {
			// An object that has lost one template's labels may have another's.
			isCertain := c.moved || !p.mayYetList(c.Object)
			if isCertain && !settled.Has(c.uid) {
				gone = append(gone, w.describeGone(c))
				settled.Insert(c.uid)
			}
		}
		w.gone = nil
	}
	for _, r := range records {
		mayBeListed := func(w *watch) bool { return w.owns(r) || w.covers(*r.Object) && !w.knowsAll(r.Object.Namespace) }
		if !settled.Has(r.ID) && !slices.ContainsFunc(p.watches, mayBeListed) {
			gone = append(gone, config.Gone{UID: r.ID, Reason: config.LeftOut})
		}
	}
	return gone
}

// disproves reports whether the watch would have a record's object, if that were there. seen is when the record was first seen.
func (w *watch) disproves(r record.Claim, seen time.Time) bool {
	// A record that is newer than the list may be that of an object which this watch is yet to see.
	hasCaughtUp := !seen.After(w.listedAt) || w.err == nil && !w.listing && time.Since(seen) > watchLag
	return hasCaughtUp && w.knowsAll(r.Object.Namespace)
}

func (p *Objects) mayYetList(o record.Object) bool {
	return slices.ContainsFunc(p.watches, func(w *watch) bool { return w.covers(o) && !w.listed() && w.err == nil })
}

func (w *watch) describeGone(c content) config.Gone {
	gone := config.Gone{UID: c.uid, Reason: config.Deleted}
	if c.moved {
		gone.Reason = config.Moved
	}
	issuer, err := w.template.Expand(c.uid, c.Object)
	if err == nil {
		gone.Issuer = issuer
	}
	return gone
}
