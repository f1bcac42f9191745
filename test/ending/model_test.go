// Package ending is a model test of how issuers end, in serve and in the copies that publish writes.
package ending

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
)

var (
	seeds    = flag.Int("seeds", 12, "how many random sequences the model test runs")
	withLogs = flag.Bool("logs", false, "put the processes' logs in the message of a failure")
)

const storiesPerSeed = 24

// The test tells random stories, such as "a URL is mistyped" or "a fleet is split in two", to servers and publishers that
// share a store. It knows which URLs are meant to live, and since when the others have been gone. It looks only at what a
// relying party can see, which is HTTP answers and the files of the copies, and checks five promises:
//
//  1. No living issuer's keys are emptied, and a removed issuer's aren't until the delay is over.
//  2. Once it is over, or an object has been deleted, the issuer's fleet answers with no keys and no copy has any.
//  3. Every file that has held a living issuer's keys holds its present ones.
//  4. A revoked key leaves every file, whatever has become of its issuer.
//  5. No URL has another cluster's keys, and no fleet answers for another's URL.
//
// To repeat one sequence, use -seeds 8 -run 'Ended/seed_7$' -logs.
func TestIssuersEndOnlyWhenTheyHaveEnded(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, uint64(seed))
				stories := slices.Concat(w.entryStories(), w.objectStories(), w.keyStories(), w.fleetStories())
				for range storiesPerSeed {
					w.tellOneOf(stories)
				}
				w.awaitEveryEnd()
				w.returnAfterAMonth()
			})
		})
	}
}
