package identity

import (
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

func TestAFileIsAVersionOfTheStoredFleetsThatDifferLeast(t *testing.T) {
	serving := func(id, members string) record.Fleet {
		return record.Fleet{ID: id, Command: record.Serve, Members: strings.Fields(members)}
	}
	publishing := record.Fleet{ID: "1", Command: record.Publish, Members: []string{"a", "b"}}
	for name, c := range map[string]struct {
		stored []record.Fleet
		want   []string
	}{
		"nothing in common":      {stored: []record.Fleet{serving("1", "c d")}},
		"the other command":      {stored: []record.Fleet{publishing}},
		"one member in common":   {stored: []record.Fleet{serving("1", "b c d e")}, want: []string{"1"}},
		"an entry has moved in":  {stored: []record.Fleet{serving("1", "b z"), serving("2", "a")}, want: []string{"2"}},
		"two IDs for one file":   {stored: []record.Fleet{serving("2", "a b c"), serving("1", "a b c")}, want: []string{"1", "2"}},
		"two are as likely":      {stored: []record.Fleet{serving("1", "a y"), serving("2", "b z")}},
		"two are merged":         {stored: []record.Fleet{serving("1", "a"), serving("2", "b")}, want: []string{"1", "2"}},
		"a smaller, other fleet": {stored: []record.Fleet{serving("1", "z"), serving("2", "a c d e f")}, want: []string{"2"}},
	} {
		got := OwnFleets(serving("", "a b"), c.stored)
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
