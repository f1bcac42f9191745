package history

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// sample is what one replica has answered for one URL.
type sample struct {
	at time.Time
	// kids is empty for a 404.
	kids sets.Set[string]
}

// look notes nothing for a replica that is down or not ready, since an outage is no change of keys.
func (w *world) look() {
	for _, r := range w.replicas {
		if r.stop == nil {
			continue
		}
		for _, url := range w.urls {
			response := httptest.NewRecorder()
			r.issuers.ServeHTTP(response, httptest.NewRequest(http.MethodGet, url+route.JWKSPath, nil))
			s := sample{at: time.Now(), kids: sets.New[string]()}
			if response.Code == http.StatusOK {
				s.kids.Insert(testkeys.IDs(testkeys.Must(jwks.ParseRemote(response.Body.Bytes())).Keys)...)
			}
			if response.Code != http.StatusServiceUnavailable {
				w.samples[url] = append(w.samples[url], s)
			}
		}
	}
}

// ask goes through the JSON, as the command does.
func (w *world) ask(r *replica, query history.Query) history.Issuer {
	report, issuers, err := r.issuers.History(query)
	var body strings.Builder
	if err == nil {
		err = report.Write(&body, issuers)
	}
	if err == nil {
		err = json.Unmarshal([]byte(body.String()), &report)
	}
	if err != nil {
		w.failf("%s has no history: %v", r.name, err)
	}
	if len(report.Issuers) == 0 {
		return history.Issuer{State: history.StateUnknown}
	}
	return report.Issuers[0]
}

func (w *world) describe(r *replica, url string) (events string) {
	for _, event := range w.ask(r, history.Query{Issuer: issuerurl.Address(url)}).Events {
		events += fmt.Sprintf("\n  %s %s %s", w.clock(event.Time), event.Change, event.ID)
	}
	return events
}

func (w *world) checkEveryMoment(r *replica) {
	for url, samples := range w.samples {
		for n, moment := range samples {
			if n > 0 && samples[n-1].at.Equal(moment.at) {
				continue
			}
			given := sets.New[string]()
			for _, key := range w.ask(r, history.Query{Issuer: issuerurl.Address(url), At: moment.at}).Keys {
				given.Insert(key.ID)
			}
			ever, always := servedAround(samples, n)
			if !ever.IsSuperset(given) || !given.IsSuperset(always) {
				w.failf("for %s at %s, %s gives %v; around then %v were always served, and %v at all. Its events are %s",
					url, w.clock(moment.at), r.name, sets.List(given), sets.List(always), sets.List(ever), w.describe(r, url))
			}
		}
	}
}

// servedAround returns the keys of any, and of all, of the samples within the lag of one.
func servedAround(samples []sample, n int) (ever, always sets.Set[string]) {
	ever = samples[n].kids
	always = samples[n].kids
	for _, step := range []int{-1, 1} {
		for other := n; other >= 0 && other < len(samples) && samples[other].at.Sub(samples[n].at).Abs() <= lag; other += step {
			ever = ever.Union(samples[other].kids)
			always = always.Intersection(samples[other].kids)
		}
	}
	return ever, always
}

func (w *world) checkNothingIsAddedTwice(r *replica) {
	for url := range w.samples {
		entries := map[string]int{}
		published := sets.New[string]()
		for _, event := range w.ask(r, history.Query{Issuer: issuerurl.Address(url)}).Events {
			switch event.Change {
			case history.Added:
				if !published.Has(event.ID) {
					entries[event.ID]++
				}
				published.Insert(event.ID)
			case history.Removed, history.Revoked:
				published.Delete(event.ID)
			}
		}
		for kid, count := range entries {
			if most := w.timesEntered(url, kid); count > most {
				w.failf("%s has added %s to %s %d times, and it has appeared %d times: %s", r.name, kid, url, count, most, w.describe(r, url))
			}
		}
	}
}

// timesEntered counts how often a key has appeared under a URL, at any replica or else at all of them.
func (w *world) timesEntered(url, kid string) int {
	var atAny, atAll []bool
	samples := w.samples[url]
	for n, s := range samples {
		has := s.kids.Has(kid)
		if n > 0 && samples[n-1].at.Equal(s.at) {
			last := len(atAny) - 1
			atAny[last] = atAny[last] || has
			atAll[last] = atAll[last] && has
		} else {
			atAny = append(atAny, has)
			atAll = append(atAll, has)
		}
	}
	return max(countRises(atAny), countRises(atAll))
}

func countRises(values []bool) (rises int) {
	for n, value := range values {
		if value && (n == 0 || !values[n-1]) {
			rises++
		}
	}
	return rises
}
