package state

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Collection is the record of every issuer that a process knows of: those that it runs, those that it has stopped, and
// those that it has found in a store. Each has one name in all stores.
//
// Its user must make one call at a time, except to [Collection.Changed] and [Collection.Problems].
type Collection struct {
	stores Stores
	// command is the process's own. Another's records of objects are ignored.
	command string
	byName  map[string]*Entry
	free    sets.Set[*Entry]
	edited  func(*Entry)
}

// Entry is one record in a Collection.
type Entry struct {
	// The Ledger is empty while there is a holder, which has it.
	record.Issuer
	// Missed is set once the process has run without the issuer, whatever the record says.
	Missed bool
	// Inherited is set on an object's record once a later object has taken in its keys.
	Inherited bool

	holder Holder
	// name is nil until the record is to be stored.
	name atomic.Pointer[string]
}

// Holder is the running issuer that an entry belongs to.
type Holder interface {
	Ledger() ledger.Ledger
	// Receive takes in the ledger of a stored version of the record. The entry has the rest of that version by then.
	Receive(ledger.Ledger)
	// Orphaned says that another process has merged the record into some other. The entry has no name any more.
	Orphaned()
}

// NewCollection returns an empty collection. It tells edited of each entry that it may have freed, given away, deleted or
// changed, but for a holder's keys.
func NewCollection(stores Stores, command string, edited func(*Entry)) *Collection {
	return &Collection{stores: stores, command: command, byName: map[string]*Entry{}, free: sets.New[*Entry](), edited: edited}
}

// NewEntry returns the record of an issuer that starts with nothing.
func NewEntry(holder Holder, claim record.Claim, used record.UsedNames) *Entry {
	return &Entry{Issuer: record.Issuer{Claim: claim, UsedNames: used}, holder: holder}
}

// Name is empty until the record is to be stored.
func (e *Entry) Name() string {
	if name := e.name.Load(); name != nil {
		return *name
	}
	return ""
}

// Holder is nil unless a running issuer has the entry.
func (e *Entry) Holder() Holder { return e.holder }

func (e *Entry) current() record.Issuer {
	r := e.Issuer
	if e.holder != nil {
		r.Ledger = e.holder.Ledger()
	}
	return r
}

// Free returns the entries that no running issuer holds, in no order.
func (c *Collection) Free() []*Entry { return slices.Collect(maps.Keys(c.free)) }

// IsFree reports whether an entry is among those.
func (c *Collection) IsFree(e *Entry) bool { return c.free.Has(e) }

// Release frees the entry of an issuer that has stopped.
func (c *Collection) Release(e *Entry) {
	e.Issuer = e.current()
	e.holder = nil
	c.free.Insert(e)
	c.edited(e)
}

// Changed has the stores brought up to date with an entry.
func (c *Collection) Changed(e *Entry) {
	if name := e.Name(); name != "" {
		c.stores.changed(name)
	}
}

// Problems says why an entry can't be stored.
func (c *Collection) Problems(e *Entry) []error { return c.stores.writeProblems(e.Name()) }

// SetClaim replaces an entry's claim, unless it says the same already.
func (c *Collection) SetClaim(e *Entry, claim record.Claim) {
	if !claim.SaysTheSame(e.Claim) {
		claim.ChangedAt = after(e.ChangedAt)
		e.Claim = claim
		c.edited(e)
		c.Changed(e)
	}
}

// after returns the time, or the first instant after t if the clock hasn't passed it.
func after(t time.Time) time.Time {
	now := time.Now().UTC().Round(0)
	if now.After(t) {
		return now
	}
	return t.Add(time.Nanosecond)
}

// Fold makes one record of a held entry and a free one whose content the holder has taken in. The held entry goes on
// under the name that more processes may know. The other name is left pointing there, so that no issuer gets its
// content a second time.
func (c *Collection) Fold(held, free *Entry) {
	kept := held.Name()
	spent := free.Name()
	if c.outranks(spent, kept) {
		kept, spent = spent, kept
		if held.SaysTheSame(free.Claim) {
			held.ChangedAt = free.ChangedAt
		} else {
			held.ChangedAt = after(free.ChangedAt)
		}
	}
	c.free.Delete(free)
	c.edited(free)
	c.edited(held)
	if kept != "" {
		c.setName(held, kept)
	}
	if spent != "" {
		c.setName(&Entry{Issuer: record.Issuer{MergedInto: kept}}, spent)
	}
}

// outranks gives the same answer in every replica.
func (c *Collection) outranks(name, other string) bool {
	if name == "" || other == "" {
		return name != ""
	}
	if a, b := c.stores.reach(name), c.stores.reach(other); a != b {
		return a > b
	}
	return name < other
}

func (c *Collection) setName(e *Entry, name string) {
	e.name.Store(&name)
	c.byName[name] = e
	c.stores.changed(name)
}

// Store has a held entry kept in the stores from now on.
func (c *Collection) Store(e *Entry) {
	if len(c.stores) > 0 && e.Name() == "" {
		e.ChangedAt = after(e.ChangedAt)
		c.setName(e, c.newName(e.Owner))
	}
}

// newName gives replicas that start one issuer together the same name. But a store that has never answered may have
// any such name for another issuer, so then it is random.
func (c *Collection) newName(owner record.Owner) string {
	if owner.Object != nil {
		return ObjectName(owner.ID, c.command)
	}
	subject := string(owner.URLs[0])
	if owner.ID != "" {
		subject = "id:" + owner.ID
	}
	seed := strings.Join(owner.Sources, "\n")
	if !c.stores.HaveAnswered() {
		seed = rand.Text()
	}
	for digest := sha256.Sum256([]byte(seed)); ; digest = sha256.Sum256(digest[:]) {
		name := fmt.Sprintf("%s.%x%s", RecordName(subject), digest[:4], IssuerSuffix)
		if c.byName[name] == nil && c.stores.reach(name) == 0 {
			return name
		}
	}
}

// Delete removes a free entry, from the stores too.
func (c *Collection) Delete(e *Entry) {
	c.free.Delete(e)
	c.edited(e)
	if name := e.Name(); name != "" {
		delete(c.byName, name)
		c.stores.remove(name)
	}
}

// DeleteDangling removes the records that only point to one that has been deleted.
func (c *Collection) DeleteDangling() {
	for _, e := range c.byName {
		if e.MergedInto != "" && c.byName[e.MergedInto] == nil {
			c.Delete(e)
		}
	}
}

// Observe takes in a record as a store has it.
func (c *Collection) Observe(name string, stored record.Issuer) {
	if stored.Object != nil && name != ObjectName(stored.ID, c.command) {
		return
	}
	e := c.byName[name]
	if e == nil && c.stores.isRemoving(name) {
		return // It was read just before it was deleted here.
	}
	if e != nil && e.holder != nil && stored.MergedInto != "" {
		e.name.Store(nil)
		e.holder.Orphaned()
		e = nil
	}
	switch {
	case e == nil:
		e = &Entry{Issuer: stored}
		e.name.Store(&name)
		c.byName[name] = e
	case e.holder == nil && !stored.AddsTo(e.Issuer):
		return
	case e.holder == nil:
		e.Issuer = e.Merge(stored, time.Now().UTC())
	default:
		e.Issuer = e.Merge(record.Issuer{Claim: stored.Claim, UsedNames: stored.UsedNames}, time.Time{})
		e.holder.Receive(stored.Ledger)
	}
	if e.holder == nil && e.MergedInto == "" {
		c.free.Insert(e)
	} else {
		c.free.Delete(e)
	}
	c.edited(e)
}

// Recheck follows a change that another process has made to a record. It may be an old copy, which must not undo what this
// process knows: the keys of an issuer that it runs, that an entry was removed, or that the record was merged.
func (c *Collection) Recheck(name string) {
	e := c.byName[name]
	if e != nil && (e.holder != nil || e.Missed && e.Object == nil || e.MergedInto != "") {
		c.stores.changed(name)
	}
}

// Deleted follows the deletion of a record from a store. One that is held here is written again. Any other goes once no
// store has it.
func (c *Collection) Deleted(name string) {
	e := c.byName[name]
	switch {
	case e == nil:
	case e.holder != nil:
		c.stores.changed(name)
	case c.stores.isAbandoned(name):
		c.free.Delete(e)
		c.edited(e)
		delete(c.byName, name)
	}
}

// Encode returns what a store should have in place of a record that has just been observed, or nil if that will do.
// stored is nil if the store has none.
func (c *Collection) Encode(into *Syncer, name string, stored *record.Issuer) ([]byte, error) {
	e := c.byName[name]
	if e == nil {
		return nil, nil
	}
	r := e.current()
	switch {
	case stored == nil && r.MergedInto != "", stored != nil && !r.AddsTo(*stored):
		return nil, nil
	case r.MergedInto != "" && into.isPending(r.MergedInto):
		return nil, errLater
	}
	return r.Encode(), nil
}
