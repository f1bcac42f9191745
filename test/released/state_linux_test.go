package released

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
)

func TestReleasedStateOpensWhole(t *testing.T) {
	// Other tests read these recordings, so they are written before any goes on.
	if *record {
		t.Run("record", func(t *testing.T) {
			for _, r := range recordings() {
				t.Run(r.String(), func(t *testing.T) {
					t.Parallel()
					recordHistory(t, r)
				})
			}
		})
	}
	t.Parallel()
	for _, r := range recordings() {
		for kind, newStore := range storeKinds() {
			for _, o := range r.openings {
				t.Run(r.String()+"/"+kind+"/"+o.name, func(t *testing.T) {
					t.Parallel()
					if *releasesDir != "" {
						t.Run("the release", func(t *testing.T) { r.restore(t, newStore, o).expect(t, r.release.build(t)) })
					}
					state := r.restore(t, newStore, o)
					// The second start reads what the first has made of the records.
					for range 2 {
						state.expect(t, today(t))
					}
				})
			}
		}
	}
}

func TestPublishKeepsTheKeysThatAReleasedServerRetained(t *testing.T) {
	t.Parallel()
	for _, from := range v010.onwards() {
		r := recording{rotated(byFlags), from}
		state := r.restore(t, newDirectory, r.opening("sources-up"))
		got := state.site.command(today(t), slices.Concat([]string{"publish", "public"}, state.flags())...).Run(t)
		if got.Code != 0 {
			t.Fatalf("%s: %+v", from, got)
		}
		published := string(readFile(t, filepath.Join(state.site.dir, "public", discovery.JWKSPath)))
		for _, key := range byFlags.tenants[0].keys(1) {
			if !strings.Contains(published, key.ID) {
				t.Errorf("%s: the copy lacks %s: %s", from, key.ID, published)
			}
		}
	}
}
