package identity

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// described is an issuer written as words: "id=x" is its ID, "/a" a URL, "K" a key that is active or listed, and "a" a
// source. The other words are "object", "established", and the standings.
type described struct {
	record.Owner
	keys        []string
	standing    Standing
	established bool
}

func describe(text string) described {
	d := described{standing: Stored}
	standings := map[string]Standing{"running": Running, "doubtful": Doubtful, "removed": Removed}
	for word := range strings.FieldsSeq(text) {
		standing, isStanding := standings[word]
		switch {
		case isStanding:
			d.standing = standing
		case word == "established":
			d.established = true
		case word == "object":
			d.Object = &record.Object{}
		case strings.HasPrefix(word, "id="):
			d.ID = word[len("id="):]
		case strings.HasPrefix(word, "/"):
			d.URLs = append(d.URLs, issuerurl.Address(word))
		case word == strings.ToUpper(word):
			d.keys = append(d.keys, word)
		default:
			d.Sources = append(d.Sources, word)
		}
	}
	return d
}

// assign returns for each issuer the positions of its predecessors, then of the records that return, with a + each.
func assign(recordTexts, issuerTexts string) string {
	var records []Record
	for text := range strings.SplitSeq(recordTexts, ",") {
		d := describe(text)
		records = append(records, Record{Owner: d.Owner, Standing: d.standing, Active: d.keys})
	}
	var issuers []Issuer
	taken := sets.New[string]()
	for text := range strings.SplitSeq(issuerTexts, ",") {
		d := describe(text)
		issuers = append(issuers, Issuer{Owner: d.Owner, Established: d.established, Listed: d.keys})
		taken.Insert(d.Sources...)
	}
	var all []string
	for _, gets := range Assign(records, issuers, taken) {
		var words []string
		for _, n := range gets.Predecessors {
			words = append(words, fmt.Sprint(n))
		}
		for _, n := range gets.Returning {
			words = append(words, fmt.Sprint("+", n))
		}
		if len(words) == 0 {
			words = []string{"-"}
		}
		all = append(all, strings.Join(words, " "))
	}
	return strings.Join(all, ", ")
}

func TestWhoGetsWhichRecord(t *testing.T) {
	for _, c := range []struct{ name, records, issuers, want string }{
		{"the id stays, and all else changes", "id=x /a a", "id=x /b b", "0"},
		{"the id changes", "id=x /a a K", "id=y /a a K", "-"},
		{"an id is added", "/a a", "id=x /a a", "0"},
		{"an id is removed", "id=x /a a", "/a a", "0"},
		{"an id comes with another source", "/a a K", "id=x /a a b K", "-"},
		{"an id comes with another URL", "/a a K", "id=x /b /a a K", "-"},
		{"two ids swap their URLs", "id=x /a a, id=y /b b", "id=x /b a, id=y /a b", "0, 1"},
		{"an entry takes the URL of an id that lives on", "id=x /a a", "/a a, id=x /b b", "-, 0"},

		{"a key file moves", "/a a", "/a b", "0"},
		{"a source is added", "/a a", "/a a b", "0"},
		{"the first URL becomes an additional one", "/a a", "/b /a a", "0"},
		{"an additional URL becomes the first", "/a /b a", "/b a", "0"},
		{"the URL changes with no overlap", "/a a K", "/b a K", "-"},
		{"the first URL changes with a source", "/a a b", "/b /a a", "-"},
		{"an additional URL goes to a new entry", "/a /b a", "/a a, /b b", "0, -"},
		{"two entries swap their URLs", "/a a, /b b", "/b a, /a b", "-, -"},
		{"an entry takes the URL of one that lives on", "/a /b a", "/a c, /b a", "-, 0"},

		{"a removed id returns", "id=x /a a removed", "id=x /b b", "0"},
		{"a removed id is added to a running entry", "id=x /a a removed, /b b running", "id=x /b b", "1 +0"},
		{"a removed id turns up late", "id=x /a a removed", "id=x /a a established", "+0"},
		{"a removed entry returns, before its source answers", "/a a K removed", "/a a", "-"},
		{"a removed entry returns with one of its keys", "/a a K L removed", "/a b L M established", "+0"},
		{"a removed entry's URL is reused", "/a a K removed", "/a a L", "-"},
		{"a removed entry's key is at another URL", "/a a K removed", "/b /a a K", "-"},
		{"a removed entry's key and URL go to an id", "/a a K removed", "id=x /a a K", "-"},
		{"an edit and a return at once", "/a a K removed, /a b L running", "/a b K", "1 +0"},

		{"a cleared mark, with a source in common", "/a a doubtful", "/a a b", "0"},
		{"a cleared mark, with none", "/a a K doubtful", "/a b", "-"},
		{"a cleared mark, with a key in common", "/a a K doubtful", "/a b K", "+0"},
		{"another replica's record of the URL", "/a b K", "/a a K established", "-"},
		{"another replica's record of the id", "id=x /a a", "id=x /a a established", "-"},
		{"what this process ran comes first", "/a b, /a a running", "/a c", "1"},
		{"a replica that is ahead has the better record", "/a a running, /a c", "/a c", "1"},
		{"an older file, whose URL has gone to another cluster", "/a a K removed, /b a K, /a b L", "/a a K", "+0"},
		{"a revert to a removed entry", "/a a K removed, /a b L running", "/a a K", "+0"},
		{"an older file, whose source is down", "/a a K removed, /a b L", "/a a", "-"},
		{"a key file moves to a path that a removed entry had", "/a a K removed, /a b L", "/a a L", "+1"},
		{"two stores have named one record differently", "/a a, /a b, /a a", "/a a", "0 2"},

		{"an object keeps its UID", "object id=1 /a a", "object id=1 /b a", "0"},
		{"an object is made again with its key", "object id=1 /a a K", "object id=2 /a a K", "+0"},
		{"an object is made again with a new key", "object id=1 /a a K removed", "object id=2 /a a L", "-"},
		{"an object has another's key", "object id=1 /a a K removed", "object id=2 /b b K", "-"},
		{"an object has an entry's URL, id and key", "id=1 /a a K removed", "object id=1 /a a K", "-"},
		{"an entry has an object's URL, id and key", "object id=1 /a a K removed", "id=1 /a a K", "-"},
	} {
		if got := assign(c.records, c.issuers); got != c.want {
			t.Errorf("%s: of the records %q, the issuers %q get %q, want %q", c.name, c.records, c.issuers, got, c.want)
		}
	}
}

func TestWhichSourcesAreLost(t *testing.T) {
	for _, c := range []struct{ name, had, recorded, lostEarlier, own, taken, want string }{
		{name: "nobody has it", had: "a b", recorded: "a b", own: "a", taken: "a"},
		{name: "another issuer has it", had: "a b", recorded: "a b", own: "a", taken: "a b", want: "b"},
		{name: "two issuers share it", had: "a", recorded: "a", own: "a", taken: "a"},
		{name: "another issuer has had it", had: "a b", recorded: "a", lostEarlier: "b", own: "a", taken: "a", want: "b"},
		{name: "it has come back", had: "a b", recorded: "a", lostEarlier: "b", own: "b", taken: "b"},
		{name: "it had come back, and is now replaced", had: "a b", recorded: "b", lostEarlier: "b", own: "c", taken: "c"},
	} {
		var r record.Issuer
		r.UsedNames.Sources = strings.Fields(c.had)
		r.Sources = strings.Fields(c.recorded)
		r.LostSources = strings.Fields(c.lostEarlier)
		got := Lost(r, strings.Fields(c.own), sets.New(strings.Fields(c.taken)...))
		if !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAStandingGoesByTheMarkAndByWhatTheProcessHasSeen(t *testing.T) {
	for _, c := range []struct {
		claim  record.Claim
		missed bool
		want   Standing
	}{
		{record.Claim{}, false, Stored},
		{record.Claim{}, true, Removed},
		{record.Claim{RemovedAt: time.Unix(1, 0)}, false, Removed},
		{record.Claim{WasRemoved: true}, false, Doubtful},
	} {
		if got := StandingOf(c.claim, c.missed); got != c.want {
			t.Errorf("%+v, missed %t: got %d, want %d", c.claim, c.missed, got, c.want)
		}
	}
}

func TestWhoMayMarkARecord(t *testing.T) {
	serve := record.Provider{Command: "serve", File: "a"}
	watch := record.Provider{Command: "publish", File: "a"}
	once := record.Provider{Command: "publish", File: "a", Once: true}
	onceOfAnotherFile := record.Provider{Command: "publish", File: "b", Once: true}
	onceOfFlags := record.Provider{Command: "publish", Once: true}
	for _, c := range []struct {
		process, stored record.Provider
		want            bool
	}{
		{serve, serve, true},
		{serve, record.Provider{Command: "serve"}, true},
		{serve, watch, false},
		{watch, serve, false},
		{once, once, true},
		{watch, once, true},
		{once, onceOfAnotherFile, false},
		{watch, onceOfAnotherFile, false},
		{onceOfFlags, onceOfFlags, false},
	} {
		if got := MayMark(c.process, c.stored); got != c.want {
			t.Errorf("%+v, for a record of %+v: got %t", c.process, c.stored, got)
		}
	}
}
