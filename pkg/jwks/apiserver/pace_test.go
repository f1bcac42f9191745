package apiserver_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks/apiserver"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
)

func TestAReplicasRetryAfterEndsTheSamplingAndHoldsBackTheNextRead(t *testing.T) {
	t.Parallel()
	c := newCluster(t, listing(oldKey))
	m := newMirror(t, c.config(), apiserver.Config{Frugal: true})
	for range 3 {
		m.read()
	}
	c.connections.Store(0)
	// A change would otherwise be confirmed on 50 connections.
	c.become(listing(oldKey, newKey), fakeissuer.Answer(http.StatusTooManyRequests, "", "Retry-After", "600"))
	m.wantKeys(oldKey, newKey)
	m.wantFailure("answered 429")
	if c.connections.Load() != 2 {
		t.Errorf("%d connections", c.connections.Load())
	}
}

func TestAFrugalMirrorMakesFewHandshakesAndStillFindsAReplicaThatDisagrees(t *testing.T) {
	t.Parallel()
	var full atomic.Int64
	old := func(w http.ResponseWriter, r *http.Request) {
		if !r.TLS.DidResume && r.URL.Path == route.JWKSPath {
			full.Add(1)
		}
		listing(oldKey)(w, r)
	}
	c := newCluster(t, old, old, old, old, old, old, listing(oldKey, newKey))
	m := newMirror(t, c.config(), apiserver.Config{Frugal: true})
	m.wantKeys(oldKey)
	if c.connections.Load() != 3 {
		t.Errorf("the first read took %d connections", c.connections.Load())
	}
	m.wantKeys(oldKey)
	m.wantKeys(oldKey)
	full.Store(0)
	for range 9 {
		m.wantKeys(oldKey)
	}
	if c.connections.Load() != 6 || full.Load() != 0 {
		t.Errorf("12 reads took %d connections, and %d of the last came after a full handshake", c.connections.Load(), full.Load())
	}
	for range 10 {
		m.wantKeys(oldKey, newKey)
		if len(m.last.Disputed) != 1 {
			t.Errorf("disputed: %q", m.last.Disputed)
		}
	}
}

func TestAFrugalMirrorAsksAnotherReplicaWhenOneFails(t *testing.T) {
	t.Parallel()
	oneFailing := newCluster(t, listing(oldKey), listing(oldKey), failing(http.StatusInternalServerError))
	m := newMirror(t, oneFailing.config(), apiserver.Config{Frugal: true})
	for range 15 {
		m.wantKeys(oldKey)
	}
}

func TestAThoroughReadWaitsOutAShortRetryAfter(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	c := newCluster(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 10 {
			fakeissuer.Answer(http.StatusTooManyRequests, "", "Retry-After", "1")(w, r)
		} else {
			listing(oldKey)(w, r)
		}
	})
	newMirror(t, c.config(), apiserver.Config{Thorough: true}).wantKeys(oldKey)
}
