package fleet

import (
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
)

var seeds = flag.Int("seeds", 12, "how many random sequences the model test runs")

const storiesPerSeed = 40

// The test tells random stories, such as "a key file moves" or "a list is reverted", to several fleets. Each story knows
// which cluster an entry stands for, so the test needs no rule to work that out. It checks four promises:
//
//  1. Every published key was listed by one of that issuer's own sources.
//  2. A revoked key never returns without an unrevoke, and no other key is withheld.
//  3. A harmless edit loses no retained key, nor does a process with a shorter retention.
//  4. A live edit and a restart give the same keys, and so do two replicas.
//
// To repeat one sequence, use -seeds 8 -run 'Promises/seed_7$'.
func TestFleetsKeepTheirPromises(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, uint64(seed))
				stories := slices.Concat(w.editStories(), w.keyStories(), w.revocationStories(), w.incidentStories())
				for range storiesPerSeed {
					w.tellOneOf(stories)
				}
			})
		})
	}
}

// promise bounds the keys at one address of one process.
type promise struct {
	// cluster is nil if no issuer has the address.
	cluster *cluster
	// Only allowed keys may be published. The owed ones must be, and the revoked ones must not.
	allowed, owed, revoked keySet
	// mayRefuse is set if an error will do in place of the owed keys.
	mayRefuse bool
}

// promises has one for each address that an issuer has.
type promises map[string]promise

// during returns what holds all the way from one settled state to the next. standing is the next one, less the
// revocations that are yet to be made.
func during(before, standing, after promises) promises {
	all := promises{}
	for _, address := range addresses() {
		first := before[address]
		last := after[address]
		between := promise{allowed: first.allowed.Union(last.allowed), revoked: standing[address].revoked}
		if first.cluster != nil {
			between.revoked = between.revoked.Intersection(first.revoked)
		}
		if first.cluster == last.cluster {
			between.owed = first.owed.Intersection(last.owed)
		}
		all[address] = between
	}
	return all
}

// answer is a process's response to a request for keys.
type answer struct {
	code         int
	keys         keySet
	cacheControl string
}

var kidPattern = regexp.MustCompile(`"kid":\s*"([^"]+)"`)

func (w *world) ask(p *process, address string) answer {
	response := p.get(address)
	a := answer{code: response.Code, keys: keySet{}, cacheControl: response.Header().Get("Cache-Control")}
	body := response.Body.String()
	// Most answers have been seen before, and reading them would take a third of the test's time.
	if known, ok := w.answers[body]; ok {
		a.keys = known
		return a
	}
	for _, match := range kidPattern.FindAllStringSubmatch(body, -1) {
		a.keys.Insert(w.keysByID[match[1]])
	}
	w.answers[body] = a.keys
	return a
}

var maxAgePattern = regexp.MustCompile(`max-age=(\d+)`)

func (a answer) maxAge() int {
	match := maxAgePattern.FindStringSubmatch(a.cacheControl)
	if match == nil {
		return 0
	}
	seconds, _ := strconv.Atoi(match[1]) // It is all digits.
	return seconds
}

func (w *world) checkKeys(where string, got keySet, want promise) {
	if foreign := got.Difference(want.allowed); foreign.Len() > 0 {
		w.failf("%s publishes %v, which its own sources don't account for", where, sets.List(foreign))
	}
	if back := got.Intersection(want.revoked); back.Len() > 0 {
		w.failf("%s publishes the revoked %v", where, sets.List(back))
	}
	if missing := want.owed.Difference(got); missing.Len() > 0 {
		w.failf("%s withholds %v, and publishes %v", where, sets.List(missing), sets.List(got))
	}
}

func (w *world) checkAnswer(p *process, address string, want promise) answer {
	got := w.ask(p, address)
	if got.code == http.StatusOK || !want.mayRefuse {
		w.checkKeys(fmt.Sprintf("%s: %s (%d)", p.name, address, got.code), got.keys, want)
	}
	return got
}

// checkMeanwhile is for a process that may be yet to notice a change.
func (w *world) checkMeanwhile(p *process, want promises) {
	isReady := p.Ready() == nil
	for _, address := range addresses() {
		bounds := want[address]
		bounds.mayRefuse = !isReady
		if p.hasGivenUpOnAStore() {
			bounds = promise{allowed: bounds.allowed}
		}
		got := w.checkAnswer(p, address, bounds)
		if p.lacksAStore() && got.maxAge() > 10 {
			w.failf("%s: %s has a max-age of %d, though a store has never answered", p.name, address, got.maxAge())
		}
	}
}

// checkSettled is for when every process has had the time to notice every change.
func (w *world) checkSettled() {
	for _, p := range w.processes {
		want := w.promisesOf(p)
		for _, address := range addresses() {
			got := w.checkAnswer(p, address, want[address])
			if want[address].cluster != nil && got.code == http.StatusNotFound {
				w.failf("%s: %s answers 404", p.name, address)
			}
		}
		w.checkStatus(p)
	}
	w.checkAlike(w.live, w.restarted)
	if !w.isRollingOut() {
		w.checkAlike(w.replicas[0], w.replicas[1])
	}
}

func (w *world) checkAlike(a, b *process) {
	want := w.promisesOf(a)
	for _, address := range addresses() {
		// Nothing undoes a revocation in a process with no store.
		if len(a.stores) == 0 && want[address].allowed.HasAny(w.unrevoked.UnsortedList()...) {
			continue
		}
		first := w.ask(a, address).keys
		second := w.ask(b, address).keys
		if !first.Equal(second) {
			w.failf("%s: %s publishes %v, but %s publishes %v", address, a.name, sets.List(first), b.name, sets.List(second))
		}
	}
}

// checkStatus looks for a key under a source that never listed it.
func (w *world) checkStatus(p *process) {
	want := w.promisesOf(p)
	for _, issuer := range p.Status("").Issuers {
		c := want[issuer.URL+route.JWKSPath].cluster
		if c == nil {
			w.failf("%s: the status has %s, which is not configured", p.name, issuer.URL)
			return
		}
		if issuer.Object != nil {
			continue
		}
		for _, shown := range issuer.Keys {
			k := w.keysByID[shown.ID]
			for _, name := range shown.Sources {
				if !c.listedBy[k].Has(filepath.Base(name)) {
					w.failf("%s: the status of %s shows %v under %s, which never listed it", p.name, issuer.URL, k, filepath.Base(name))
				}
			}
		}
		for _, shown := range issuer.Sources {
			name := filepath.Base(shown.Name)
			if shown.Keys > 0 && !slices.Contains(w.paths, name) {
				w.failf("%s: the status of %s counts keys for %s, which never existed", p.name, issuer.URL, name)
			}
		}
	}
}
