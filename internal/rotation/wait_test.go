package rotation

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func named(t *testing.T, id string, pair *harness.Key) jwks.Set {
	t.Helper()
	key, err := jwks.NewKey(id, pair.Public())
	if err != nil {
		t.Fatal(err)
	}
	set, _ := jwks.NewSet(key)
	return set
}

func TestTheWaitEndsOnlyAfterAnUnbrokenStretch(t *testing.T) {
	pair := harness.ECKey(t)
	key := named(t, "k", pair)
	impostor := named(t, "k", harness.ECKey(t))
	renamed := named(t, "other", pair)
	const minute = time.Minute
	const never = 2 * time.Hour
	always := func(set jwks.Set) func(time.Duration) (jwks.Reading, error) {
		return func(time.Duration) (jwks.Reading, error) { return jwks.Reading{Keys: set}, nil }
	}
	// except gives the key, apart from between the two times.
	except := func(from, to time.Duration, reading jwks.Reading, err error) func(time.Duration) (jwks.Reading, error) {
		return func(now time.Duration) (jwks.Reading, error) {
			if now >= from && now < to {
				return reading, err
			}
			return jwks.Reading{Keys: key}, nil
		}
	}
	for name, test := range map[string]struct {
		config           Wait
		issuer, replicas func(now time.Duration) (jwks.Reading, error)
		want             time.Duration
	}{
		"by default, max-age plus 20 minutes": {config: Wait{Subject: Subject{KeyID: "k"}}, issuer: always(key), want: 25 * minute},
		"for a given time":                    {config: Wait{Subject: Subject{KeyID: "k"}, For: new(minute)}, issuer: always(key), want: minute},
		"for no time":                         {config: Wait{Subject: Subject{KeyID: "k"}, For: new(0 * minute)}, issuer: always(key), want: 0},
		"from when the key appears": {
			config: Wait{Subject: Subject{KeyID: "k"}},
			issuer: except(0, 5*minute, jwks.Reading{}, nil),
			want:   30 * minute,
		},
		"from the end of a gap": {
			config: Wait{Subject: Subject{KeyID: "k"}},
			issuer: except(10*minute, 11*minute, jwks.Reading{}, nil),
			want:   36 * minute,
		},
		"from the end of an outage": {
			config: Wait{Subject: Subject{KeyID: "k"}},
			issuer: except(10*minute, 11*minute, jwks.Reading{}, errors.New("down")),
			want:   36 * minute,
		},
		"from a change of the key's material": {
			config: Wait{Subject: Subject{KeyID: "k"}},
			issuer: except(0, 10*minute, jwks.Reading{Keys: impostor}, nil),
			want:   35 * minute,
		},
		"a key file under another ID": {config: Wait{Subject: Subject{Keys: renamed}}, issuer: always(key), want: never},
		"a key file that the cluster names so too": {
			config:   Wait{Subject: Subject{Keys: renamed}},
			issuer:   always(key),
			replicas: always(key),
			want:     25 * minute,
		},
		"gone for max-age": {
			config: Wait{Subject: Subject{KeyID: "k"}, Gone: true},
			issuer: except(10*minute, never, jwks.Reading{}, nil),
			want:   15 * minute,
		},
		"not gone in an outage": {
			config: Wait{Subject: Subject{KeyID: "k"}, Gone: true},
			issuer: except(minute, 2*never, jwks.Reading{}, errors.New("down")),
			want:   never,
		},
		"not gone under another ID": {config: Wait{Subject: Subject{Keys: renamed}, Gone: true}, issuer: always(key), want: never},
		"not gone from the cluster": {
			config:   Wait{Subject: Subject{KeyID: "k"}, Gone: true},
			issuer:   always(jwks.Set{}),
			replicas: always(key),
			want:     never,
		},
		"a key file whose ID another key has": {config: Wait{Subject: Subject{Keys: impostor}}, issuer: always(key), want: never},
		"once replicas agree": {
			config:   Wait{Subject: Subject{KeyID: "k"}},
			issuer:   always(key),
			replicas: except(0, 5*minute, jwks.Reading{Keys: key, Disputed: []string{"k"}}, nil),
			want:     30 * minute,
		},
		"replicas that lack the key": {config: Wait{Subject: Subject{KeyID: "k"}}, issuer: always(key), replicas: always(impostor), want: never},
		"replicas that name it otherwise": {
			config:   Wait{Subject: Subject{Keys: key}},
			issuer:   always(key),
			replicas: always(renamed),
			want:     never,
		},
		"from the end of a long pause": {
			config: Wait{Subject: Subject{KeyID: "k"}},
			want:   40 * minute,
			issuer: func(now time.Duration) (jwks.Reading, error) {
				if now == 10*minute {
					time.Sleep(5 * minute)
				}
				return jwks.Reading{Keys: key}, nil
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				polls := 0
				config := test.config
				config.Report = func(Progress) { polls++ }
				config.Issuer = func(context.Context) (relyingparty.Published, error) {
					reading, err := test.issuer(time.Since(start))
					freshness := relyingparty.Freshness{Stated: true, MaxAge: 5 * minute}
					return relyingparty.Published{Reading: reading, JWKS: render.JWKS(reading.Keys), Freshness: freshness}, err
				}
				if test.replicas != nil {
					config.Replicas = func(context.Context) (jwks.Reading, error) { return test.replicas(time.Since(start)) }
				}
				ctx, cancel := context.WithTimeout(t.Context(), never)
				defer cancel()
				_, err := config.Run(ctx)
				if took := time.Since(start); took < test.want || took > test.want+longestPause || (err != nil) != (test.want == never) {
					t.Errorf("ended after %s with %v, want %s", took, err, test.want)
				}
				if test.want > 0 && polls < 5 {
					t.Errorf("polled %d times", polls)
				}
			})
		})
	}
}

func TestAKeyIsGoneOnlyOnceEveryCacheMayHaveDroppedIt(t *testing.T) {
	for freshness, want := range map[relyingparty.Freshness]time.Duration{
		{}:             5 * time.Minute,
		{Stated: true}: 5 * time.Second,
		// That is how an issuer that has ended answers.
		{Stated: true, MaxAge: render.ShortMaxAge}:                   5 * time.Minute,
		{Stated: true, MaxAge: time.Second, SharedMaxAge: time.Hour}: time.Hour,
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			polls := 0
			wait := Wait{Subject: Subject{KeyID: "k"}, Gone: true, Report: func(Progress) { polls++ }}
			wait.Issuer = func(context.Context) (relyingparty.Published, error) {
				return relyingparty.Published{JWKS: render.JWKS(jwks.Set{}), Freshness: freshness}, nil
			}
			_, err := wait.Run(t.Context())
			if took := time.Since(start); err != nil || took != want || polls <= fewestPolls {
				t.Errorf("%+v: gone after %s and %d polls with %v, want %s", freshness, took, polls, err, want)
			}
		})
	}
}

func TestProgressIsABarOnlyOnATerminal(t *testing.T) {
	steps := []Progress{
		{Gap: errors.New("no \x1b[2Jkey")},
		{Gap: errors.New("no \x1b[2Jkey")},
		{State: "k is up", Needed: time.Minute},
		{State: "k is up", Held: time.Second, Needed: time.Minute},
		{State: "k is up", Held: 30 * time.Second, Needed: time.Minute},
		{Gap: errors.New("down")},
	}
	const waiting = "waiting: no \\x1b[2Jkey\n"
	const gap = "gap after 30s, so the clock restarts: down\n"
	empty := strings.Repeat("-", 30)
	half := strings.Repeat("#", 15) + strings.Repeat("-", 15)
	for terminal, want := range map[bool]string{
		false: waiting + "k is up for 0s of 1m0s; 1m0s left\nk is up for 30s of 1m0s; 30s left\n" + gap,
		true: waiting + "waiting until k is up for 1m0s\n\r[" + empty + "] 1m0s left\x1b[K\r[" + empty + "] 59s left\x1b[K\r[" + half +
			"] 30s left\x1b[K\n" + gap,
	} {
		var out strings.Builder
		display := Display{Out: &out, Terminal: terminal}
		for _, step := range steps {
			display.Show(step)
		}
		if out.String() != want {
			t.Errorf("terminal=%t:\n got %q\nwant %q", terminal, out.String(), want)
		}
	}
}
