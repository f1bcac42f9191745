package index

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestEditsOfACloneLeaveEveryEarlierMapAsItWas(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	versions := []*Map[int, int]{{}}
	wanted := []map[int]int{{}}
	for round := range 200 {
		m := versions[round].Clone()
		want := maps.Clone(wanted[round])
		// In the first rounds the map is often empty.
		keys := 1 + round*round/20
		for range random.IntN(50) {
			key := random.IntN(keys)
			if random.IntN(2) == 0 {
				m.Set(key, round+1)
				want[key] = round + 1
			} else {
				m.Delete(key)
				delete(want, key)
			}
		}
		versions = append(versions, &m)
		wanted = append(wanted, want)
	}
	for n, m := range versions {
		if !maps.Equal(maps.Collect(m.All), wanted[n]) || m.Len() != len(wanted[n]) {
			t.Fatalf("version %d has %d keys: %v, want %v", n, m.Len(), maps.Collect(m.All), wanted[n])
		}
		for key := range 2000 {
			if got := m.Get(key); got != wanted[n][key] {
				t.Fatalf("version %d has %d for %d, want %d", n, got, key, wanted[n][key])
			}
		}
	}
}
