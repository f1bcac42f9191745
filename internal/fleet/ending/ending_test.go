package ending

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

func TestADepartureChangesAMarkOnlyIfItSaysMore(t *testing.T) {
	earlier := time.Unix(1, 0)
	later := time.Unix(2, 0)
	removed := &record.Removal{ID: "uid", RemovedAt: earlier}
	ended := &record.Removal{ID: "uid", RemovedAt: earlier, EndedAt: earlier}
	moved := &record.Removal{ID: "uid", RemovedAt: earlier, Moved: true}
	for name, c := range map[string]struct {
		standing *record.Removal
		reason   config.Reason
		want     record.Removal
	}{
		"left out":                 {reason: config.LeftOut, want: record.Removal{RemovedAt: later}},
		"left out again":           {standing: removed, reason: config.LeftOut, want: *removed},
		"deleted":                  {reason: config.Deleted, want: record.Removal{RemovedAt: later, EndedAt: later}},
		"deleted within a delay":   {standing: removed, reason: config.Deleted, want: record.Removal{RemovedAt: later, EndedAt: later}},
		"deleted again":            {standing: ended, reason: config.Deleted, want: *ended},
		"missed after a move":      {standing: moved, reason: config.Deleted, want: *moved},
		"found to have been moved": {standing: ended, reason: config.Moved, want: record.Removal{RemovedAt: later, Moved: true}},
	} {
		d := Departure{Claim: record.Claim{Owner: record.Owner{ID: "uid"}}, Reason: c.reason}
		got := d.Mark("", "", c.standing, later)
		c.want.ID = "uid"
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestTheNextStepOfARemoval(t *testing.T) {
	at := time.Unix(1000, 0)
	timing := Timing{RemovalDelay: 20 * time.Minute, RefreshInterval: 10 * time.Second}
	removed := record.Removal{RemovedAt: at}
	ended := record.Removal{RemovedAt: at, EndedAt: at}
	moved := record.Removal{RemovedAt: at, Moved: true}
	cleared := record.Removal{ClearedAt: at}
	for name, c := range map[string]struct {
		removal record.Removal
		facts   Facts
		want    Step
		due     time.Time
	}{
		"it ends after the delay":           {removed, Facts{IsOwn: true}, End, at.Add(20 * time.Minute)},
		"another fleet's is left alone":     {removed, Facts{}, Keep, time.Time{}},
		"a moved one never ends":            {moved, Facts{IsOwn: true}, Keep, time.Time{}},
		"it ends only once":                 {ended, Facts{IsOwn: true}, Keep, time.Time{}},
		"an issuer that runs clears it":     {removed, Facts{Runs: true, IsOwn: true}, Clear, time.Time{}},
		"even another fleet's, or an end":   {ended, Facts{Runs: true}, Clear, time.Time{}},
		"a cleared one is kept for a day":   {cleared, Facts{Runs: true, IsOwn: true}, Delete, at.Add(24 * time.Hour)},
		"whoever removed it marks it again": {cleared, Facts{IsOwn: true, RemovedHere: true, RanHere: true}, MarkAgain, at.Add(5 * time.Minute)},
		"later, if it never ran the issuer": {cleared, Facts{IsOwn: true, RemovedHere: true}, MarkAgain, at.Add(10 * time.Minute)},
	} {
		step, due := timing.Next(c.removal, c.facts)
		if step != c.want || !due.Equal(c.due) {
			t.Errorf("%s: got the step %d at %s, want %d at %s", name, step, due, c.want, c.due)
		}
	}
}

func TestWhatIsTooOldOrTooMuchForANamespaceIsForgotten(t *testing.T) {
	now := time.Unix(0, 0).Add(KeepEnded)
	second := func(n int64) time.Time { return time.Unix(n, 0) }
	items, due := Overflow([]Remnant[string]{
		{Item: "30 days old", EndedAt: second(0)},
		{Item: "a second younger", EndedAt: second(1)},
		{Item: "pushed out by a tenant's keys", EndedAt: second(2), Namespace: "a"},
		{Item: "a neighbour's", EndedAt: second(2), Namespace: "b"},
		{Item: "many keys", EndedAt: second(3), Namespace: "a", Keys: maxEndedKeys},
	}, now)
	if !slices.Equal(items, []string{"pushed out by a tenant's keys", "30 days old"}) || !due.Equal(now.Add(time.Second)) {
		t.Errorf("%q go now, and more after %s", items, due.Sub(now))
	}
}
