package jwks_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

func TestNewKeyringRefusesBadConfiguration(t *testing.T) {
	one := []jwks.Source{newStub("one")}
	for want, config := range map[string]jwks.KeyringConfig{
		"at least one source":    {},
		"none may be nil":        {Sources: []jwks.Source{one[0], nil}},
		"refresh interval (-1s)": {Sources: one, RefreshInterval: -time.Second},
		"retention (-1s)":        {Sources: one, Retention: -time.Second},
	} {
		_, err := jwks.NewKeyring(config)
		wantError(t, err, want)
	}
}

func TestKeyringPublishesTheUnionInOneStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one := newStub("one", keyA, keyB)
		two := newStub("two", keyB, keyC)
		k := newKeyring(0, one, two, newStub("one", testkeys.Key(9)))
		var seen [][]string
		k.Subscribe(func(set jwks.Set) { seen = append(seen, testkeys.IDs(set)) })
		wantNotReady(t, k)
		refresh(t, k, k)
		if got := statusOf(t, k, keyB).Sources; !slices.Equal(got, []string{"one", "two"}) {
			t.Errorf("b is listed by %v", got)
		}
		// A key that moves between sources is never missing.
		one.list(keyC)
		two.list(keyA)
		refresh(t, k)
		k.Subscribe(func(set jwks.Set) { seen = append(seen, testkeys.IDs(set)) })
		if want := [][]string{{"a", "b", "c"}, {"a", "c"}, {"a", "c"}}; !reflect.DeepEqual(seen, want) {
			t.Errorf("subscribers saw %v, want %v", seen, want)
		}
	})
}

func TestFailedSourceKeepsItsLastGoodKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("one", keyA)
		source.reading.Issuer = "https://issuer.example"
		source.reading.Disputed = []string{"a"}
		source.reading.Warnings = []string{"odd"}
		k := newKeyring(0, source)
		refresh(t, k)
		read := time.Now().UTC()
		source.fail()
		refresh(t, k)
		if err := k.Refresh(t.Context()); !errors.Is(err, errDown) {
			t.Errorf("Refresh returned %v", err)
		}
		wantKeys(t, k, keyA)
		want := jwks.Status{
			Ready:   true,
			Keys:    []jwks.KeyStatus{{Key: keyA, State: jwks.Active, Sources: []string{"one"}, PublishedSince: read}},
			Sources: []jwks.SourceStatus{{Name: "one", Reading: source.reading, Known: true, LastSuccess: read, Err: errDown, Failures: 2}},
		}
		scribbled := k.Status()
		scribbled.Keys[0].Sources[0] = ""
		scribbled.Sources[0].Reading.Warnings[0] = ""
		if got := k.Status(); !reflect.DeepEqual(got, want) || got.Sources[0].Reading.Warnings[0] != "odd" {
			t.Errorf("status:\n got %+v\nwant %+v", got, want)
		}
		source.list()
		refresh(t, k)
		wantKeys(t, k)
	})
}

func TestASetIsEmptyOnlyOnceItHasHadAKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := newStub("down").fail()
		k := newKeyring(0, newStub("empty"), down)
		refresh(t, k)
		wantNotReady(t, k)
		down.list()
		refresh(t, k)
		wantNotReady(t, k)
		down.list(keyA)
		refresh(t, k)
		down.list()
		refresh(t, k)
		wantKeys(t, k)
	})
}

func TestRefreshReadsOnlyTheNamedSources(t *testing.T) {
	one := newStub("one", keyA)
	two := newStub("two", keyB)
	k := newKeyring(0, one, two)
	if err := k.Refresh(t.Context(), "two"); err != nil || len(one.takeReads()) != 0 || len(two.takeReads()) != 1 {
		t.Errorf("Refresh returned %v, or read the wrong source", err)
	}
	wantNotReady(t, k)
	wantError(t, k.Refresh(t.Context(), "three"), `no source named "three"`)
}

func TestCanceledReadIsNoFailureOfTheSource(t *testing.T) {
	source := newStub("one", keyA)
	source.delay = time.Hour
	k := newKeyring(0, source)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := k.Refresh(ctx); !errors.Is(err, context.Canceled) || k.Status().Sources[0].Failures != 0 {
		t.Errorf("Refresh returned %v, with status %+v", err, k.Status())
	}
}

func TestOneIDForTwoKeys(t *testing.T) {
	rival := testkeys.Named("a", 9)
	t.Run("at start neither is published", func(t *testing.T) {
		k := newKeyring(0, newStub("one", keyA), newStub("two", rival))
		wantError(t, k.Refresh(t.Context()), `"a" names different keys`, "one", "two")
		wantNotReady(t, k)
	})
	t.Run("later the published one stays", func(t *testing.T) {
		for _, pair := range rivalPairs() {
			one := newStub("one", pair[0])
			two := newStub("two")
			k := newKeyring(time.Hour, one, two)
			_ = k.Refresh(t.Context())
			two.list(pair[1], keyB)
			wantError(t, k.Refresh(t.Context()), `"a" names different keys`)
			wantKeys(t, k, pair[0], keyB)

			one.list()
			if err := k.Refresh(t.Context()); err != nil {
				t.Fatal(err)
			}
			wantKeys(t, k, pair[1], keyB)
		}
	})
}

// rivalPairs has two keys with one ID in both orders, since the order of their fingerprints must decide nothing.
func rivalPairs() [][2]jwks.Key {
	rival := testkeys.Named("a", 9)
	return [][2]jwks.Key{{keyA, rival}, {rival, keyA}}
}

func TestOfTwoKeysThatReplicasPublishedUnderOneIDTheEarlierStays(t *testing.T) {
	for _, pair := range rivalPairs() {
		synctest.Test(t, func(t *testing.T) {
			earlier := newKeyring(0, newStub("one", pair[0]))
			later := newKeyring(0, newStub("two", pair[1]))
			refresh(t, earlier, later)
			both := newKeyring(0, newStub("one"), newStub("two"))
			testkeys.Must(both.Sync(testkeys.Must(later.Sync(nil))))
			testkeys.Must(both.Sync(testkeys.Must(earlier.Sync(nil))))
			wantKeys(t, both, pair[0])
		})
	}
}

func TestAKeyThatAnotherReplicaWithdrewIsNotReplacedByItsRival(t *testing.T) {
	for _, pair := range rivalPairs() {
		synctest.Test(t, func(t *testing.T) {
			two := newStub("two")
			k := newKeyring(0, newStub("one", pair[0]), two)
			other := newKeyring(0, newStub("one", pair[0]), newStub("two"))
			refresh(t, k, other)
			two.list(pair[1])
			wantError(t, k.Refresh(t.Context()), `"a" names different keys`)

			other.SetRevoked([]string{pair[0].Fingerprint()})
			testkeys.Must(k.Sync(testkeys.Must(other.Sync(nil))))
			wantKeys(t, k, pair[0])
		})
	}
}

func TestRetentionRunsFromTheLastSourcesDrop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one := newStub("one", keyA)
		two := newStub("two", keyA)
		k := newKeyring(time.Hour, one, two)
		refresh(t, k)
		since := time.Now().UTC()
		one.list(keyB)
		two.fail()
		refresh(t, k)
		time.Sleep(2 * time.Hour)
		two.list()
		refresh(t, k)
		dropped := time.Now().UTC()
		want := jwks.KeyStatus{Key: keyA, State: jwks.Retained, PublishedSince: since, DroppedAt: dropped, RetainedUntil: dropped.Add(time.Hour)}
		if got := statusOf(t, k, keyA); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}

		one.list(keyA)
		refresh(t, k)
		want = jwks.KeyStatus{Key: keyA, State: jwks.Active, Sources: []string{"one"}, PublishedSince: since}
		if got := statusOf(t, k, keyA); !reflect.DeepEqual(got, want) {
			t.Errorf("after its return: got %+v, want %+v", got, want)
		}
	})
}

func TestRevocationWithdrawsAKeyUnderEveryID(t *testing.T) {
	alias := testkeys.Named("alias", 1)
	derived := testkeys.Key(1)
	for _, id := range []string{"a", "alias", keyA.Fingerprint()} {
		synctest.Test(t, func(t *testing.T) {
			one := newStub("one", keyA, keyB)
			k := newKeyring(time.Hour, one, newStub("two", alias, derived))
			refresh(t, k)
			one.list(keyB)
			refresh(t, k)
			k.SetRevoked([]string{"unknown", id})
			wantKeys(t, k, keyB)
			for _, key := range []jwks.Key{keyA, alias, derived} {
				if got := statusOf(t, k, key).State; got != jwks.Revoked {
					t.Errorf("%s is %s", key.ID(), got)
				}
			}
			one.list(testkeys.Named("renamed", 1))
			refresh(t, k)
			k.SetRevoked([]string{id, "b"})
			wantKeys(t, k)
		})
	}
}

func TestUnrevokedKeyReturnsOnlyFromASourceThatAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("one", keyA, keyB)
		k := newKeyring(time.Hour, source)
		refresh(t, k)
		k.SetRevoked([]string{"a"})
		refresh(t, k)
		source.fail()
		refresh(t, k)
		k.SetRevoked(nil)
		wantKeys(t, k, keyB)
		source.list(keyA, keyB)
		refresh(t, k)
		if got := statusOf(t, k, keyA).PublishedSince; !got.Equal(time.Now()) {
			t.Errorf("published since %s, want now", got)
		}
	})
}

func TestKeyLimits(t *testing.T) {
	keys := testkeys.Range(0, 1001)
	synctest.Test(t, func(t *testing.T) {
		one := newStub("one", keys[:100]...)
		two := newStub("two")
		k := newKeyring(time.Hour, one, two)
		refresh(t, k)
		if got := k.Status().Warnings; got != nil {
			t.Errorf("100 keys gave %q", got)
		}
		two.list(keys[100])
		refresh(t, k)
		if got := k.Status().Warnings; len(got) != 1 || !strings.Contains(got[0], "101 keys") {
			t.Errorf("101 keys gave %q", got)
		}
		two.list(keys[100:1000]...)
		refresh(t, k)
		two.list(keys[100:]...)
		wantError(t, k.Refresh(t.Context()), "with two", "limit of 1000")
		wantKeys(t, k, keys[:1000]...)

		// The key retained for longest makes room for a listed one.
		two.list(keys[101:1000]...)
		refresh(t, k)
		two.list(keys[102:]...)
		refresh(t, k)
		wantKeys(t, k, slices.Concat(keys[:100], keys[101:])...)
	})
}
