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

// remembered returns the fleet's records of objects that have no issuer now, and notes when each was first seen.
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

// assumeRemembered gives issuers to the remembered objects of each watch whose first list is overdue, so that their stored keys are served.
func (p *Provider) assumeRemembered(records []record.Claim) {
	for _, r := range records {
		for _, w := range p.watchesOf(r.Object.Namespace) {
			isOverdue := !w.listed() && w.hasStarted() && (w.err != nil || time.Since(w.started) >= assumeAfter)
			if isOverdue && w.owns(r) && !r.IsRemoved() {
				w.assume(r.ID, *r.Object, nil)
			}
		}
	}
}

// gone returns the objects that have lost their issuers for good, each once. A refused object is not among them.
func (p *Provider) gone(records []record.Claim) (gone []config.Gone) {
	reported := sets.New[string]()
	isAccountedFor := func(uid string, o record.Object) bool {
		current := p.placed[objectNameOf(o)]
		isStillThere := current != nil && current.uid == uid
		return isStillThere || reported.Has(uid)
	}
	for _, d := range p.takeDeletions(records) {
		// An object that has lost one template's labels may have another's.
		isCertain := d.moved || !p.mayYetList(d.Object)
		if isCertain && !isAccountedFor(d.uid, d.Object) {
			gone = append(gone, d.watch.describeGone(d.content))
			reported.Insert(d.uid)
		}
	}
	for _, r := range records {
		if !isAccountedFor(r.ID, *r.Object) && p.isLeftOut(r) {
			gone = append(gone, config.Gone{UID: r.ID, Reason: config.LeftOut})
		}
	}
	return gone
}

// takeDeletions returns the deletions that the watches have seen since the last call, and those of the records whose objects
// went while no watch ran. They are in the order of their templates.
func (p *Provider) takeDeletions(records []record.Claim) []deletion {
	deletions := p.changes.gone
	p.changes.gone = nil
	for _, r := range records {
		for _, w := range p.watchesOf(r.Object.Namespace) {
			if w.owns(r) && w.provesAbsent(r, p.recordSeen[r.ID]) {
				deletions = append(deletions, deletion{content: content{Object: *r.Object, uid: r.ID}, watch: w})
			}
		}
	}
	slices.SortStableFunc(deletions, func(a, b deletion) int { return cmp.Compare(a.watch.position, b.watch.position) })
	return deletions
}

// isLeftOut reports whether no template looks for a record's object where it was found, and none may yet find it elsewhere.
func (p *Provider) isLeftOut(r record.Claim) bool {
	return !slices.ContainsFunc(p.watchesOf(r.Object.Namespace), func(w *watch) bool {
		mayYetFind := w.covers(*r.Object) && !w.knowsAll(r.Object.Namespace)
		return w.owns(r) || mayYetFind
	})
}

// provesAbsent reports whether the watch would have a record's object, if that were there. seen is when the record was first seen.
func (w *watch) provesAbsent(r record.Claim, seen time.Time) bool {
	// A record that is newer than the list may be that of an object which this watch is yet to see.
	listedSince := !seen.After(w.listedAt)
	watchedSince := w.err == nil && !w.listing && time.Since(seen) > watchLag
	return (listedSince || watchedSince) && w.knowsAll(r.Object.Namespace)
}

func (p *Provider) mayYetList(o record.Object) bool {
	return slices.ContainsFunc(p.watchesOf(o.Namespace), func(w *watch) bool { return w.covers(o) && w.awaitsFirstList() })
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
