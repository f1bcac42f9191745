package fleet

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/state"
)

// assignQueue has the running issuers that may be due a free record: a record with their ID or URL has changed, or their keys have.
type assignQueue struct {
	// added wakes Run.
	added chan struct{}

	// mu may be taken with any other lock held.
	mu      sync.Mutex
	issuers sets.Set[*Issuer]
}

// add doesn't block.
func (q *assignQueue) add(issuer *Issuer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.issuers.Insert(issuer)
	select {
	case q.added <- struct{}{}:
	default:
	}
}

func (q *assignQueue) take() []*Issuer {
	q.mu.Lock()
	defer q.mu.Unlock()
	issuers := q.issuers.UnsortedList()
	q.issuers = sets.New[*Issuer]()
	return issuers
}

func (f *Fleet) reassignNow() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reassign()
}

// Everything below is called with Fleet.mu held.

// reassign follows a change of the records, or of the keys that may bring one back.
func (f *Fleet) reassign() {
	f.indexMentions()
	issuers := slices.DeleteFunc(f.assignQueue.take(), func(issuer *Issuer) bool { return !issuer.Active() })
	// Replicas choose alike.
	slices.SortFunc(issuers, func(a, b *Issuer) int { return cmp.Compare(a.owner.URLs[0], b.owner.URLs[0]) })
	f.assign(issuers, nil)
	f.advance()
}

// queueIssuersOf is for a free record that has changed.
func (f *Fleet) queueIssuersOf(e *state.Entry) {
	current := f.current.Load()
	issuers := []*Issuer{current.objects.Get(e.ID), f.entriesByID[e.ID]}
	for _, url := range e.URLs {
		issuers = append(issuers, current.byURL.Get(url)...)
	}
	for _, issuer := range issuers {
		if issuer != nil && issuer.Active() {
			f.assignQueue.add(issuer)
		}
	}
}

// freeRecordsOf is the reverse: it returns the free records that have an ID or a URL of some issuers.
func (f *Fleet) freeRecordsOf(issuers []*Issuer) sets.Set[*state.Entry] {
	free := sets.New[*state.Entry]()
	for _, issuer := range issuers {
		free.Insert(f.freeMentioning(mention{idMention, issuer.owner.ID})...)
		for _, url := range issuer.owner.URLs {
			free.Insert(f.freeMentioning(mentionOfURL(url))...)
		}
	}
	return free
}
