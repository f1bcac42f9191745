package index

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

func TestAChangeAffectsAnItemsOldAndNewKeysAlone(t *testing.T) {
	r := NewReverse[string, int]()
	r.Set(1, []string{"old", "shared", "shared"})
	r.Set(2, []string{"shared", "other"})
	r.TakeAffected()

	r.Set(1, []string{"new"})
	if got := r.TakeAffected(); !got.Equal(sets.New("old", "shared", "new")) || r.IsAffected() {
		t.Errorf("affected: %v", got)
	}
	if r.Get("old").Len() > 0 || !r.Get("shared").Equal(sets.New(2)) || !r.Get("new").Equal(sets.New(1)) {
		t.Errorf("the index is %v", r.items)
	}

	r.Set(1, nil)
	r.Set(2, nil)
	if len(r.items)+len(r.keys) > 0 {
		t.Errorf("with no items it keeps %v and %v", r.items, r.keys)
	}
}
