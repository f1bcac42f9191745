package state

import (
	"bytes"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
)

const (
	// correctAfter is how long a history may differ from what this process publishes. That leaves time for a change to
	// reach every replica, and for a rollout.
	correctAfter = 5 * time.Minute
	// The wait doubles with each correction, up to some days, so that replicas which go on disagreeing don't fill the history.
	maxDoublings = 10
)

// Histories holds the history of each URL for one command, for as long as the process runs and in its stores.
// It is safe for concurrent use, and calls nothing that blocks.
//
// A process records the changes that it sees for itself. It doesn't answer another's entries, since that replica is most
// likely just ahead of it. Only if the difference lasts, as after a rollback, does it correct the history.
type Histories struct {
	stores  Stores
	command string

	mu  sync.Mutex
	all map[digest]*urlHistory
	// differing has this process's own state of each URL whose log ends in another.
	differing map[issuerurl.Address]difference
}

type urlHistory struct {
	url issuerurl.Address
	log history.Log
	// watched is set once this process has said how the URL stands. From then on every store is kept up to date.
	watched bool
	// corrections counts those since its own last change.
	corrections uint8
}

type difference struct {
	own       history.State
	correctAt time.Time
}

// NewHistories returns one that has no history yet.
func NewHistories(stores Stores, command string) *Histories {
	return &Histories{
		stores:    stores,
		command:   command,
		all:       map[digest]*urlHistory{},
		differing: map[issuerurl.Address]difference{},
	}
}

// Suffix returns how the names of the records end in a store. The other methods take a name without that.
func (h *Histories) Suffix() string { return "." + h.command + HistorySuffix }

// Log returns an empty one for a URL that has no history.
func (h *Histories) Log(url issuerurl.Address) history.Log {
	h.mu.Lock()
	defer h.mu.Unlock()
	if u := h.all[digestOf(url)]; u != nil {
		return u.log
	}
	return history.Log{}
}

// Differs reports whether a URL's history ends otherwise than this process has recorded.
func (h *Histories) Differs(url issuerurl.Address) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, differs := h.differing[url]
	return differs
}

// Record takes in how a URL stands now, and returns what has changed for this process. describe is given the state that this
// process knew last. It is called with a lock held, so that no older description overtakes a newer one. It returns nil if it can't say.
func (h *Histories) Record(url issuerurl.Address, describe func(before history.State) history.State) []history.Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	u := h.all[digestOf(url)]
	if u == nil {
		u = &urlHistory{url: url}
	}
	before := h.ownState(u)
	now := describe(before)
	if now == nil {
		return nil
	}
	log, changes := u.log.Append(before.Until(now), time.Now())
	if log.IsEmpty() {
		return nil
	}
	if u.log.IsEmpty() {
		h.all[digestOf(url)] = u
	}
	if u.watched && len(changes) > 0 {
		u.corrections = 0
	}
	// One of two stores may lack what the other has had all along.
	if !log.Equal(u.log) || !u.watched && len(h.stores) > 1 {
		h.stores.changed(h.nameOf(url))
	}
	u.watched = true
	u.log = log
	h.setOwnState(u, before.After(changes))
	return log.Describe(url, changes)
}

func (h *Histories) nameOf(url issuerurl.Address) string { return RecordName(url) + h.Suffix() }

func (h *Histories) drop(url issuerurl.Address) {
	delete(h.all, digestOf(url))
	delete(h.differing, url)
}

func (h *Histories) ownState(u *urlHistory) history.State {
	if d, differs := h.differing[u.url]; differs {
		return d.own
	}
	return u.log.State()
}

func (h *Histories) setOwnState(u *urlHistory, own history.State) {
	if !u.watched || own.Equal(u.log.State()) {
		delete(h.differing, u.url)
		return
	}
	d, differed := h.differing[u.url]
	if !differed {
		d.correctAt = time.Now().Add(correctAfter << u.corrections)
	}
	d.own = own
	h.differing[u.url] = d
}

// Overdue returns the URLs whose history has differed for too long from what this process has recorded. The next Record
// of each corrects it.
func (h *Histories) Overdue() (urls []issuerurl.Address) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for url, d := range h.differing {
		if time.Now().Before(d.correctAt) {
			continue
		}
		u := h.all[digestOf(url)]
		u.watched = false
		u.corrections = min(u.corrections+1, maxDoublings)
		delete(h.differing, url)
		urls = append(urls, url)
	}
	return urls
}

// Restart has the next Record of each URL compare with its history, as the first one does. It is for a store that answers late.
func (h *Histories) Restart() {
	h.mu.Lock()
	defer h.mu.Unlock()
	clear(h.differing)
}

// Forget deletes a URL's history, from the stores too.
func (h *Histories) Forget(url issuerurl.Address) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.all[digestOf(url)] != nil {
		h.drop(url)
		h.stores.remove(h.nameOf(url))
	}
}

// Problems says why a URL's history can't be stored.
func (h *Histories) Problems(url issuerurl.Address) []error {
	if len(h.stores) == 0 {
		return nil
	}
	return h.stores.writeProblems(h.nameOf(url))
}

// Observe takes in a record as a store has it.
func (h *Histories) Observe(name string, data []byte) error {
	url, stored, err := history.Decode(data)
	if err != nil {
		return err
	}
	if RecordName(url) != name {
		return ledger.ErrCorrupt
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	u := h.all[digestOf(url)]
	if u == nil && h.stores.isRemoving(name+h.Suffix()) {
		return nil // It was read just before it was deleted here.
	}
	if u == nil {
		u = &urlHistory{url: url}
		h.all[digestOf(url)] = u
	}
	own := h.ownState(u)
	merged := u.log.Merge(stored)
	isNews := !merged.Equal(u.log)
	if u.watched && (isNews || !merged.Equal(stored)) {
		h.stores.changed(name + h.Suffix())
	}
	if isNews {
		u.log = merged
		h.setOwnState(u, own)
	}
	return nil
}

// Deleted follows the deletion of a record from a store. That of an issuer that runs here is written again. Any other goes
// once no store has it.
func (h *Histories) Deleted(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	u := h.all[digestIn(name)]
	switch {
	case u == nil:
	case u.watched && h.ownState(u).Issuer() == "":
		h.stores.changed(name + h.Suffix())
	case h.stores.isAbandoned(name + h.Suffix()):
		h.drop(u.url)
	}
}

// Encode returns what a store should have in place of a record that has just been observed, or nil if that will do.
func (h *Histories) Encode(name string, data []byte) []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	u := h.all[digestIn(name)]
	if u == nil {
		return nil
	}
	current := u.log.Encode(u.url)
	if bytes.Equal(current, data) {
		return nil
	}
	return current
}
