package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// scene is an issuer of one key, and a verifier that has already accepted a token that lasts a day.
type scene struct {
	*fakeissuer.Issuer
	key      *harness.Key
	verifier *Verifier
	token    string
}

func lastingToken(t *testing.T, key *harness.Key) string {
	return fakeissuer.Token(t, key, blue, object{"exp": time.Now().Add(24 * time.Hour).Unix()})
}

func newScene(t *testing.T, run bool, adjust func(*Config, *fakeissuer.State)) scene {
	s := scene{key: harness.ECKey(t)}
	s.Issuer = fakeissuer.New(t, blue, s.key)
	s.token = lastingToken(t, s.key)
	config := configFor(s.Issuer)
	if adjust != nil {
		s.Change(func(state *fakeissuer.State) { adjust(&config, state) })
	}
	s.verifier = mustNew(t, config)
	if run {
		go s.verifier.Run(t.Context())
	}
	// A shared fetch ends by itself, and the bubble must outlast it.
	t.Cleanup(func() { time.Sleep(time.Minute) })
	expect(t, s.verifier, s.token, nil)
	return s
}

func (s scene) answerWith(handler http.HandlerFunc) {
	s.Change(func(state *fakeissuer.State) { state.Discovery = handler })
}

func (s scene) slowDown(delay time.Duration) {
	s.answerWith(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(delay)
		fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":%q}`, blue, blue+"/keys")
	})
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func withAndWithoutRun(t *testing.T, test func(t *testing.T, run bool)) {
	for _, run := range []bool{true, false} {
		t.Run(fmt.Sprint("run=", run), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, run) })
		})
	}
}

func TestARemovedKeyIsDistrustedWithinItsLifetime(t *testing.T) {
	for name, test := range map[string]struct {
		header   http.Header
		lifetime time.Duration
	}{
		"max-age":        {http.Header{"Cache-Control": {"max-age=60"}}, time.Minute},
		"less its age":   {http.Header{"Cache-Control": {"max-age=60"}, "Age": {"40"}}, 20 * time.Second},
		"no header":      {nil, 5 * time.Minute},
		"no-store":       {http.Header{"Cache-Control": {"no-store"}}, time.Second},
		"a year, capped": {http.Header{"Cache-Control": {"max-age=31536000"}}, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutRun(t, func(t *testing.T, run bool) {
				s := newScene(t, run, func(_ *Config, state *fakeissuer.State) { state.Header = test.header })
				s.Publish(t)
				time.Sleep(test.lifetime * 7 / 10)
				expect(t, s.verifier, s.token, nil)
				if s.Fetches() != 1 {
					t.Errorf("fresh keys were fetched %d times", s.Fetches())
				}
				time.Sleep(test.lifetime * 3 / 10)
				expect(t, s.verifier, s.token, ErrUnknownKey)
			})
		})
	}
}

func TestACachedTokenFallsWithAKeyReplacedUnderItsID(t *testing.T) {
	withAndWithoutRun(t, func(t *testing.T, run bool) {
		s := newScene(t, run, nil)
		s.Publish(t, fakeissuer.Renamed(harness.ECKey(t), s.key.ID))
		time.Sleep(5 * time.Minute)
		expect(t, s.verifier, s.token, ErrSignature)
		expect(t, s.verifier, s.token, ErrSignature)
	})
}

func TestRunSparesCallersTheWaitForKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, true, nil)
		s.slowDown(3 * time.Second)
		for range 3600 {
			time.Sleep(time.Second)
			start := time.Now()
			expect(t, s.verifier, s.token, nil)
			if time.Since(start) > 0 {
				t.Fatalf("a call waited for %s", time.Since(start))
			}
		}
		if n := s.Fetches(); n < 12 || n > 18 {
			t.Errorf("an hour at a max-age of five minutes took %d fetches", n)
		}
	})
}

func TestUnknownKeysShareOneFetchAndThenCoolDown(t *testing.T) {
	withAndWithoutRun(t, func(t *testing.T, run bool) {
		s := newScene(t, run, nil)
		added := harness.ECKey(t)
		s.Publish(t, s.key, added)
		s.slowDown(time.Second)
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() {
				if _, err := s.verifier.Verify(t.Context(), lastingToken(t, added)); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		if s.Fetches() != 2 {
			t.Fatalf("50 tokens of a new key caused %d fetches", s.Fetches()-1)
		}

		s.answerWith(nil)
		for i := range 600 {
			expect(t, s.verifier, lastingToken(t, fakeissuer.Renamed(added, fmt.Sprint(i))), ErrUnknownKey)
			time.Sleep(100 * time.Millisecond)
		}
		if n := s.Fetches() - 2; n != 12 {
			t.Errorf("a minute of made-up key IDs caused %d fetches, want one for each cool-down", n)
		}
	})
}

func TestAKeyPublishedDuringAFetchIsStillFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, true, nil)
		added := harness.ECKey(t)
		s.Change(func(state *fakeissuer.State) {
			state.JWKS = func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(2 * time.Second)
				fakeissuer.New(t, blue, s.key).ServeHTTP(w, r)
			}
		})
		time.Sleep(226 * time.Second) // Run's second fetch is under way.
		s.Change(func(state *fakeissuer.State) { state.JWKS = nil })
		s.Publish(t, s.key, added)
		expect(t, s.verifier, lastingToken(t, added), nil)
	})
}

func TestKnownKeysOutlastAnOutageForMaxStale(t *testing.T) {
	for maxStale, lasts := range map[time.Duration]time.Duration{0: time.Hour, 10 * time.Minute: 10 * time.Minute, -1: 0} {
		t.Run(maxStale.String(), func(t *testing.T) {
			withAndWithoutRun(t, func(t *testing.T, run bool) {
				var log bytes.Buffer
				s := newScene(t, run, func(config *Config, _ *fakeissuer.State) {
					config.MaxStale = maxStale
					config.Logger = slog.New(slog.NewTextHandler(&log, nil))
				})
				s.answerWith(fakeissuer.Answer(http.StatusBadGateway, ""))
				end := time.Now().Add(5*time.Minute + lasts)
				for ; time.Now().Before(end); time.Sleep(time.Second) {
					expect(t, s.verifier, s.token, nil)
				}
				expect(t, s.verifier, s.token, ErrUnavailable)
				synctest.Wait()
				if most := int((5*time.Minute+lasts)/coolDown) + 2; s.Fetches() > most {
					t.Errorf("the outage drew %d fetches, more than %d", s.Fetches(), most)
				}
				if n := strings.Count(log.String(), "502 Bad Gateway"); n != 1 {
					t.Errorf("the outage was logged %d times:\n%s", n, &log)
				}
				s.answerWith(nil)
				time.Sleep(coolDown)
				expect(t, s.verifier, s.token, nil)
			})
		})
	}
}

func TestAHungIssuerDelaysOneCallAtMost(t *testing.T) {
	withAndWithoutRun(t, func(t *testing.T, run bool) {
		s := newScene(t, run, nil)
		s.answerWith(hang)
		delayed := 0
		for range 900 {
			time.Sleep(time.Second)
			start := time.Now()
			expect(t, s.verifier, s.token, nil)
			if time.Since(start) > 0 {
				delayed++
			}
		}
		if delayed > 1 || run && delayed > 0 {
			t.Errorf("%d calls waited", delayed)
		}
	})
}

func TestAnOldFailureDoesNotKeepARemovedKeyTrusted(t *testing.T) {
	withAndWithoutRun(t, func(t *testing.T, run bool) {
		s := newScene(t, run, nil)
		s.answerWith(fakeissuer.Answer(http.StatusBadGateway, ""))
		time.Sleep(6 * time.Minute)
		expect(t, s.verifier, s.token, nil)
		synctest.Wait() // A retry is due just now, and must fail too.
		s.answerWith(nil)
		s.Publish(t)
		time.Sleep(time.Minute)
		expect(t, s.verifier, s.token, ErrUnknownKey)
	})
}

func TestAnUnknownKeyIsNoVerdictWhileTheIssuerIsDown(t *testing.T) {
	withAndWithoutRun(t, func(t *testing.T, run bool) {
		s := newScene(t, run, nil)
		s.answerWith(fakeissuer.Answer(http.StatusBadGateway, ""))
		expect(t, s.verifier, lastingToken(t, harness.ECKey(t)), ErrUnavailable)
		expect(t, s.verifier, s.token, nil)
	})
}

func TestACallerThatGivesUpDoesNotSpoilTheSharedFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, false, func(_ *Config, state *fakeissuer.State) { state.Header.Set("Cache-Control", "max-age=0") })
		s.slowDown(4 * time.Second)
		time.Sleep(time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := s.verifier.Verify(ctx, s.token); !errors.Is(err, ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		time.Sleep(5 * time.Second)
		if n := len(s.Requests()); n != 4 {
			t.Errorf("got %d requests, want both documents twice", n)
		}
		// These keys are too old by the time they arrive, and must count all the same.
		expect(t, s.verifier, s.token, nil)
	})
}

func TestStoppingRunIsNotAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, false, nil)
		s.answerWith(hang)
		time.Sleep(5 * time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s.verifier.Run(ctx)
		s.answerWith(nil)
		s.Publish(t)
		expect(t, s.verifier, s.token, ErrUnknownKey)
	})
}
