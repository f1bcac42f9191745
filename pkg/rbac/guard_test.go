package rbac

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
)

const (
	nearby = "192.0.2.1:1234"
	remote = "192.0.2.2:1234"
)

var (
	yes     = verdict{allowed: [2]bool{true, true}}
	errDown = errors.New("the cluster is down")
)

// script stands in for the cluster. A token's first word says what the cluster makes of it.
type script struct {
	reviews, badReviews atomic.Int64
	// These change while no review runs.
	anonymous, revoked, down bool
	delay                    time.Duration
}

func (s *script) review(_ context.Context, token string) (verdict, error) {
	s.reviews.Add(1)
	time.Sleep(s.delay)
	kind, _, _ := strings.Cut(token, "-")
	switch {
	case s.down:
		return verdict{}, errDown
	case kind == "good" && !s.revoked, token == "" && s.anonymous:
		return yes, nil
	case kind == "keys":
		return verdict{allowed: [2]bool{false, true}}, nil
	case kind == "roleless", token == "":
		return verdict{}, nil
	}
	s.badReviews.Add(1)
	return verdict{rejected: true}, nil
}

func request(address, authorization string) *http.Request {
	return &http.Request{RemoteAddr: address, Header: http.Header{"Authorization": {authorization}}}
}

func expect(t *testing.T, guard *Guard, address, token string, want error) {
	t.Helper()
	if got := guard.Authorize(request(address, "Bearer "+token), discovery.JWKSPath); !errors.Is(got, want) {
		t.Errorf("the token %q got %v, want %v", token, got, want)
	}
}

func TestAuthorizationHeader(t *testing.T) {
	for _, c := range []struct {
		header       string
		closed, open error
	}{
		{"Bearer good", nil, nil},
		{"bearer   good ", nil, nil},
		{"Bearer roleless", discovery.ErrForbidden, discovery.ErrForbidden},
		{"Bearer bad", discovery.ErrUnauthenticated, nil},
		{"", discovery.ErrUnauthenticated, nil},
		{"Bearer", discovery.ErrUnauthenticated, nil},
		{"good", discovery.ErrUnauthenticated, nil},
		{"Basic good", discovery.ErrUnauthenticated, nil},
		{"Bearer good-" + strings.Repeat("x", input.MaxToken-5), nil, nil},
		{"Bearer good-" + strings.Repeat("x", input.MaxToken-4), discovery.ErrUnauthenticated, nil},
	} {
		for anonymous, want := range map[bool]error{false: c.closed, true: c.open} {
			guard := newGuard((&script{anonymous: anonymous}).review, nil)
			if got := guard.Authorize(request(nearby, c.header), discovery.JWKSPath); !errors.Is(got, want) {
				t.Errorf("%.20q, anonymous granted %t: got %v, want %v", c.header, anonymous, got, want)
			}
		}
	}
}

func TestEachDocumentIsGrantedApart(t *testing.T) {
	guard := newGuard((&script{}).review, nil)
	expect(t, guard, nearby, "keys", nil)
	for token, path := range map[string]string{"keys": discovery.ConfigurationPath, "good": "/metrics"} {
		if err := guard.Authorize(request(nearby, "Bearer "+token), path); !errors.Is(err, discovery.ErrForbidden) {
			t.Errorf("%s got %v", path, err)
		}
	}
}

func TestTokensThatDifferOnlyAtTheEndShareNoAnswer(t *testing.T) {
	for _, length := range []int{1, 511, 512, 513, 4096} {
		good := strings.Repeat("x", length)
		guard := newGuard(func(_ context.Context, token string) (verdict, error) {
			return map[string]verdict{good: yes}[token], nil
		}, nil)
		expect(t, guard, nearby, good, nil)
		expect(t, guard, nearby, good[1:]+"y", discovery.ErrForbidden)
		expect(t, guard, nearby, good+"x", discovery.ErrForbidden)
	}
}

func TestAnswersLastTheirLifetimeAndNeverOutliveItInAnOutage(t *testing.T) {
	for _, c := range []struct {
		token    string
		want     error
		lifetime time.Duration
	}{
		{"good", nil, time.Minute},
		{"roleless", discovery.ErrForbidden, 10 * time.Second},
		{"bad", discovery.ErrUnauthenticated, 10 * time.Second},
		{"", discovery.ErrUnauthenticated, 10 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			cluster := &script{}
			guard := newGuard(cluster.review, nil)
			expect(t, guard, nearby, c.token, c.want)
			cluster.down = true
			time.Sleep(c.lifetime - time.Millisecond)
			expect(t, guard, nearby, c.token, c.want)
			time.Sleep(time.Millisecond)
			if err := guard.Authorize(request(nearby, "Bearer "+c.token), discovery.JWKSPath); err == nil || err.Error() != errDown.Error() {
				t.Errorf("the token %q got %v after its lifetime", c.token, err)
			}
			// The failure isn't remembered.
			cluster.down = false
			expect(t, guard, nearby, c.token, c.want)
		})
	}
}

func TestKnownTokenThatTheClusterNowRejectsIsRefusedFromTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &script{}
		guard := newGuard(cluster.review, nil)
		expect(t, guard, nearby, "good", nil)
		cluster.revoked = true
		time.Sleep(time.Minute)
		for range 3 {
			expect(t, guard, nearby, "good", discovery.ErrUnauthenticated)
		}
		if got := cluster.badReviews.Load(); got != 1 {
			t.Errorf("it was rejected in %d reviews, want 1", got)
		}
	})
}

func TestCallersShareOneReviewThatOutlivesTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &script{delay: time.Second}
		guard := newGuard(cluster.review, nil)
		ctx, leave := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		callers.Go(func() {
			if err := guard.Authorize(request(nearby, "Bearer good").WithContext(ctx), discovery.JWKSPath); !errors.Is(err, context.Canceled) {
				t.Errorf("the caller that left got %v", err)
			}
		})
		synctest.Wait()
		for range 100 {
			callers.Go(func() { expect(t, guard, nearby, "good", nil) })
		}
		synctest.Wait()
		leave()
		callers.Wait()
		if got := cluster.reviews.Load(); got != 1 {
			t.Errorf("%d reviews, want 1", got)
		}
	})
}

// flood sends 250 different bad tokens a second for the given time, and calls each once a second.
func flood(t *testing.T, guard *Guard, seconds int, address func(n int) string, each func(second int)) {
	var callers sync.WaitGroup
	for n := range 250 * seconds {
		callers.Go(func() {
			if guard.Authorize(request(address(n), fmt.Sprint("Bearer bad-", n)), discovery.JWKSPath) == nil {
				t.Error("a bad token was let in")
			}
		})
		if n%250 == 249 {
			callers.Go(func() { each(n / 250) })
		}
		time.Sleep(4 * time.Millisecond)
	}
	callers.Wait()
}

func TestFloodIsBoundedAndLocksOutNoKnownCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		cluster := &script{}
		guard := newGuard(cluster.review, slog.New(slog.NewTextHandler(&log, nil)))
		expect(t, guard, nearby, "good", nil)
		expect(t, guard, nearby, "good-idle", nil)

		// Long enough for the known callers' answers to expire. Some bad tokens come from their address.
		const seconds = 70
		flood(t, guard, seconds, func(n int) string {
			if n%2 == 0 {
				return nearby
			}
			return fmt.Sprintf("[2001:db8::%x]:1", n)
		}, func(second int) {
			expect(t, guard, nearby, "good", nil)
			expect(t, guard, nearby, "", discovery.ErrUnauthenticated)
			if second == seconds-2 {
				expect(t, guard, nearby, "good-idle", nil)
			}
		})

		if got, most := cluster.badReviews.Load(), int64((newRate+suspectRate)*(seconds+3)); got > most || got <= rejectedEntries {
			t.Errorf("%d bad tokens were reviewed, want enough to overflow the cache and at most %d", got, most)
		}
		for name, size := range map[string]int{"tokens": guard.rejected.Len(), "addresses": guard.suspects.Len()} {
			if size > rejectedEntries {
				t.Errorf("%d %s are kept", size, name)
			}
		}
		if lines := strings.Count(log.String(), "\n"); lines == 0 || lines > seconds/10+1 || strings.Contains(log.String(), "bad-") {
			t.Errorf("want a line every ten seconds and no token, got:\n%s", &log)
		}
	})
}

func TestFloodFromOneAddressLocksOutNoNewCallerElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &script{}
		guard := newGuard(cluster.review, nil)
		flood(t, guard, 10, func(n int) string { return fmt.Sprint("192.0.2.2:", n) }, func(second int) {
			for n := range 10 {
				expect(t, guard, nearby, fmt.Sprint("good-", second, "-", n), nil)
			}
		})
		if got := cluster.badReviews.Load(); got > suspectRate*14 {
			t.Errorf("%d bad tokens were reviewed", got)
		}
		// Once the flood is over, its address is served again.
		time.Sleep(time.Second)
		expect(t, guard, remote, "good", nil)
	})
}

func TestReviewsThatGetNoAnswerAreBoundedAndHoldNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int64
		var log bytes.Buffer
		guard := newGuard(func(ctx context.Context, _ string) (verdict, error) {
			if got := running.Add(1); got > newRate {
				t.Errorf("%d reviews are running", got)
			}
			defer running.Add(-1)
			<-ctx.Done()
			return verdict{}, context.Cause(ctx)
		}, slog.New(slog.NewTextHandler(&log, nil)))
		start := time.Now()
		flood(t, guard, 5, func(int) string { return remote }, func(int) {})
		if took := time.Since(start); took > 5*time.Second+patience+fetch.Timeout {
			t.Errorf("the last request ended after %s", took)
		}
		if got := strings.Count(log.String(), "gave no answer"); got != 1 {
			t.Errorf("the outage was logged %d times:\n%s", got, &log)
		}
	})
}

// cachedRequest has a token of the size that a pod's has.
func cachedRequest(tb testing.TB) (*Guard, *http.Request) {
	guard := newGuard((&script{}).review, nil)
	r := request(nearby, "Bearer good-"+strings.Repeat("x", 1200))
	if err := guard.Authorize(r, discovery.JWKSPath); err != nil {
		tb.Fatal(err)
	}
	return guard, r
}

func TestCachedTokenAllocatesNothing(t *testing.T) {
	guard, r := cachedRequest(t)
	if got := testing.AllocsPerRun(100, func() { _ = guard.Authorize(r, discovery.JWKSPath) }); got != 0 {
		t.Errorf("%v allocations", got)
	}
}

func BenchmarkCachedToken(b *testing.B) {
	guard, r := cachedRequest(b)
	b.Run("guard", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if err := guard.Authorize(r, discovery.JWKSPath); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("hash alone", func(b *testing.B) {
		token := bearerToken(r)
		for b.Loop() {
			digestOf(token)
		}
	})
}
