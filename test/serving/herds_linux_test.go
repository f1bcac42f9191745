package serving

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/herd"
)

func cookie(size int) http.Header { return http.Header{"Cookie": {"a=" + strings.Repeat("x", size)}} }

func TestKeepAliveClientsThatPostLoseNoRequestAtTheDefaultBound(t *testing.T) {
	onEachServer(t, func(t *testing.T, start starter) {
		clients := herd.Herd{Clients: 2600, Only: "http/1.1", Rounds: 4, Pause: time.Second, Spread: time.Second}
		clients.Link.Latency = 5 * time.Millisecond
		expectServed(t, start(t, 0).proxies(clients))
	})
}

func TestSlowClientsWithLargeCookiesAreServed(t *testing.T) {
	t.Parallel()
	onEachServer(t, func(t *testing.T, start starter) {
		t.Parallel()
		clients := herd.Herd{Clients: 600, Header: cookie(30_000), Link: herd.Link{BytesPerSecond: 4000}}
		expectServed(t, start(t, 0).relyingParties(clients))
	})
}

func TestAHerdPastTheBoundIsServedWithTheLargestHeaders(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	expectServed(t, serve(t, nil).proxies(herd.Herd{Clients: 1, Only: "h2", Streams: 300, Rounds: 5}))
}
