//go:build linux

// Package chaos has two replicas of the built binary serve steady verification while keys rotate, faults
// are injected, the configuration is edited, revocation lists are reverted and old files are restored. No valid
// token may be refused, and no revoked key or key of another tenant may be served. The long run is
//
//	make chaos
//
// A run prints its seed, and -seed repeats its faults and edits in the same order.
package chaos

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

var (
	seed      = flag.Uint64("seed", 0, "the seed of the faults; by default a random one")
	rotations = flag.Int("rotations", 32,
		"how often a key file's signing key is replaced, shared between the setups, each of which gets up to 32 in any case")
)

// fullRound is how many rotations a setup needs to meet every outage, incident, edit, handover and restore.
const fullRound = 32

func TestMain(m *testing.M) { harness.Main(m) }

// setup is one way to run the replicas.
type setup struct {
	name string
	// config and rbac exclude each other, as they do in serve.
	config, rbac bool
	// configMaps gives the replicas one state in a real cluster, in place of a directory each.
	configMaps bool
}

func TestFaultsNeverReachRelyingParties(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("-seed=%d -rotations=%d", *seed, *rotations)
	setups := []setup{
		{name: "flags-directory"},
		{name: "rbac-configmaps", rbac: true, configMaps: true},
		{name: "config-directory", config: true},
		{name: "config-configmaps", config: true, configMaps: true},
	}
	each := max(*rotations/len(setups), min(*rotations, fullRound))
	// The setups mostly wait, so all run at once, whatever -parallel is.
	var running sync.WaitGroup
	for n, s := range setups {
		running.Go(func() {
			t.Run(s.name, func(t *testing.T) { newWorld(t, s, rand.New(rand.NewPCG(*seed, uint64(n)))).run(each) })
		})
	}
	running.Wait()
}

// run has one outage after another, each for several rotations. Incidents and edits take turns in the
// rotations, and the last one of each outage also has a handover. Unless the outage is the state's, the second
// also has a restore of the state.
func (w *world) run(rotations int) {
	baseline := w.leastUsage()
	parties := w.startRelyingParties()
	defer parties.stop()

	nextOutage := deal(w.random, w.outages())
	nextIncident := deal(w.random, incidents())
	nextEdit := deal(w.random, edits())
	nextHandover := deal(w.random, handovers())
	nextRestore := deal(w.random, restores())
	injected := map[string]int{}
	done := 0
	for done < rotations {
		outage := nextOutage()
		injected[outage.name]++
		inject := func(i incident) {
			injected[i.name]++
			w.step = outage.name + ", and " + i.name
			i.happen(w)
			w.stopIfFailed()
		}
		w.step = outage.name
		end := outage.begin(w)
		length := max(4, rotations/50)
		for n := 1; n <= length; n++ {
			w.step = outage.name
			w.offerNextKey()
			done++
			if done%2 == 0 {
				inject(nextIncident())
			} else if w.config {
				inject(nextEdit())
			}
			if !w.stateFault && n == 2 {
				inject(nextRestore())
			}
			if w.config && n == length {
				inject(nextHandover())
			}
			w.switchSigner()
			if w.rbac {
				w.checkAccess()
			}
		}
		w.awaitReport(outage.report)
		end()
		w.step = "the end of: " + outage.name
		w.awaitRecovery()
		w.rotateClusterKey()
		parties.whilePaused(func() { w.awaitUsage(baseline) })
	}
	parties.stop()
	parties.whilePaused(func() { w.t.Logf("at rest: %+v at first, %+v at last", baseline, w.leastUsage()) })
	w.t.Logf("%d rotations, %d versions of the configuration, %d revocations, %d stalled writes",
		done, len(w.truth.layouts), len(w.truth.revoked), w.truth.lateWrites)
	w.t.Logf("%d restarts, %d of them without the state; %d more were left out", w.victim.term.Load()/2, w.slowRestarts, w.skippedRestarts)
	w.t.Logf("%d tokens verified in %d checks", parties.tokens.Load(), parties.checks.Load())
	for _, name := range slices.Sorted(maps.Keys(injected)) {
		w.t.Logf("%4d × %s", injected[name], name)
	}
	if parties.tokens.Load() < int64(rotations) {
		w.t.Error("the relying parties verified fewer tokens than there were rotations")
	}
}

// deal returns all of a deck, in a random order, before it repeats any.
func deal[T any](random *rand.Rand, deck []T) func() T {
	dealt := 0
	return func() T {
		i := dealt % len(deck)
		dealt++
		if i == 0 {
			random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		return deck[i]
	}
}
