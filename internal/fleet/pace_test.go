package fleet

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

func TestOnlyALargeFleetsKeyFilesAreReadLessOften(t *testing.T) {
	file := config.Source{File: "keys"}
	remote := config.Source{JWKS: &config.JWKS{}}
	for _, test := range []struct {
		issuers int
		sources []config.Source
		want    time.Duration
	}{
		{1000, []config.Source{file}, 10 * time.Second},
		{10_000, []config.Source{file}, 100 * time.Second},
		{100_000, []config.Source{file}, 5 * time.Minute},
		{10_000, []config.Source{file, remote}, 10 * time.Second},
	} {
		if got := refreshInterval(10*time.Second, test.sources, test.issuers); got != test.want {
			t.Errorf("%d issuers with %d sources: %s, want %s", test.issuers, len(test.sources), got, test.want)
		}
	}
}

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
		var opened []bool
		mirror := &remoteSource{fleet: r.Fleet, open: func(frugal bool) (jwks.Source, error) {
			opened = append(opened, frugal)
			return jwks.File(r.path("b")), nil
		}}
		for _, size := range []int{1, largeFleet, largeFleet + 1, largeFleet + 2, 1} {
			r.resize(size)
			pass(2 * time.Second)
			if _, err := mirror.Read(t.Context(), jwks.Set{}); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(opened, []bool{false, true, false}) {
			t.Errorf("it was made with Frugal %v", opened)
		}
	})
}
