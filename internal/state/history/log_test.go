package history

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

const blue = "https://oidc.example/blue"

var noon = time.Date(2026, 3, 17, 12, 0, 0, 0, time.UTC)

func second(n int) time.Time { return noon.Add(time.Duration(n) * time.Second) }

// stateOf reads words such as "a:added". The issuer has no name, as in ":issuer_ended".
func stateOf(words string) State {
	s := State{}
	for word := range strings.FieldsSeq(words) {
		name, change, _ := strings.Cut(word, ":")
		s.Set(publickey.Ref{ID: name, Fingerprint: strings.ToUpper(name)}, Change(change), "file:sa.pub")
	}
	return s
}

func wordsOf(entries []Entry) string {
	var words []string
	for _, entry := range entries {
		words = append(words, entry.ID+":"+string(entry.Change))
	}
	return strings.Join(words, " ")
}

// then returns the log of a process that has seen a new state.
func (l Log) then(at int, words string) Log {
	next, _ := l.Append(l.State().Until(stateOf(words)), second(at))
	return next
}

func TestEachChangeOfStateHasItsEvents(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"a:added", "a:added", ""},
		{"a:added", "a:added b:added", "b:added"},
		{"a:added", "b:added", "b:added a:removed"},
		{"a:added", "a:retained b:added", "b:added a:retained"},
		{"a:retained", "a:added", "a:added"},
		{"a:retained", "", "a:removed"},
		{"", "a:retained", "a:added a:retained"},
		{"a:added", "a:revoked", "a:revoked"},
		{"", "a:revoked", "a:revoked"},
		{"a:revoked", "", "a:unrevoked"},
		{"a:revoked", "a:added", "a:unrevoked a:added"},
		{"a:added", "a:added :issuer_removed", ":issuer_removed"},
		{"a:added :issuer_removed", "a:added", ":issuer_returned"},
		{"a:added :issuer_removed", ":issuer_ended", "a:removed :issuer_ended"},
		{"a:added", ":issuer_ended", ":issuer_removed a:removed :issuer_ended"},
		{":issuer_ended", "b:added", ":issuer_returned b:added"},
		{":issuer_ended", ":issuer_removed", ":issuer_returned :issuer_removed"},
	} {
		before := Log{}.then(0, c.from)
		after, entries := before.Append(before.State().Until(stateOf(c.to)), second(1))
		if got := wordsOf(entries); got != c.want || !after.State().Equal(stateOf(c.to)) {
			t.Errorf("from %q to %q: %q, which leads to %v; want %q", c.from, c.to, got, after.State(), c.want)
		}
	}
}

func TestAChangeThatTwoReplicasSeeIsKeptOnceWithTheEarlierTime(t *testing.T) {
	quick := Log{}.then(0, "a:added").then(10, "a:retained b:added").then(20, "b:added")
	slow := Log{}.then(1, "a:added").then(12, "a:retained b:added").then(23, "b:added")
	if !quick.Merge(slow).Equal(quick) || !slow.Merge(quick).Equal(quick) {
		t.Errorf("%v", slow.Merge(quick).Events(blue))
	}
}

func TestOnlyTheKeysAtTheBeginningAreInitial(t *testing.T) {
	stored := Log{}.then(0, "a:added")
	if !stored.Events(blue)[0].Initial || !stored.LastAdded(second(200)).IsZero() {
		t.Errorf("%v, last added at %s", stored.Events(blue), stored.LastAdded(second(200)))
	}
	// This process has started without its store, and has taken a stranger's key for a first one.
	merged := Log{}.then(100, "a:added x:added").Merge(stored).then(101, "a:added")
	if got := merged.Events(blue)[1]; got.ID != "x" || got.Initial || !merged.LastAdded(second(200)).Equal(second(100)) {
		t.Errorf("%v, last added at %s", got, merged.LastAdded(second(200)))
	}
}

func TestAClockThatIsBehindPutsNoEventBeforeAKnownOne(t *testing.T) {
	log := Log{}.then(50, "a:added").then(10, "b:added").then(10, "c:added")
	if got := wordsOf(log.entries); got != "a:added b:added a:removed c:added b:removed" {
		t.Error(got)
	}
}

func TestAFullLogKeepsTheLastEventsAndKnowsTheKeysFromBeforeThem(t *testing.T) {
	early := Log{}.then(0, "old:added gone:added r:revoked")
	log := early.then(1, "old:added r:revoked")
	for n := 2; n < 1000; n++ {
		log = log.then(n, fmt.Sprintf("old:added r:revoked k%d:added", n))
	}
	// A replica that has been away brings nothing back.
	log = log.Merge(early)
	if got := len(log.Events(blue)); got != MaxEvents || !log.Since().Equal(second(899)) {
		t.Fatalf("%d events since %s", got, log.Since())
	}
	if state, _ := log.At(second(899)); !state.Equal(stateOf("old:added r:revoked k899:added")) {
		t.Error(state)
	}
	if _, reaches := log.At(second(899).Add(-time.Millisecond)); reaches {
		t.Error("it answers for a time whose events it has dropped")
	}
}

func TestReplicasThatShareAStoreComeToRestOnOneLog(t *testing.T) {
	states := []string{
		"", "a:added", "a:retained b:added", "a:revoked b:added", "c:added b:retained", "b:added :issuer_removed", ":issuer_ended",
	}
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var store Log
		replicas := make([]Log, 3)
		sync := func(n int) (wrote bool) {
			replicas[n] = replicas[n].Merge(store)
			if replicas[n].Equal(store) {
				return false
			}
			var err error
			_, store, err = Decode(replicas[n].Encode(blue))
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			return true
		}
		for step := range 400 {
			n := random.IntN(len(replicas))
			replicas[n] = replicas[n].then(step+random.IntN(5), states[random.IntN(len(states))])
			if random.IntN(10) == 0 {
				sync(n)
			}
		}
		var wrote []bool
		for range 3 {
			wrote = []bool{sync(0), sync(1), sync(2)}
		}
		if slices.Contains(wrote, true) || len(store.entries) > MaxEvents {
			t.Errorf("seed %d: they still write (%v), and have %d events", seed, wrote, len(store.entries))
		}
	}
}
