package jwks_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// goldenRecord is what users have in their stores. Never rewrite it: add a file for a new version.
func goldenRecord(version int) []byte {
	var compact bytes.Buffer
	if err := json.Compact(&compact, testkeys.Must(os.ReadFile(fmt.Sprintf("testdata/record-v%d.json", version)))); err != nil {
		panic(err)
	}
	return compact.Bytes()
}

func TestRecordIsWrittenAsVersion2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("apiserver:https://cluster.example", keyA, keyB)
		source.reading.Issuer = "https://issuer.example"
		k := newKeyring(time.Hour, source)
		refresh(t, k)
		source.list(keyB, keyC)
		refresh(t, k)
		time.Sleep(time.Hour)
		source.list(keyC)
		refresh(t, k)
		if got := testkeys.Must(k.Sync(nil)); !bytes.Equal(got, goldenRecord(2)) {
			t.Errorf("the record is\n%s", got)
		}
	})
}

func TestVersion1RecordServesWhileTheSourceIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(90 * time.Minute)
		source := newStub("apiserver:https://cluster.example").fail()
		k := newKeyring(time.Hour, source)
		testkeys.Must(k.Sync(goldenRecord(1)))
		run(t, k)
		wantKeys(t, k, keyB, keyC)
		if got := k.Status().Sources[0]; !got.Known || got.Reading.Issuer != "https://issuer.example" {
			t.Errorf("the source's status is %+v", got)
		}
		pass(30*time.Minute + 3*time.Second - 1)
		wantKeys(t, k, keyB, keyC)
		pass(1)
		wantKeys(t, k, keyC)

		source.mu.Lock()
		source.reading.Issuer = "https://live.example"
		source.mu.Unlock()
		source.list(keyC)
		pass(10 * time.Second)
		if k.Status().Sources[0].Reading.Issuer != "https://live.example" {
			t.Error("the remembered issuer beat the live one")
		}
	})
}

func TestBadRecordIsRefusedAndChangesNothing(t *testing.T) {
	golden := string(goldenRecord(2))
	public := string(testkeys.Must(jose.JSONWebKey{Key: keyC.Public(), KeyID: "c", Algorithm: "ES256", Use: "sig"}.MarshalJSON()))
	private := string(testkeys.Must(jose.JSONWebKey{Key: testkeys.EC(3), KeyID: "c"}.MarshalJSON()))
	corrupt := []string{
		"null", "{}", "[]", `{"version":1}`, `{"version":0,"sources":[],"keys":[]}`, golden + "{}",
		strings.Replace(golden, `"droppedAt"`, `"dropped"`, 1),
		strings.ReplaceAll(golden, keyC.Fingerprint(), keyB.Fingerprint()),
		strings.Replace(golden, `"c":`, `"d":`, 1),
		strings.Replace(golden, public, private, 1),
		strings.Replace(golden, `"jwk":`+public+",", "", 1),
	}
	for cut := range golden {
		corrupt = append(corrupt, golden[:cut])
	}
	k := newKeyring(0, newStub("apiserver:https://cluster.example"))
	for _, record := range corrupt {
		if updated, err := k.Sync([]byte(record)); updated != nil || err == nil || !strings.Contains(err.Error(), "corrupt") {
			t.Fatalf("Sync(%s) returned %s, %v", record, updated, err)
		}
	}
	_, err := k.Sync([]byte(`{"version":3,"keys":"of another shape"}`))
	wantError(t, err, "version 3", "upgrade")
	wantNotReady(t, k)
}

func TestRecordIsWrittenOnlyOnChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("one", keyA)
		k := newKeyring(time.Hour, source)
		s := &store{}
		calls := 0
		k.Subscribe(func(jwks.Set) { calls++ })
		step := func(name string, want bool) {
			t.Helper()
			calls = 0
			refresh(t, k)
			if wrote := s.sync(k); wrote != want || (calls > 0) != want {
				t.Errorf("%s: wrote %t, and subscribers were called %d times", name, wrote, calls)
			}
		}
		step("the first read", true)
		outdated := s.record
		step("the same keys", false)
		source.fail()
		step("a failure", false)
		source.list(keyA, keyB)
		step("a new key", true)
		source.list(keyB)
		step("a drop", true)
		time.Sleep(time.Hour)
		step("an expiry", true)

		// A store that can't be written offers the same record again, and must not wake its writer.
		calls = 0
		if testkeys.Must(k.Sync(outdated)) == nil || calls > 0 {
			t.Errorf("an outdated record wasn't replaced, or subscribers were called %d times", calls)
		}
	})
}

func TestRecordsMergeInAnyOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var records [][]byte
		for _, source := range []*stub{newStub("one", keyA), newStub("one", keyB), newStub("two", keyC)} {
			k := newKeyring(time.Hour, source)
			refresh(t, k)
			records = append(records, testkeys.Must(k.Sync(nil)))
		}
		var want []byte
		for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0, 1, 2, 0}} {
			k := newKeyring(time.Hour, newStub("one"), newStub("two"))
			for _, i := range order {
				testkeys.Must(k.Sync(records[i]))
			}
			wantKeys(t, k, keyA, keyB, keyC)
			got := testkeys.Must(k.Sync(nil))
			if want == nil {
				want = got
			} else if !bytes.Equal(got, want) {
				t.Errorf("order %v gives\n%s\nwant\n%s", order, got, want)
			}
		}
	})
}

func TestNewReplicaLearnsRetainedKeysAndTheirTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("one", keyA)
		s := &store{}
		old := newKeyring(time.Hour, source)
		fresh := newKeyring(time.Hour, source)
		refresh(t, old)
		source.list(keyB)
		refresh(t, old, fresh)
		want := old.Status().Keys
		s.mustConverge(t, fresh, old)
		if got := fresh.Status().Keys; !reflect.DeepEqual(got, want) || !reflect.DeepEqual(old.Status().Keys, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestLaggingReplicaLeavesANewKeyAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("one", keyA)
		s := &store{}
		ahead := newKeyring(0, source)
		behind := newKeyring(0, source)
		refresh(t, ahead, behind)
		source.list(keyA, keyB)
		refresh(t, ahead)
		s.mustConverge(t, ahead, behind)

		source.fail()
		fresh := newKeyring(0, source)
		refresh(t, ahead, behind, fresh)
		s.mustConverge(t, ahead, behind, fresh)
		for _, k := range []*jwks.Keyring{ahead, behind, fresh} {
			wantKeys(t, k, keyA, keyB)
		}
	})
}

func TestReplicasThatDisagreeStopWritingAndKeepTheirOwnKeys(t *testing.T) {
	for name, other := range map[string]func() *jwks.Keyring{
		"another answer": func() *jwks.Keyring { return newKeyring(0, newStub("one", keyA)) },
		"another source": func() *jwks.Keyring { return newKeyring(0, newStub("two", keyA)) },
		"a revocation": func() *jwks.Keyring {
			k := newKeyring(0, newStub("one", keyA, keyB))
			k.SetRevoked([]string{"b"})
			return k
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				with := newKeyring(0, newStub("one", keyA, keyB))
				without := other()
				s := &store{}
				// At first both read in the same instant.
				_ = with.Refresh(t.Context())
				_ = without.Refresh(t.Context())
				for _, k := range []*jwks.Keyring{with, without, with, without} {
					s.mustConverge(t, with, without)
					wantKeys(t, with, keyA, keyB)
					wantKeys(t, without, keyA)
					if statusOf(t, with, keyB).PublishedSince.IsZero() {
						t.Error("an active key has no start")
					}
					refresh(t, k)
				}
			})
		})
	}
}

func TestReplicaWithOtherSourcesTakesNoLastGoodKeyAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("one", keyA, keyB)
		s := &store{}
		with := newKeyring(0, source)
		without := newKeyring(0, newStub("two", keyA))
		refresh(t, with, without)
		source.fail()
		for range 3 {
			refresh(t, with)
			s.mustConverge(t, with, without)
			wantKeys(t, with, keyA, keyB)
			wantKeys(t, without, keyA)
		}
	})
}

func TestRecordDoesNotBringBackARevokedKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("one", keyA, keyB)
		s := &store{}
		k := newKeyring(time.Hour, source)
		refresh(t, k)
		s.sync(k)
		before := s.record
		k.SetRevoked([]string{"a"})
		s.sync(k)

		// The list is gone, and a second store is from before it.
		for _, records := range [][][]byte{{s.record, before}, {before, s.record}} {
			k = newKeyring(time.Hour, source.fail())
			for _, record := range records {
				testkeys.Must(k.Sync(record))
			}
			refresh(t, k)
			wantKeys(t, k, keyB)
		}
	})
}

func TestOutdatedRecordDoesNotBringBackAnExpiredKey(t *testing.T) {
	for _, rotations := range []int{1, 63, 64, 65, 200} {
		synctest.Test(t, func(t *testing.T) {
			source := newStub("one", testkeys.Key(0))
			k := newKeyring(time.Hour, source)
			refresh(t, k)
			outdated := testkeys.Must(k.Sync(nil))
			for n := 1; n <= rotations; n++ {
				source.list(testkeys.Key(n))
				refresh(t, k)
				time.Sleep(time.Hour)
			}
			refresh(t, k)
			record := testkeys.Must(k.Sync(outdated))
			wantKeys(t, k, testkeys.Key(rotations))
			if got := bytes.Count(record, []byte("withdrawnAt")); got != min(rotations, 64) {
				t.Errorf("after %d rotations the record has %d withdrawn keys", rotations, got)
			}
		})
	}
}

func TestKeysOfARemovedSourceLastOneRetentionAcrossRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{}
		restart := func(source jwks.Source) *jwks.Keyring {
			k := newKeyring(time.Hour, source)
			s.sync(k)
			refresh(t, k)
			s.sync(k)
			return k
		}
		restart(newStub("old", keyA))
		for range 2 {
			wantKeys(t, restart(newStub("new", keyB)), keyA, keyB)
			time.Sleep(30 * time.Minute)
		}
		wantKeys(t, restart(newStub("new", keyB)), keyB)
		time.Sleep(31 * 24 * time.Hour)
		restart(newStub("new", keyC))
		if bytes.Contains(s.record, []byte(`"old"`)) {
			t.Error("the record still has the source after a month")
		}
	})
}

func TestAShorterRetentionEndsNoOtherKeyringsRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("one", keyA)
		s := &store{}
		long := newKeyring(24*time.Hour, source)
		short := newKeyring(0, source)
		refresh(t, long, short)
		s.mustConverge(t, long, short)

		source.list(keyB)
		refresh(t, short)
		s.sync(short)
		refresh(t, long)
		s.mustConverge(t, long, short)
		wantKeys(t, short, keyB)
		wantKeys(t, long, keyA, keyB)

		time.Sleep(24 * time.Hour)
		refresh(t, short)
		s.mustConverge(t, short, long)
		wantKeys(t, long, keyB)
		if !bytes.Contains(s.record, []byte("withdrawnAt")) {
			t.Errorf("the key outlasts the longest retention in %s", s.record)
		}
	})
}

func TestAKeyThatOnlyAnotherKeyringRetainedIsNewWhenItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("one", keyA)
		s := &store{}
		long := newKeyring(24*time.Hour, source)
		short := newKeyring(0, source)
		refresh(t, long, short)
		source.list(keyB)
		s.mustConverge(t, long, short)
		refresh(t, long, short)

		time.Sleep(time.Hour)
		returned := time.Now()
		source.list(keyA, keyB)
		refresh(t, long, short)
		s.mustConverge(t, long, short)
		if since := statusOf(t, short, keyA).PublishedSince; since.Before(returned) {
			t.Errorf("the key counts as published since %s, but was absent until %s", since, returned)
		}
	})
}

func TestOwnReadBeatsARecordFromAClockThatRunsAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("one", keyA)
		s := &store{}
		ahead := newKeyring(0, source)
		k := newKeyring(0, source)
		ahead.SetClock(func() time.Time { return time.Now().UTC().Add(time.Hour) })
		refresh(t, ahead)
		s.mustConverge(t, ahead, k)
		source.list(keyB)
		refresh(t, k)
		source.fail()
		refresh(t, k, ahead)
		s.mustConverge(t, ahead, k)
		wantKeys(t, k, keyB)
		wantKeys(t, ahead, keyB)
	})
}

func FuzzSync(f *testing.F) {
	f.Add(goldenRecord(1))
	f.Add(goldenRecord(2))
	f.Add([]byte(`{"version":1,"sources":[{"name":"one","keys":{}}],"keys":[{"kid":"a","withdrawnAt":"0000-01-01T00:00:00+23:00"}]}`))
	f.Fuzz(func(t *testing.T, record []byte) {
		source := newStub("one", keyA)
		k := newKeyring(time.Hour, source, newStub("apiserver:https://cluster.example").fail())
		k.SetRevoked([]string{"b"})
		_ = k.Refresh(t.Context())
		updated, err := k.Sync(record)
		_ = k.Refresh(t.Context())
		set, _ := k.Keys()
		if _, ok := set.Lookup("b"); ok {
			t.Error("the record brought a revoked key")
		}
		if _, err := jwks.NewSet(set.Keys()...); err != nil {
			t.Errorf("the published set is not valid: %v", err)
		}
		if err != nil {
			wantKeys(t, k, keyA)
		} else if _, err := newKeyring(0, source).Sync(updated); err != nil {
			t.Errorf("the updated record doesn't open: %v", err)
		}
	})
}
