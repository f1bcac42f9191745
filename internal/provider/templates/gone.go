package templates

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

const (
	// watchLag is longer than a watch that works can be behind another replica's.
	watchLag = time.Minute
	// Remembered objects may have gone, so they are served only once their list has failed or taken this long.
	assumeAfter = 3 * time.Second
)

// deletion is the last version of an object, and the watch that has lost it.
type deletion struct {
	content
	watch *watch
}

// remembered also notes when each record was first seen.
func (p *Provider) remembered() []record.Claim {
	records := p.Fleet.Remembered()
	seen := make(map[string]time.Time, len(records))
	for _, r := range records {
		seen[r.ID] = cmp.Or(p.recordSeen[r.ID], time.Now())
	}
	p.recordSeen = seen
	return records
}

// owns reports whether the watch's lists say if a record's object is there.
func (w *watch) owns(r record.Claim) bool {
	return w.covers(*r.Object) && w.hasSameScope(*r.Object)
}

func (p *Provider) assumeRemembered(records []record.Claim) {
	for _, r := range records {
		for _, w := range p.watchesOf(r.Object.Namespace) {
			isOverdue := !w.listed() && w.stop != nil && (w.err != nil || time.Since(w.started) >= assumeAfter)
			if isOverdue && w.owns(r) && !r.IsRemoved() {
				w.assume(r.ID, *r.Object, nil)
			}
		}
	}
}

// gone returns the objects that the watches have seen go, and among some records those that went while none ran, and those that no
// template selects any more. A refused object is none of these.
func (p *Provider) gone(records []record.Claim) (gone []config.Gone) {
	deletions := p.changes.gone
	p.changes.gone = nil
	for _, r := range records {
		for _, w := range p.watchesOf(r.Object.Namespace) {
			if w.owns(r) && w.provesAbsent(r, p.recordSeen[r.ID]) {
				deletions = append(deletions, deletion{content{Object: *r.Object, uid: r.ID}, w})
			}
		}
	}
	slices.SortStableFunc(deletions, func(a, b deletion) int { return cmp.Compare(a.watch.position, b.watch.position) })
	reported := sets.New[string]()
	isAccountedFor := func(uid string, o record.Object) bool {
		current := p.placed[objectNameOf(o)]
		return reported.Has(uid) || current != nil && current.uid == uid
	}
	for _, d := range deletions {
		// An object that has lost one template's labels may have another's.
		isCertain := d.moved || !p.mayYetList(d.Object)
		if isCertain && !isAccountedFor(d.uid, d.Object) {
			gone = append(gone, d.watch.describeGone(d.content))
			reported.Insert(d.uid)
		}
	}
	for _, r := range records {
		mayBeListed := func(w *watch) bool { return w.owns(r) || w.covers(*r.Object) && !w.knowsAll(r.Object.Namespace) }
		if !isAccountedFor(r.ID, *r.Object) && !slices.ContainsFunc(p.watchesOf(r.Object.Namespace), mayBeListed) {
			gone = append(gone, config.Gone{UID: r.ID, Reason: config.LeftOut})
		}
	}
	return gone
}

// provesAbsent reports whether the watch would have a record's object, if that were there. seen is when the record was first seen.
func (w *watch) provesAbsent(r record.Claim, seen time.Time) bool {
	// A record that is newer than the list may be that of an object which this watch is yet to see.
	hasCaughtUp := !seen.After(w.listedAt) || w.err == nil && !w.listing && time.Since(seen) > watchLag
	return hasCaughtUp && w.knowsAll(r.Object.Namespace)
}

func (p *Provider) mayYetList(o record.Object) bool {
	return slices.ContainsFunc(p.watchesOf(o.Namespace), func(w *watch) bool { return w.covers(o) && !w.listed() && w.err == nil })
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
