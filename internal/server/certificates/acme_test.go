package certificates

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/acme"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const day = 24 * time.Hour

// fakeCA issues certificates for 90 days, unless it has a fault for the host.
type fakeCA struct {
	*ACME
	mu     sync.Mutex
	names  []string
	faults map[string]error
	orders map[string]int
}

func runACME(t *testing.T, dir string, names ...string) *fakeCA {
	a, err := NewACME(ACMEConfig{DirectoryURL: "https://ca.example.com", CacheDir: dir, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	f := &fakeCA{ACME: a, names: names, faults: map[string]error{}, orders: map[string]int{}}
	ca := harness.NewCA(t)
	a.jitter = 0
	a.order = func(_ context.Context, host string) (*tls.Certificate, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.orders[host]++
		return new(ca.Issue(t, host).TLS), f.faults[host]
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		time.Sleep(time.Millisecond) // For the test to set its faults.
		a.Run(t.Context(), func() []string { f.mu.Lock(); defer f.mu.Unlock(); return f.names })
	})
	return f
}

// after lets time pass, and then looks at the CA.
func (f *fakeCA) after(wait time.Duration, look func()) {
	time.Sleep(wait)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	look()
}

func (f *fakeCA) leaf(host string) *x509.Certificate {
	if pair, err := f.GetCertificate(&tls.ClientHelloInfo{ServerName: host}); err == nil {
		return pair.Leaf
	}
	return nil
}

func TestAFailingCAIsNotHammered(t *testing.T) {
	limited := hostError{&acme.Error{ProblemType: "urn:ietf:params:acme:error:rateLimited", Header: http.Header{"Retry-After": {"7200"}}}}
	for fault, most := range map[error]int{hostError{errors.New("no such host")}: 4, limited: 1, errors.New("connection refused"): 9} {
		synctest.Test(t, func(t *testing.T) {
			f := runACME(t, t.TempDir(), "a.example.com")
			f.after(0, func() { f.faults["a.example.com"] = fault })
			f.after(time.Hour, func() {
				if got := f.orders["a.example.com"]; got != most || !strings.Contains(fmt.Sprint(f.Problems()), fault.Error()) {
					t.Errorf("%v: %d orders in an hour, and the problems %v", fault, got, f.Problems())
				}
				clear(f.faults)
			})
			f.after(2*time.Hour, func() {
				if f.leaf("a.example.com") == nil || f.Problems() != nil {
					t.Errorf("%v: it doesn't recover: %v", fault, f.Problems())
				}
			})
		})
	}
}

func TestACAThatPutsAnOrderOffIsAskedAgainWhenItSays(t *testing.T) {
	for retryAfter, want := range map[string]time.Duration{
		"2":                             10 * time.Second,
		"60":                            time.Minute,
		"Sat, 01 Jan 2000 00:02:00 GMT": 2 * time.Minute,
		"86400":                         time.Hour,
		"soon":                          5 * time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			f := runACME(t, t.TempDir(), "a.example.com")
			busy := &acme.Error{StatusCode: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {retryAfter}}}
			f.after(0, func() { f.faults["a.example.com"] = hostError{busy} })
			f.after(want-time.Second, func() { expect(t, retryAfter+": orders before that", f.orders["a.example.com"], 1) })
			f.after(3*time.Second, func() { expect(t, retryAfter+": orders after that", f.orders["a.example.com"], 2) })
		})
	}
}

func TestARateLimitSlowsTheOrdersOfAllHosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := runACME(t, t.TempDir())
		f.after(0, func() {
			for n := range 100 {
				f.names = append(f.names, fmt.Sprint("host", n, ".example.com"))
				f.faults[f.names[n]] = hostError{&acme.Error{StatusCode: http.StatusTooManyRequests}}
			}
		})
		f.after(time.Hour, func() {
			if len(f.orders) != 9 {
				t.Errorf("%d hosts were tried in an hour", len(f.orders))
			}
		})
	})
}

func TestARenewalGoesBeforeNewHostsThatAreRateLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := runACME(t, t.TempDir(), "a.example.com")
		var renewAt time.Time
		f.after(time.Minute, func() { renewAt = f.renewalTime(f.leaf("a.example.com")) })
		f.after(time.Until(renewAt)-time.Hour, func() {
			for n := range 100 {
				name := fmt.Sprint("host", n, ".example.com")
				f.names = append(f.names, name)
				f.faults[name] = hostError{&acme.Error{StatusCode: http.StatusTooManyRequests}}
			}
		})
		f.after(2*time.Hour, func() {
			if got := f.orders["a.example.com"]; got != 2 {
				t.Errorf("%d orders an hour after the renewal was due", got)
			}
		})
	})
}

func TestARefusedRenewalCostsNoCertificateAndAHostThatHasGoneIsNotRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The cache has three certificates that are an hour from their renewal.
		dir := t.TempDir()
		ca := harness.NewCA(t)
		names := []string{"good.example.com", "refused.example.com", "gone.example.com"}
		cache := newCache(dir, "https://ca.example.com")
		_, err := cache.accountKey()
		for _, name := range names {
			err = errors.Join(err, cache.store(name, new(ca.Issue(t, name).TLS)))
		}
		time.Sleep(60*day - time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		f := runACME(t, dir, names...)
		f.after(time.Minute, func() {
			f.names = names[:2]
			f.faults[names[1]] = (hostError{errors.New("refused")})
			if len(f.orders) > 0 {
				t.Errorf("it orders early: %v", f.orders)
			}
		})
		f.after(time.Hour, func() {
			renewed := f.orders[names[0]] == 1 && time.Until(f.leaf(names[0]).NotAfter) >= 89*day
			leftOut := f.orders[names[2]] == 0 && f.leaf(names[2]) == nil
			if !renewed || f.leaf(names[1]) == nil || !leftOut {
				t.Errorf("the orders were %v", f.orders)
			}
		})
	})
}
