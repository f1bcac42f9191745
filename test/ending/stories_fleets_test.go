package ending

import (
	"slices"
	"time"
)

// How long a process may leave a mark cleared after the replica that cleared it has gone.
const (
	patience = removalDelay / 4
	// patienceAfterStart is for one that has never run the issuer itself.
	patienceAfterStart = 10 * time.Minute
)

func (w *world) fleetStories() []story {
	return []story{
		{"an entry moves to the other fleet", 3, w.moveEntry},
		{"a fleet is split in two", 1, w.splitFleet},
		{"a replica starts with an older file", 2, w.startOlderReplica},
		{"a removal is rolled out, and the old replica lingers", 3, w.rollOutRemoval},
	}
}

// share is called before a URL that one process loses is run by another. Its result is called afterwards.
func (w *world) share() (done func()) {
	w.isShared = true
	return func() { w.isShared = false }
}

func (w *world) moveEntry() {
	from, e, found := w.pickEntry()
	if !found || len(w.fleets) < 2 || !from.file.mayBecome(from.file.without(e)) {
		return
	}
	defer w.share()()
	to := w.fleets[1-slices.Index(w.fleets, from)]
	add := func() { w.setFile(to, to.file.with(e)) }
	remove := func() { w.setFile(from, from.file.without(e)) }
	switch w.random.IntN(3) {
	case 0:
		w.change(add)
		w.change(remove)
	case 1:
		w.change(remove)
		w.change(add)
	default:
		w.change(func() {
			remove()
			add()
		})
	}
}

// splitFleet gives an entry to a new fleet, which starts a little before or after the old one has lost it.
func (w *world) splitFleet() {
	from, e, found := w.pickEntry()
	if !found || len(w.fleets) > 1 || e.destination == "" || !from.file.mayBecome(from.file.without(e)) {
		return
	}
	steps := []func(){
		func() { w.deploy(fleetFile{entries: []entry{e}}) },
		func() { w.apply(func() { w.setFile(from, from.file.without(e)) }) },
	}
	if w.oneIn(2) {
		slices.Reverse(steps)
	}
	steps[0]()
	w.pass(pick(w, 0, briefly))
	steps[1]()
	for _, f := range w.fates {
		if !f.lives {
			f.fleets = w.fleets
			f.isSplit = true
		}
	}
	w.settle()
}

// pickWatcher returns a process that may have a replica.
func (w *world) pickWatcher(d *deployment) *process {
	return pick(w, slices.DeleteFunc(slices.Clone(d.processes), func(p *process) bool { return p.runsOnce })...)
}

// linger keeps a replica running for a while, in which other things happen.
func (w *world) linger() {
	if w.oneIn(2) {
		w.tellOneOf(w.keyStories())
	}
	w.pass(pick(w, 0, briefly, beyondTheDelay))
}

// startOlderReplica starts one whose file lacks an entry or the template.
func (w *world) startOlderReplica() {
	d, e, found := w.pickEntry()
	if !found {
		return
	}
	older := pick(w, d.file.without(e), d.file.without(e), d.file.withTemplate(nil))
	if !d.file.mayBecome(older) {
		return
	}
	defer w.share()()
	replica := w.addReplica(w.pickWatcher(d), older)
	w.start(replica)
	w.settle()
	w.linger()
	if w.oneIn(2) {
		w.notef("%s gets the newer file", replica.name)
		w.changeLive(func() { replica.older = nil })
	}
	w.dropReplica(replica)
	w.settle()
}

// changeUnheard keeps the store down for longer than the delay, so that no replica can object in time.
func (w *world) changeUnheard(change func()) {
	w.notef("the store goes down")
	w.setStoreDown(true)
	w.apply(change)
	w.pass(beyondTheDelay)
	w.notef("the store is back")
	w.setStoreDown(false)
	w.settle()
}

// rollOutRemoval has a replica go on running what the others have lost, and so clear their mark, until it is stopped.
func (w *world) rollOutRemoval() {
	d, e, found := w.pickEntry()
	if !found || !d.file.mayBecome(d.file.without(e)) {
		return
	}
	defer w.share()()
	p := w.pickWatcher(d)
	replica := w.addReplica(p, d.file)
	w.start(replica)
	w.settle()

	starts := p.starts
	remove := func() { w.setFile(d, d.file.without(e)) }
	if w.oneIn(3) {
		w.changeUnheard(remove)
	} else {
		w.change(remove)
	}
	w.removed = append(w.removed, e)
	w.linger()
	w.dropReplica(replica)
	for _, url := range e.urls {
		f := w.fates[subject{p.command, url}]
		// The last mark may have been set just before the replica stopped.
		f.mayEndAt = f.mayEndAt.Add(-2 * refreshInterval)
		if p.starts != starts {
			f.wasCleared = true
			// The process may be down for a while when that time comes.
			f.endsWithin += patienceAfterStart + beyondTheDelay
		}
	}
	if w.oneIn(3) {
		w.restart(p)
	} else {
		w.pass(patience)
	}
	w.settle()
}
