package rbac

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

func guardWithKey(t *testing.T, review reviewFunc) (*Guard, *harness.Key) {
	guard := newGuard(review, slog.New(slog.DiscardHandler))
	key := harness.ECKey(t)
	guard.Update(testkeys.Must(jwks.Parse(key.PublicPEM)).Keys)
	return guard, key
}

func tokenOf(t *testing.T, key *harness.Key, account string, n int) string {
	return fakeissuer.Token(t, key, harness.Issuer, fakeissuer.Object{"sub": account, "jti": fmt.Sprint(n)})
}

func TestOnlyATokenThatLooksValidIsQueuedAndTheClusterStillJudgesIt(t *testing.T) {
	guard, key := guardWithKey(t, func(_ context.Context, token string) (verdict, error) { return verdict{rejected: token != ""}, nil })
	forVault := fakeissuer.Token(t, key, harness.Issuer, fakeissuer.Object{"aud": []string{"vault"}})
	if guard.triage.account(forVault) == "" {
		t.Error("before any audience is known, one is refused")
	}
	guard.triage.learn([]string{fakeissuer.Audience})
	for name, token := range map[string]string{
		"another audience": forVault, "text": "text", "another key": tokenOf(t, harness.ECKey(t), "a", 0),
		"forged":  tokenOf(t, fakeissuer.Renamed(harness.ECKey(t), key.ID), "a", 0),
		"expired": fakeissuer.Token(t, key, harness.Issuer, fakeissuer.Object{"exp": time.Now().Add(-time.Hour).Unix()}),
	} {
		if guard.triage.account(token) != "" {
			t.Errorf("%s is queued", name)
		}
	}
	signed := tokenOf(t, key, "a", 0)
	if got := guard.triage.account(signed); got != "a" {
		t.Errorf("a valid token has the account %q", got)
	}
	expect(t, guard, nearby, signed, discovery.ErrUnauthenticated)
}

func TestQueuedTokensKeepToTheRateAndNoAccountHoldsUpAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running, served atomic.Int64
		guard, key := guardWithKey(t, func(context.Context, string) (verdict, error) {
			defer running.Add(-1)
			if running.Add(1) > queueRunning {
				t.Error("too many reviews are running")
			}
			time.Sleep(10 * time.Millisecond)
			return yes, nil
		})
		var callers sync.WaitGroup
		start := time.Now()
		for n := range maxQueued + 500 {
			token := tokenOf(t, key, "greedy", n)
			callers.Go(func() {
				if guard.Authorize(request(nearby, "Bearer "+token), discovery.JWKSPath) == nil {
					served.Add(1)
				}
			})
		}
		synctest.Wait()
		expect(t, guard, nearby, tokenOf(t, key, "modest", 0), nil)
		if time.Since(start) > 50*time.Millisecond {
			t.Errorf("another account waited %s", time.Since(start))
		}
		callers.Wait()
		const want = queueBurst + queueRate*10
		if got := served.Load(); got < want-10 || got > want || time.Since(start) > queuePatience+time.Second {
			t.Errorf("%d were served in %s, want about %d", got, time.Since(start), want)
		}
		if q := guard.queue; q.queued+q.running+len(q.waiting)+len(q.accounts) > 0 {
			t.Errorf("the queue is left with %+v", q.accounts)
		}
	})
}

func TestABusyClusterIsLeftAloneForItsRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reviews atomic.Int64
		start := time.Now()
		guard, key := guardWithKey(t, func(context.Context, string) (verdict, error) {
			reviews.Add(1)
			if time.Since(start) < 3*time.Second {
				return verdict{}, fmt.Errorf("creating tokenreviews: %w", apierrors.NewTooManyRequests("busy", 3))
			}
			return yes, nil
		})
		var callers sync.WaitGroup
		for n := range 10 {
			token := tokenOf(t, key, "a", n)
			callers.Go(func() { expect(t, guard, nearby, token, nil) })
			synctest.Wait()
		}
		expect(t, guard, nearby, "an OIDC user's", errPaused)
		callers.Wait()
		if reviews.Load() != 11 || time.Since(start) != 3*time.Second {
			t.Errorf("%d reviews in %s", reviews.Load(), time.Since(start))
		}
	})
}
