package released

import (
	"maps"
	"slices"
	"testing"
	"time"
)

// conversion is the start of today's binary on a recording in one kind of store, with the sources down.
type conversion struct {
	recording
	newStore func(*testing.T) store
}

func TestAConversionThatIsCutShortLosesNothing(t *testing.T) {
	t.Parallel()
	for _, r := range recordings() {
		for kind, newStore := range storeKinds() {
			t.Run(r.String()+"/"+kind, func(t *testing.T) {
				t.Parallel()
				c := conversion{r, newStore}
				written := c.finish(t)
				if len(written) == 0 {
					t.Fatal("today's binary has written no new record")
				}
				for _, part := range parts(written) {
					t.Run("after some records", func(t *testing.T) {
						t.Log(slices.Sorted(maps.Keys(part)))
						state := c.begin(t)
						state.store.add(t, part)
						c.expectWhole(t, state)
					})
				}
				t.Run("by kill -9", func(t *testing.T) { c.expectWhole(t, c.kill(t)) })
			})
		}
	}
}

func (c conversion) begin(t *testing.T) *restored {
	t.Helper()
	return c.restore(t, c.newStore, c.opening("sources-down"))
}

// finish returns the records that a whole conversion adds.
func (c conversion) finish(t *testing.T) records {
	t.Helper()
	state := c.begin(t)
	before := state.store.read(t)
	state.expect(t, today(t))
	return addedSince(before, state.store.read(t))
}

// kill ends the conversion as soon as a new record is seen. How many there are by then makes no difference.
func (c conversion) kill(t *testing.T) *restored {
	t.Helper()
	state := c.begin(t)
	before := state.store.read(t)
	process := state.start(t, today(t))
	defer process.Kill()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if len(addedSince(before, state.store.read(t))) > 0 {
			return state
		}
	}
	t.Fatal("no new record has appeared")
	return nil
}

// expectWhole starts with the sources down, and then with them up, since some keys return only to a source that answers.
func (c conversion) expectWhole(t *testing.T, state *restored) {
	t.Helper()
	state.expect(t, today(t))
	state.arrange(t, c.opening("sources-up"))
	state.expect(t, today(t))
}

func addedSince(before, after records) records {
	maps.DeleteFunc(after, func(name string, _ []byte) bool {
		_, old := before[name]
		return old
	})
	return after
}

// parts cuts the records in two at each place in the order of their names, and returns both sides. So of any two
// records, each is in a part that lacks the other, whichever of them is written first.
func parts(all records) (cut []records) {
	names := slices.Sorted(maps.Keys(all))
	for at := 1; at < len(names); at++ {
		for _, side := range [][]string{names[:at], names[at:]} {
			part := records{}
			for _, name := range side {
				part[name] = all[name]
			}
			cut = append(cut, part)
		}
	}
	return cut
}
