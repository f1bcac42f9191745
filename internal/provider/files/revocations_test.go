package files

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// describeRevocations returns the sorted IDs, and "!" after them if there is an error.
func describeRevocations(entries []revocation.Entry, err error) string {
	var words []string
	for _, entry := range entries {
		words = append(words, entry.Text)
	}
	slices.Sort(words)
	if err != nil {
		words = append(words, "!")
	}
	return strings.Join(words, " ")
}

func TestAListRevokesAtOnceAndLosesAnEntryOnlyWhenItIsStableAndGood(t *testing.T) {
	for name, c := range map[string]struct{ content, atOnce, whenStable string }{
		"an addition":           {"old\nnew\n", "new old other", "new old other"},
		"a replacement":         {"new\n", "new old other", "new other"},
		"an unfinished line":    {"old\nnew", "old other", "new old other"},
		"a line that is no key": {"new\n-----BEGIN PUBLIC KEY-----\n", "new old other", "new old other !"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				edited := harness.TempFile(t, "edited", []byte("old\n"))
				other := harness.TempFile(t, "other", []byte("other\n"))
				lists := &Revocations{Paths: []string{edited, other}, Interval: time.Hour, Logger: slog.New(slog.DiscardHandler)}
				var mu sync.Mutex
				applied := describeRevocations(lists.Load())
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				go lists.Run(ctx, func(entries []revocation.Entry, err error) {
					mu.Lock()
					defer mu.Unlock()
					applied = describeRevocations(entries, err)
				})
				expectAfter := func(wait time.Duration, want string) {
					t.Helper()
					time.Sleep(wait)
					synctest.Wait()
					mu.Lock()
					defer mu.Unlock()
					if applied != want {
						t.Errorf("applied %q, want %q", applied, want)
					}
				}
				expectAfter(time.Second, "old other")
				writeInPlace(t, edited, c.content)
				expectAfter(filewatch.DebounceTime/2, c.atOnce)
				expectAfter(filewatch.DebounceTime, c.whenStable)
			})
		})
	}
}
