package serving

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/herd"
)

// reviewBesideUnfinishedRequests returns how long a review with a 12 kB cookie takes while large requests for the
// documents are unfinished. None of those may be cut off for its sake.
func reviewBesideUnfinishedRequests(t testing.TB, s target) time.Duration {
	var unfinished []net.Conn
	for range 8 {
		conn := s.dial(t, "http/1.1")
		_, err := io.WriteString(conn, requestHead+strings.Repeat("Padding: "+strings.Repeat("x", 700)+"\r\n", 90))
		check(t, err)
		unfinished = append(unfinished, conn)
	}
	// These are past the limit on fields, so the server may hang up.
	for range 16 {
		_, _ = io.WriteString(s.dial(t, "http/1.1"), requestHead+tinyFields(13000))
	}
	time.Sleep(500 * time.Millisecond) // Nothing tells when the server has read them.
	took := expectServed(t, s.proxies(herd.Herd{Clients: 1, Header: cookie(12_000)})).Took
	for _, conn := range unfinished {
		if response := finish(t, conn, "\r\n"); response.StatusCode != http.StatusOK {
			t.Errorf("a request that was finished late got %+v", response)
		}
	}
	return took
}

func TestAReviewNeedsNothingThatUnfinishedRequestsHold(t *testing.T) {
	t.Parallel()
	reviewBesideUnfinishedRequests(t, serveBare(t, 0))
	s := serve(t, nil)
	reviewBesideUnfinishedRequests(t, s)
	if stalled := s.Metric(t, `issuer_discovery_connections_closed_total{reason="stalled"}`); stalled > 0 {
		t.Errorf("%v were cut off", stalled)
	}
}

func BenchmarkReviewBesideUnfinishedRequests(b *testing.B) {
	compareTimes(b, time.Second/10, func(start starter) time.Duration { return reviewBesideUnfinishedRequests(b, start(b, 0)) })
}

// nginx does this when it is told to drop the body, but not the header.
func TestAProxyThatAnnouncesABodyAndSendsNoneIsAnsweredAndAskedToClose(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	conn, err := s.dialOver(t.Context(), herd.Link{})
	check(t, err)
	defer conn.Close()
	// Without the request to close, net/http would wait out its read timeout, and with it the time to write an answer.
	response := finish(t, conn, "GET /policies/all/auth HTTP/1.1\r\nHost: "+host+"\r\nContent-Length: 100\r\n\r\n")
	if response != (answer{StatusCode: http.StatusUnauthorized, Close: true}) {
		t.Errorf("the answer is %+v", response)
	}
}
