package rotation

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// scripted is a cluster whose new tokens depend on the time.
type scripted struct {
	keys   jwks.Set
	own    string
	tokens func() (string, error)
}

func (s scripted) Keys(context.Context) (jwks.Set, error)                 { return s.keys, nil }
func (s scripted) OwnToken() string                                       { return s.own }
func (scripted) LegacyTokens(context.Context, func(string, string)) error { return nil }
func (s scripted) NewTokens(context.Context) ([]string, error) {
	token, err := s.tokens()
	return []string{token}, err
}

func TestAKeyMayGoOnlyAfterItWasSeenUnusedForTheWholeTime(t *testing.T) {
	old := harness.ECKey(t)
	down := errors.New("down")
	// The IDs are swapped, so only the signatures tell them apart.
	byOld := fakeissuer.Token(t, fakeissuer.Renamed(old, "new"), "", nil)
	byNew := fakeissuer.Token(t, fakeissuer.Renamed(harness.ECKey(t), "old"), "", nil)
	for name, c := range map[string]struct {
		from, to time.Duration
		token    string
		err      error
		reason   string
		takes    time.Duration
	}{
		"unused":                   {takes: 24 * time.Hour},
		"a replica is rolled back": {20 * time.Hour, 21 * time.Hour, byOld, nil, "still signs", 20 * time.Hour},
		"a short outage":           {time.Hour, time.Hour + 6*time.Minute, "", down, "", 24 * time.Hour},
		"a long outage":            {time.Hour, 2 * time.Hour, "", down, "unwatched", time.Hour + 10*time.Minute},
		"down from the start":      {0, time.Minute, "", down, "down", 0},
		"a permission is lost":     {time.Hour, 2 * time.Hour, "", Refused{down}, "down", time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			tokens := func() (string, error) {
				if now := time.Since(start); now >= c.from && now < c.to {
					return c.token, c.err
				}
				return byNew, nil
			}
			removal := Removal{
				Subject: Subject{KeyID: "old"},
				Cluster: scripted{keys: named(t, "old", old), tokens: tokens},
				For:     24 * time.Hour,
				Report:  func(Progress) {},
			}
			_, reasons := removal.Run(t.Context())
			took := time.Since(start)
			rightReason := (reasons == nil) == (c.reason == "") && strings.Contains(fmt.Sprint(reasons), c.reason)
			if !rightReason || took < c.takes || took > c.takes+time.Minute {
				t.Errorf("%s: %v after %v", name, reasons, took)
			}
		})
	}
}

func TestOnlyALongLivedCredentialOfTheKeyKeepsIt(t *testing.T) {
	old := harness.ECKey(t)
	next := harness.ECKey(t)
	lasting := fakeissuer.Object{"exp": time.Now().AddDate(10, 0, 0).Unix()}
	newToken := func() (string, error) { return fakeissuer.Token(t, next, "", nil), nil }
	for own, keeps := range map[string]bool{
		fakeissuer.Token(t, old, "", lasting):  true,
		fakeissuer.Token(t, old, "", nil):      false,
		fakeissuer.Token(t, next, "", lasting): false,
		"opaque":                               false,
	} {
		cluster := scripted{keys: named(t, "old", old), own: own, tokens: newToken}
		_, reasons := Removal{Subject: Subject{KeyID: "old"}, Report: func(Progress) {}, Cluster: cluster}.Run(t.Context())
		if (len(reasons) > 0) != keeps {
			t.Errorf("got the reasons %v, want some: %t", reasons, keeps)
		}
	}
}
