package jwks_test

import (
	"bytes"
	"context"
	"log/slog"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

func TestRunReadsOnceAnInterval(t *testing.T) {
	for configured, interval := range map[time.Duration]time.Duration{0: 10 * time.Second, time.Minute: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			source := newStub("one", keyA)
			k := testkeys.Must(jwks.NewKeyring(jwks.KeyringConfig{Sources: []jwks.Source{source}, RefreshInterval: configured, Logger: discard}))
			run(t, k)
			wantKeys(t, k, keyA)
			source.list(keyB)
			pass(interval)
			wantKeys(t, k, keyB)
			pass(50 * interval)
			reads := source.takeReads()
			for i := range reads[1:] {
				if gap := reads[i+1].Sub(reads[i]); gap > interval || gap < interval*4/5 {
					t.Fatalf("%s between reads, at an interval of %s", gap, interval)
				}
			}
		})
	}
}

func TestRunBacksOffUpToTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("one").fail()
		k := newKeyring(0, source)
		run(t, k)
		for range 2 { // A success starts the backoff afresh.
			pass(2 * time.Minute)
			reads := source.takeReads()
			want := 250 * time.Millisecond
			if len(reads) < 12 {
				t.Fatalf("only %d reads in two minutes", len(reads))
			}
			for i := range reads[1:] {
				if gap := reads[i+1].Sub(reads[i]); gap > want || gap < want*4/5 {
					t.Fatalf("retry %d came after %s, want about %s", i+1, gap, want)
				}
				want = min(2*want, 10*time.Second)
			}
			source.list(keyA)
			pass(10 * time.Second)
			wantKeys(t, k, keyA)
			source.fail().takeReads()
		}
	})
}

func TestRunEndsEachRetentionOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := newStub("one", keyA, keyB, keyC)
		config := jwks.KeyringConfig{Sources: []jwks.Source{source}, RefreshInterval: 24 * time.Hour, Retention: time.Minute, Logger: discard}
		k := testkeys.Must(jwks.NewKeyring(config))
		refresh(t, k)
		source.list(keyB, keyC)
		refresh(t, k)
		source.list(keyC)
		refresh(t, k)
		run(t, k)
		pass(59*time.Second - 1)
		wantKeys(t, k, keyA, keyB, keyC)
		pass(1)
		wantKeys(t, k, keyB, keyC)
		pass(time.Second)
		wantKeys(t, k, keyC)
	})
}

func TestFirstKeysWaitTwoSecondsForASlowSource(t *testing.T) {
	for delay, want := range map[time.Duration][]jwks.Key{time.Second: {keyA, keyB}, time.Hour: {keyA}} {
		synctest.Test(t, func(t *testing.T) {
			quick := newStub("quick", keyA)
			slow := newStub("slow", keyB)
			slow.delay = delay
			k := newKeyring(0, quick, slow)
			run(t, k)
			pass(min(delay, 2*time.Second) - 1)
			wantNotReady(t, k)
			pass(1)
			wantKeys(t, k, want...)

			quick.list(keyC)
			pass(10 * time.Second)
			wantKeys(t, k, append(want[1:], keyC)...)
		})
	}
}

func TestFirstKeysDoNotWaitForAFailedSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKeyring(0, newStub("up", keyA), newStub("down").fail())
		run(t, k)
		wantKeys(t, k, keyA)
	})
}

type notifying struct {
	*stub
	changed func()
}

func (n *notifying) Notify(changed func()) (stop func()) {
	n.changed = changed
	return func() { n.changed = nil }
}

func TestChangeDuringAReadIsReadAtOnceAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &notifying{stub: newStub("one", keyA)}
		source.delay = time.Second
		k := newKeyring(0, source)
		run(t, k)
		pass(time.Second / 2)
		source.list(keyB)
		for range 100 {
			source.changed()
		}
		pass(3 * time.Second / 2)
		wantKeys(t, k, keyB)
		pass(5 * time.Second)
		if got := len(source.takeReads()); got != 2 {
			t.Errorf("%d reads, want 2", got)
		}
	})
}

func TestRunStopsEverythingAndCanRunAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &notifying{stub: newStub("one")}
		k := newKeyring(0, source)
		for _, key := range []jwks.Key{keyA, keyB} {
			source.list(key)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			k.Run(ctx)
			cancel()
			wantKeys(t, k, key)
			source.takeReads()
			pass(time.Hour)
			if len(source.takeReads()) > 0 || source.changed != nil {
				t.Fatal("the source is still read or watched")
			}
		}
	})
}

func TestRunLogsEachChangeOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		one := newStub("one", keyA)
		two := newStub("two")
		k := testkeys.Must(jwks.NewKeyring(jwks.KeyringConfig{
			Sources: []jwks.Source{one, two}, Retention: 90 * time.Second, Logger: slog.New(slog.NewTextHandler(&log, nil)),
		}))
		run(t, k)
		for _, change := range []func(){
			func() {},
			func() { one.fail() },
			func() { one.list(keyB) },
			func() {},
			func() { two.list(testkeys.Named("b", 9)) },
			func() { two.list() },
			func() { k.SetRevoked([]string{"b"}) },
			func() {
				one.mu.Lock()
				defer one.mu.Unlock()
				one.reading.Disputed = []string{"b"}
				one.reading.Warnings = []string{"two\nlines"}
			},
		} {
			change()
			pass(time.Minute)
		}
		want := `level=INFO msg="key is active" kid=a algorithm=ES256
level=ERROR msg="source failed; its last good keys stay published" source=one keys=1 err=down
level=INFO msg="source is healthy again" source=one
level=INFO msg="key is retained" kid=a algorithm=ES256
level=INFO msg="key is active" kid=b algorithm=ES256
level=INFO msg="key is gone" kid=a
level=ERROR msg="keys conflict" err="the key ID \"b\" names different keys in one and two; give each key its own ID"
level=INFO msg="key is revoked" kid=b algorithm=ES256
level=WARN msg="the source's replicas disagree; publishing the union" source=one kids=[b]
level=WARN msg="source needs attention" source=one warning="two\nlines"
`
		if got := regexp.MustCompile(`time=\S+ `).ReplaceAllString(log.String(), ""); got != want {
			t.Errorf("the log is\n%s\nwant\n%s", got, want)
		}
	})
}
