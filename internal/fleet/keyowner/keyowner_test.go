package keyowner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

func at(second int) time.Time {
	if second == 0 {
		return time.Time{}
	}
	return time.Unix(int64(second), 0).UTC()
}

var (
	byEntry   = Standing{Key: Published, IsEntry: true}
	byObject  = Standing{Key: Published}
	withdrawn = Standing{Key: Withdrawn}
	unknown   = Standing{Key: Unknown}
	gone      = Standing{Key: Gone, IsEntry: true}
)

// lister is a URL that has published a key under the ID "k". The key "k" has that as its fingerprint.
type lister struct {
	url          issuerurl.Address
	key          string
	since, batch int
	standing     Standing
}

func TestAKeyIDBelongsToOneIssuer(t *testing.T) {
	for name, c := range map[string]struct {
		listers []lister
		want    Verdict
	}{
		"nobody has listed it": {},
		"the key with that fingerprint beats an older one": {
			[]lister{{"a", "x", 1, 0, byEntry}, {"b", "k", 2, 0, byObject}},
			Verdict{URL: "b", Standing: byObject},
		},
		"and one of the same batch": {
			[]lister{{"a", "x", 2, 1, byEntry}, {"b", "k", 3, 1, byObject}},
			Verdict{URL: "b", Standing: byObject},
		},
		"an older object beats an entry": {
			[]lister{{"a", "k", 2, 0, byEntry}, {"b", "k", 1, 0, byObject}},
			Verdict{URL: "b", Standing: byObject},
		},
		"an earlier batch beats a later one": {
			[]lister{{"a", "k", 4, 3, byObject}, {"b", "k", 2, 1, byObject}},
			Verdict{URL: "b", Standing: byObject},
		},
		"a slow source of an early batch loses to a key that was published meanwhile": {
			[]lister{{"a", "k", 9, 1, byEntry}, {"b", "k", 5, 0, byObject}},
			Verdict{URL: "b", Standing: byObject},
		},
		"in one batch, an entry beats quicker objects": {
			[]lister{{"a", "k", 2, 1, byObject}, {"b", "k", 3, 1, byObject}, {"c", "k", 5, 1, byEntry}, {"d", "k", 4, 0, byEntry}},
			Verdict{URL: "c", Standing: byEntry},
		},
		"and an object that has been refused": {
			[]lister{{"a", "k", 2, 1, unknown}, {"b", "k", 3, 1, byEntry}},
			Verdict{URL: "b", Standing: byEntry},
		},
		"in one batch, the quicker object doesn't win": {
			[]lister{{"a", "k", 2, 1, byObject}, {"b", "k", 3, 1, byObject}},
			Verdict{URL: "a", Standing: byObject, Rival: "b"},
		},
		"nor the one that is listed first after a restart": {
			[]lister{{"a", "k", 2, 1, byObject}, {"b", "k", 3, 1, unknown}},
			Verdict{URL: "b", Standing: unknown},
		},
		"a clone that gets a key of its own leaves the old one to its twin": {
			[]lister{{"a", "k", 2, 1, withdrawn}, {"b", "k", 3, 1, byObject}},
			Verdict{URL: "b", Standing: byObject},
		},
		"but not a key that it has revoked": {
			[]lister{{"a", "k", 2, 1, byObject}, {"b", "k", 3, 1, Standing{Key: Revoked}}},
			Verdict{URL: "b", Standing: Standing{Key: Revoked}},
		},
		"and an entry leaves nothing to an object": {
			[]lister{{"a", "k", 2, 1, byObject}, {"b", "k", 3, 1, Standing{Key: Withdrawn, IsEntry: true}}},
			Verdict{URL: "b", Standing: Standing{Key: Withdrawn, IsEntry: true}},
		},
		"unless it has gone": {
			[]lister{{"a", "k", 2, 1, byObject}, {"b", "k", 3, 1, gone}},
			Verdict{URL: "a", Standing: byObject},
		},
		"a withdrawn key doesn't pass to a copy": {
			[]lister{{"a", "k", 1, 0, withdrawn}, {"b", "k", 2, 0, byEntry}},
			Verdict{URL: "a", Standing: withdrawn},
		},
		"nor does that of an issuer which is yet to answer": {
			[]lister{{"a", "k", 1, 0, unknown}, {"b", "k", 2, 0, byEntry}},
			Verdict{URL: "a", Standing: unknown},
		},
		"a withdrawn key's ID is free for another key": {
			[]lister{{"a", "x", 1, 0, withdrawn}, {"b", "x", 2, 0, byObject}, {"c", "y", 3, 0, byObject}},
			Verdict{URL: "c", Standing: byObject},
		},
		"an issuer that has gone holds nothing": {
			[]lister{{"a", "k", 1, 0, gone}, {"b", "k", 2, 0, byObject}},
			Verdict{URL: "b", Standing: byObject},
		},
	} {
		for _, order := range []string{"forwards", "backwards"} {
			slices.Reverse(c.listers)
			var index Index
			standings := map[issuerurl.Address]Standing{}
			for _, l := range c.listers {
				index.Set(l.url, []record.Publication{{ID: "k", Fingerprint: l.key, Since: at(l.since), Batch: at(l.batch)}})
				standings[l.url] = l.standing
			}
			got := Decide(index.Candidates("k"), func(c Candidate) Standing { return standings[c.URL] })
			if got != c.want {
				t.Errorf("%s, %s: got %+v, want %+v", name, order, got, c.want)
			}
		}
	}
}

func TestCopiesOfAKeyAreNotAskedAbout(t *testing.T) {
	var index Index
	for n := range 100 {
		index.Set(issuerurl.Address(fmt.Sprint(n)), []record.Publication{{ID: "k", Fingerprint: "k", Since: at(1 + n)}})
	}
	asked := 0
	Decide(index.Candidates("k"), func(Candidate) Standing {
		asked++
		return byObject
	})
	if asked != 1 {
		t.Errorf("%d standings were asked for", asked)
	}
}

func TestTheIndexKeepsNothingOfAForgottenURL(t *testing.T) {
	var index Index
	index.Set("a", []record.Publication{{ID: "1"}, {ID: "2"}})
	index.Set("b", []record.Publication{{ID: "2"}})
	index.Set("a", nil)
	one := index.Candidates("1")
	two := index.Candidates("2")
	if len(one) != 0 || len(two) != 1 || two[0].URL != "b" || len(index.byURL) != 1 {
		t.Errorf("got %v, %v and %v", one, two, index.byURL)
	}
}

func TestReplicasComeToAgreeOnTheEarliestPublication(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		var known [3][]record.Publication
		earliest := at(9)
		for n := range known {
			since := at(3 + random.IntN(3))
			known[n] = []record.Publication{{ID: "k", Since: since, Batch: at(random.IntN(3))}}
			earliest = slices.MinFunc([]time.Time{earliest, since}, time.Time.Compare)
		}
		before := known
		for range 2 {
			for _, n := range random.Perm(len(known)) {
				known[n] = Merge(known[n], known[(n+1)%len(known)], known[(n+2)%len(known)])
			}
		}
		if !slices.Equal(known[0], known[1]) || !slices.Equal(known[0], known[2]) || known[0][0].Since != earliest {
			t.Fatalf("%v became %v", before, known)
		}
	}
}

func TestAKeyThatReturnsInABatchKeepsItsLeadOverThatBatch(t *testing.T) {
	first := []record.Publication{{ID: "k", Since: at(1)}}
	if got := Merge(first, []record.Publication{{ID: "k", Since: at(3), Batch: at(2)}}); !slices.Equal(got, first) {
		t.Errorf("got %v", got)
	}
}

func TestOnlyTheOldestWithdrawnKeysAreTrimmed(t *testing.T) {
	var all []record.Publication
	for n := range maxWithdrawn + 3 {
		all = append(all, record.Publication{ID: fmt.Sprint(n), Since: at(1 + n)})
	}
	got := Trim(all, func(p record.Publication) bool { return p.ID == "0" })
	if want := slices.Concat(all[:1], all[3:]); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
