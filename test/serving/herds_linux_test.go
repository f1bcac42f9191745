package serving

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/herd"
)

// These tests run one at a time. A herd that has to share this process's CPU with another may pause for so long that it
// no longer behaves well.

func cookie(size int) http.Header { return http.Header{"Cookie": {"a=" + strings.Repeat("x", size)}} }

func TestKeepAliveClientsThatPostLoseNoRequestAtTheDefaultBound(t *testing.T) {
	onEachServer(t, func(t *testing.T, start starter) {
		clients := herd.Herd{Clients: 2600, Only: "http/1.1", Rounds: 4, Pause: time.Second, Spread: time.Second}
		clients.Link.Latency = 5 * time.Millisecond
		expectServed(t, start(t, 0).proxies(clients))
	})
}

func TestSlowClientsWithLargeCookiesAreServed(t *testing.T) {
	onEachServer(t, func(t *testing.T, start starter) {
		t.Parallel()
		s := start(t, 0)
		for _, protocol := range []string{"http/1.1", "h2"} {
			clients := herd.Herd{Clients: 600, Only: protocol, Header: cookie(30_000), Link: herd.Link{BytesPerSecond: 4000}}
			expectServed(t, s.relyingParties(clients))
		}
	})
}

func TestAHerdPastTheBoundIsServedWithTheLargestHeaders(t *testing.T) {
	for _, protocol := range []string{"http/1.1", "h2"} {
		t.Run(protocol, func(t *testing.T) {
			s := serve(t, nil, "--max-connections=64")
			clients := herd.Herd{Clients: 200, Only: protocol, Rounds: 2, Header: cookie(65_000)}
			expectServed(t, s.relyingParties(clients))
			expectServed(t, s.proxies(clients))
		})
	}
}

func TestAnHTTP2ClientWithMoreRequestsThanStreamsIsServed(t *testing.T) {
	client := herd.Herd{Clients: 1, Only: "h2", Streams: 300, Rounds: 5, ProtocolErrorRetries: 3}
	expectServed(t, serve(t, nil).proxies(client))
}

func TestAHerdLosesNoRequest(t *testing.T) {
	for name, c := range map[string]struct {
		herd herd.Herd
		// bound is that of the documents. dials is zero where clients may be asked to close, for a slot or for a turn.
		bound, dials int
	}{
		"new clients, far past the bound": {herd.Herd{Clients: 200}, 16, 0},
		"keep-alive, past the bound":      {herd.Herd{Clients: 50, Only: "http/1.1", Rounds: 5}, 16, 0},
		"only HTTP/2":                     {herd.Herd{Clients: 100, Only: "h2", Streams: 8, Rounds: 2}, 300, 0},
		"only HTTP/2, past the bound":     {herd.Herd{Clients: 40, Only: "h2", Rounds: 2}, 16, 0},
		"keep-alive, within the bound":    {herd.Herd{Clients: 100, Only: "http/1.1", Rounds: 2, Pause: 1500 * time.Millisecond}, 120, 100},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, nil, fmt.Sprint("--max-connections=", 2*c.bound))
			dials := expectServed(t, s.relyingParties(c.herd)).Dials
			// Go's client drops a connection by itself if a busy machine holds up its writing goroutine for 50 ms.
			if c.dials > 0 && dials > c.dials+c.dials/10 {
				t.Errorf("the clients dialed %d times", dials)
			}
			isWithinBound := c.herd.Clients < c.bound
			for reason, mustBeZero := range map[string]bool{"answered": c.dials > 0, "idle": isWithinBound, "stalled": isWithinBound} {
				closed := s.Metric(t, `issuer_discovery_connections_closed_total{reason="`+reason+`"}`)
				if mustBeZero && closed > 0 {
					t.Errorf("the server closed %v connections as %s", closed, reason)
				}
			}
			if logged := strings.Contains(s.Log(), "the limit on connections is reached"); logged == isWithinBound {
				t.Errorf("reaching the bound is logged: %t", logged)
			}
			harness.Eventually(t, "the gauge to fall", func() error {
				if s.Metric(t, "issuer_discovery_connections") > 0 {
					return errors.New("connections are open")
				}
				return nil
			})
		})
	}
}
