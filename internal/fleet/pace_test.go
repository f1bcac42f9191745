package fleet

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// resize edits the file so that it has blue, and some number of entries in all.
func (r *running) resize(size int) {
	entries := []string{fromFile(blue, "b")}
	for n := range size - 1 {
		entries = append(entries, fromFile(fmt.Sprint(green, n), "b"))
	}
	r.configure(entries...)
}

func TestAnIssuersRefreshIntervalFollowsTheFleetThroughEdits(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		r.key("b")
		r.resize(1)
		r.startFile(Config{RefreshInterval: 100 * time.Millisecond})
		for _, step := range []struct{ size, fewest, most int }{{200, 5, 8}, {1, 100, 100}} {
			r.resize(step.size)
			pass(5 * time.Second)
			reads := sets.New[time.Time]()
			for range 100 {
				pass(100 * time.Millisecond)
				reads.Insert(r.IssuerAt(blue).keyring.Status().Sources[0].LastSuccess)
			}
			if reads.Len() < step.fewest || reads.Len() > step.most {
				t.Errorf("among %d, %d reads were seen in 10 s", step.size, reads.Len())
			}
		}
	})
}

func TestAMirrorsSamplingFollowsTheFleetThroughEdits(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		r.key("b")
		r.resize(1)
		r.startFile(Config{})
		for _, size := range []int{100, 101, 1} {
			r.resize(size)
			pass(2 * time.Second)
			if r.builder.IsFrugal() != (size == 101) {
				t.Errorf("with %d entries, Frugal is %t", size, r.builder.IsFrugal())
			}
		}
	})
}
