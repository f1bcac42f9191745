package ending

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

const mostEntries = 4

func (w *world) entryStories() []story {
	return []story{
		{"an entry is added", 2, w.addEntry},
		{"an entry is removed", 4, w.removeEntry},
		{"an entry returns", 3, w.restoreEntry},
		{"an entry is removed, and returns in time", 1, w.removeEntryByMistake},
		{"a URL is mistyped, and corrected in time", 2, w.mistypeURL},
		{"an entry is invalid for longer than the delay", 1, w.breakEntry},
		{"a URL changes", 2, w.changeURL},
		{"an additional URL is added or dropped", 2, w.changeAdditionalURL},
		{"a publishTo moves, or is dropped", 4, w.moveDestination},
		{"a jwksURI moves, or is dropped", 2, w.moveJWKS},
		{"two destinations are swapped", 2, w.swapDestinations},
		{"time passes", 2, func() { w.pass(pick(w, removalDelay/2, beyondTheDelay)) }},
		{"everything is down for two days", 1, func() { w.pause(48 * time.Hour) }},
		{"nothing changes", 1, func() { w.changeWhileStopped(func() {}) }},
	}
}

// setFile is the part of a change that edits a fleet's file.
func (w *world) setFile(d *deployment, file fleetFile) {
	w.notef("%s becomes %v", d.name, file)
	d.file = file
}

// edit reports false, and does nothing, if the fleet can't have the file next.
func (w *world) edit(d *deployment, file fleetFile) bool {
	if !d.file.mayBecome(file) {
		return false
	}
	w.change(func() { w.setFile(d, file) })
	return true
}

// editByMistake makes an edit, and takes it back a little before the delay is over.
func (w *world) editByMistake(d *deployment, file fleetFile) {
	right := d.file
	if !right.mayBecome(file) || !file.mayBecome(right) {
		return
	}
	lastChance := time.Now().Add(removalDelay - settleTime - time.Second)
	w.changeLive(func() { w.setFile(d, file) })
	if w.oneIn(2) {
		w.restart(w.someProcesses()...)
		w.settle()
	}
	w.pass(pick(w, 0, time.Until(lastChance)))
	w.changeLive(func() { w.setFile(d, right) })
}

func (w *world) pickEntry() (_ *deployment, _ entry, found bool) {
	d := pick(w, w.fleets...)
	if len(d.file.entries) == 0 {
		return nil, entry{}, false
	}
	return d, pick(w, d.file.entries...), true
}

func (w *world) editEntry(change func(*deployment, *entry)) {
	if d, e, found := w.pickEntry(); found {
		change(d, &e)
		w.edit(d, d.file.with(e))
	}
}

func (w *world) addEntry() {
	d := pick(w, w.fleets...)
	if len(d.file.entries) < mostEntries {
		e := w.newEntry()
		e.destination = w.freeDestination(d)
		w.edit(d, d.file.with(e))
	}
}

// freeDestination returns a new one, or one that the fleet has stopped using.
func (w *world) freeDestination(d *deployment) string {
	free := []string{w.newName("copy")}
	for _, destination := range slices.Sorted(maps.Keys(w.copies)) {
		ofTemplate := strings.Contains(destination, "/")
		if !ofTemplate && w.looksAfter(d, destination) && !w.isTaken(destination) {
			free = append(free, destination)
		}
	}
	return pick(w, free[0], pick(w, free...))
}

// looksAfter reports whether a fleet wrote a copy last, and the URL that the copy names has been in no other since.
func (w *world) looksAfter(d *deployment, destination string) bool {
	seen := w.copies[destination]
	f := w.fates[subject{record.Publish, seen.url}]
	return seen.fleet == d && !slices.ContainsFunc(f.fleets, func(other *deployment) bool { return other != d })
}

func (w *world) isTaken(destination string) bool {
	return slices.ContainsFunc(w.fleets, func(d *deployment) bool {
		return slices.ContainsFunc(d.file.entries, func(e entry) bool { return e.destination == destination })
	})
}

func (w *world) removeEntry() {
	d, e, found := w.pickEntry()
	if found && w.edit(d, d.file.without(e)) {
		w.removed = append(w.removed, e)
		if w.oneIn(2) {
			w.revokeKeyOfRemoved()
		}
	}
}

// restoreEntry may give it to another fleet than the one that had it.
func (w *world) restoreEntry() {
	if len(w.removed) == 0 {
		return
	}
	n := w.random.IntN(len(w.removed))
	e := w.removed[n]
	w.removed = slices.Delete(w.removed, n, n+1)
	if e.destination != "" && (w.isTaken(e.destination) || w.copies[e.destination].url != e.urls[0]) {
		e.destination = w.newName("copy")
	}
	d := pick(w, w.fleets...)
	w.edit(d, d.file.with(e))
}

func (w *world) removeEntryByMistake() {
	if d, e, found := w.pickEntry(); found {
		w.editByMistake(d, d.file.without(e))
	}
}

func (w *world) mistypeURL() {
	if d, e, found := w.pickEntry(); found {
		e.urls = slices.Clone(e.urls)
		e.urls[w.random.IntN(len(e.urls))] = w.newName("typo")
		w.editByMistake(d, d.file.with(e))
	}
}

// breakEntry may remove the entry first, so that it has no last good settings when it returns with a mistake.
func (w *world) breakEntry() {
	d, e, found := w.pickEntry()
	if !found {
		return
	}
	right := d.file
	if w.oneIn(2) && right.mayBecome(right.without(e)) {
		w.changeLive(func() { w.setFile(d, right.without(e)) })
	}
	e.isInvalid = true
	w.apply(func() { w.setFile(d, right.with(e)) })
	for s, f := range w.fates {
		if slices.Contains(e.urls, s.url) {
			f.mayEndAt = time.Time{}
		}
	}
	w.pass(beyondTheDelay)
	w.changeLive(func() { w.setFile(d, right) })
}

func (w *world) changeURL() {
	w.editEntry(func(d *deployment, e *entry) {
		kept := e.urls[1:]
		if w.oneIn(3) {
			kept = e.urls[:1]
		}
		e.urls = append([]string{w.newName("renamed")}, kept...)
		if w.oneIn(2) {
			e.destination = w.freeDestination(d)
		}
	})
}

func (w *world) changeAdditionalURL() {
	w.editEntry(func(_ *deployment, e *entry) {
		if len(e.urls) > 1 {
			e.urls = e.urls[:1]
		} else {
			e.urls = []string{e.urls[0], w.newName("alias")}
		}
	})
}

func (w *world) moveDestination() {
	w.editEntry(func(d *deployment, e *entry) {
		if e.destination != "" && w.oneIn(4) {
			e.destination = ""
		} else {
			e.destination = w.freeDestination(d)
		}
	})
}

func (w *world) moveJWKS() {
	w.editEntry(func(_ *deployment, e *entry) {
		others := slices.DeleteFunc(slices.Clone(jwksNames), func(name string) bool { return name == e.jwksName })
		e.jwksName = pick(w, others...)
	})
}

func (w *world) swapDestinations() {
	d, first, found := w.pickEntry()
	if !found || len(d.file.entries) < 2 {
		return
	}
	second := pick(w, d.file.without(first).entries...)
	first.destination, second.destination = second.destination, first.destination
	w.edit(d, d.file.with(first).with(second))
}
