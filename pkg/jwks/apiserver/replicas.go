package apiserver

import (
	"fmt"
	"maps"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// replicaView follows which replicas list which keys. A key counts from the first replica that lists it
// until enough connections in a row don't.
type replicaView struct {
	tallies map[jwks.Key]*tally
	// answers counts the samples of this read.
	answers int
	// first is set while there is nothing to compare a read with.
	first bool
}

type tally struct {
	// The last streak samples, over however many reads, all had the key or all lacked it.
	listed bool
	streak int
	// listings counts the samples of this read that had it.
	listings int
}

func (t *tally) confirmed() bool { return t.streak >= confirmations }

func (c *replicaView) begin(previous jwks.Set) {
	if c.tallies == nil {
		c.tallies = map[jwks.Key]*tally{}
	}
	for _, key := range previous.Keys() {
		if c.tallies[key] == nil {
			c.tallies[key] = &tally{listed: true, streak: confirmations}
		}
	}
	for _, t := range c.tallies {
		t.listings = 0
	}
	c.answers = 0
	c.first = len(c.tallies) == 0
}

func (c *replicaView) count(sample jwks.Set) {
	for _, key := range sample.Keys() {
		if c.tallies[key] == nil {
			// The keys of the very first sample are no change, so they need no confirming.
			c.tallies[key] = &tally{listed: c.first && c.answers == 0, streak: confirmations}
		}
	}
	c.answers++
	for key, t := range c.tallies {
		found, _ := sample.Lookup(key.ID())
		listed := found == key
		if listed != t.listed {
			t.listed = listed
			t.streak = 0
		}
		t.streak = min(t.streak+1, confirmations)
		if listed {
			t.listings++
		}
	}
}

// inDoubt reports whether more samples could tell a change that is complete from one under way.
func (c *replicaView) inDoubt() bool {
	for _, t := range c.tallies {
		unanimous := t.listings == 0 || t.listings == c.answers
		if unanimous && !t.confirmed() {
			return true
		}
	}
	return false
}

func (c *replicaView) result(previous jwks.Set) (jwks.Reading, error) {
	maps.DeleteFunc(c.tallies, func(_ jwks.Key, t *tally) bool { return t.confirmed() && !t.listed })
	var reading jwks.Reading
	byID := map[string][]jwks.Key{}
	for key, t := range c.tallies {
		byID[key.ID()] = append(byID[key.ID()], key)
		if !t.confirmed() {
			reading.Disputed = append(reading.Disputed, key.ID())
		}
	}
	slices.Sort(reading.Disputed)
	reading.Disputed = slices.Compact(reading.Disputed)

	var keys []jwks.Key
	for id, rivals := range byID {
		if len(rivals) > 1 {
			reading.Warnings = append(reading.Warnings, fmt.Sprintf("replicas list different keys with the ID %q; give each key its own ID", id))
			published, _ := previous.Lookup(id)
			rivals = slices.DeleteFunc(rivals, func(key jwks.Key) bool { return key != published })
		}
		keys = append(keys, rivals...)
	}
	var err error
	reading.Keys, err = jwks.NewSet(keys...)
	if err != nil {
		clear(c.tallies)
		return jwks.Reading{}, fmt.Errorf("the cluster %w", err)
	}
	return reading, nil
}
