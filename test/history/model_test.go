// Package history is a model test of keys history --at.
package history

import (
	"flag"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

var seeds = flag.Int("seeds", 12, "how many random sequences the model test runs")

const storiesPerSeed = 40

// The test tells random stories of rotations, revocations, edits and restarts to two replicas that share a store. Twice a
// second it notes what each of them serves. It has no rules of its own for what that should be. At the end it asks each
// replica's history about every one of those moments, and checks three promises:
//
//  1. A key that the history gives was served at about that time.
//  2. A key that was served all around that time is given.
//  3. A key has been added no more often than it has appeared. So a restart is no change, and a change
//     that both replicas see is stored once.
func TestTheHistoryGivesTheKeysThatWereServedAtEachMoment(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, uint64(seed))
				stories := w.stories()
				for range storiesPerSeed {
					stories[w.random.IntN(len(stories))]()
					w.pass(pick(w, time.Second, 4*time.Second, 15*time.Second))
				}
				w.pass(removalDelay + lag)
				for _, r := range w.replicas {
					w.checkEveryMoment(r)
					w.checkNothingIsAddedTwice(r)
				}
			})
		})
	}
}
