package files

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestAnEntryThatIsHeldBackRevokesThroughoutTheWait(t *testing.T) {
	const start = "apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers:\n- url: https://a.example\n"
	synctest.Test(t, func(t *testing.T) {
		path := harness.TempFile(t, "fleet.yaml", []byte(start+"  sources: [{file: {path: a}}, {file: {path: b}}]\n"))
		file := &Configuration{Path: path, Interval: time.Hour, Logger: slog.New(slog.DiscardHandler)}
		file.Load()
		var mu sync.Mutex
		var applied []string
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go file.Run(ctx, func(list config.List) {
			mu.Lock()
			defer mu.Unlock()
			issuer := list.Issuers[0]
			applied = append(applied, fmt.Sprintf("sources: %d, revoked: %d", len(issuer.Sources), len(issuer.RevokedKeyIDs)))
		})
		expectAfter := func(wait time.Duration, want ...string) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			if got := slices.Compact(applied); !slices.Equal(got, want) {
				t.Errorf("applied %q, want %q", got, want)
			}
			applied = nil
		}
		expectAfter(time.Second)
		writeInPlace(t, path, start+"  sources: [{file: {path: a}}]\n  revokedKeyIDs: [leaked]\n")
		expectAfter(holdTime-time.Second, "sources: 2, revoked: 1")
		expectAfter(2*time.Second, "sources: 1, revoked: 1")
	})
}
