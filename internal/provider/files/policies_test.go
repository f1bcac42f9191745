package files

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func policiesFor(accounts ...string) string {
	content := "apiVersion: issuer-discovery/v1\nkind: ReviewPolicies\npolicies:\n"
	for n, account := range accounts {
		content += fmt.Sprintf("- name: p%d\n  audiences: [x]\n  allow:\n", n)
		content += "  - namespace: n\n    usernamePrefix: ''\n    serviceAccount: " + account + "\n"
	}
	return content
}

// followedPolicies is a running Policies that starts with the accounts a and b.
type followedPolicies struct {
	t    *testing.T
	path string

	mu sync.Mutex
	// applied has the accounts of each call of apply, and "!" after those that came with a fault.
	applied []string
}

func followPolicies(t *testing.T) *followedPolicies {
	f := &followedPolicies{t: t, path: harness.TempFile(t, "policies.yaml", []byte(policiesFor("a", "b")))}
	file := &Policies{Path: f.path, Interval: time.Hour, Logger: slog.New(slog.DiscardHandler)}
	if _, err := file.Load(); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	go file.Run(ctx, func(policies []config.Policy, err error) {
		var words []string
		for _, policy := range policies {
			words = append(words, policy.Allow[0].ServiceAccount)
		}
		slices.Sort(words)
		if err != nil {
			words = append(words, "!")
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.applied = append(f.applied, strings.Join(words, " "))
	})
	time.Sleep(time.Second)
	return f
}

func (f *followedPolicies) writeInPlace(content string, pause time.Duration) {
	writeInPlace(f.t, f.path, content)
	time.Sleep(pause)
}

func (f *followedPolicies) expect(want ...string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.applied, want) {
		f.t.Errorf("applied %q, want %q", f.applied, want)
	}
	f.applied = nil
}

func TestARenamedPolicyFileAppliesAsFarAsItIsValid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := followPolicies(t)
		for _, step := range []struct{ content, want string }{
			{policiesFor("Bad", "c"), "a c !"},
			{policiesFor("Bad", "Worse"), "a c !"},
			{"{", "a c !"},
			{"", "a c !"},
			{policiesFor("Bad"), "a !"},
			{policiesFor("d", "Bad"), "d !"},
			{policiesFor("d", "e"), "d e"},
		} {
			harness.ReplaceFile(t, f.path, []byte(step.content))
			time.Sleep(time.Second)
			f.expect(step.want)
		}
		if err := os.Remove(f.path); err != nil {
			t.Fatal(err)
		}
		time.Sleep(holdTime + time.Second)
		f.expect("d e !")
	})
}

func TestAnEditInPlaceWaitsOnlyIfItEndsInTheMiddleOfALine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := followPolicies(t)
		whole := policiesFor("admin-ui", "Bad")
		cut, _, _ := strings.Cut(whole, "-ui")
		f.writeInPlace(cut, holdTime-time.Second)
		f.writeInPlace(whole, time.Second)
		f.expect("admin-ui b !")

		f.writeInPlace(strings.TrimSpace(policiesFor("c")), holdTime-time.Second)
		f.expect()
		time.Sleep(2 * time.Second)
		f.expect("c")
	})
}

func TestAnEditThatIsUndoneWhileItWaitsAppliesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := followPolicies(t)
		f.writeInPlace(strings.TrimSpace(policiesFor("c")), time.Second)
		f.writeInPlace(policiesFor("a", "b"), 2*holdTime)
		f.expect()
	})
}
