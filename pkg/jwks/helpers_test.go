package jwks_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	keyA, keyB, keyC = testkeys.Named("a", 1), testkeys.Named("b", 2), testkeys.Named("c", 3)
	errDown          = errors.New("down")
	discard          = slog.New(slog.DiscardHandler)
)

// stub is a source that a test controls.
type stub struct {
	name string

	mu      sync.Mutex
	reading jwks.Reading
	err     error
	delay   time.Duration
	reads   []time.Time
}

func newStub(name string, keys ...jwks.Key) *stub { return (&stub{name: name}).list(keys...) }

func (s *stub) Name() string { return s.name }

func (s *stub) Read(ctx context.Context, _ jwks.Set) (jwks.Reading, error) {
	s.mu.Lock()
	reading := s.reading
	delay := s.delay
	err := s.err
	s.reads = append(s.reads, time.Now())
	s.mu.Unlock()
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return jwks.Reading{}, ctx.Err()
		}
	}
	return reading, err
}

func (s *stub) list(keys ...jwks.Key) *stub {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reading.Keys = testkeys.Set(keys...)
	s.err = nil
	return s
}

func (s *stub) fail() *stub {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = errDown
	return s
}

// takeReads returns the times of the reads since the last call.
func (s *stub) takeReads() (reads []time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reads = s.reads
	s.reads = nil
	return reads
}

func newKeyring(retention time.Duration, sources ...jwks.Source) *jwks.Keyring {
	return testkeys.Must(jwks.NewKeyring(jwks.KeyringConfig{Sources: sources, Retention: retention, Logger: discard}))
}

// refresh reads every source a second later. It is for a synctest bubble, and for sources that may fail.
func refresh(t *testing.T, keyrings ...*jwks.Keyring) {
	t.Helper()
	for _, k := range keyrings {
		time.Sleep(time.Second)
		if err := k.Refresh(t.Context()); err != nil && !errors.Is(err, errDown) {
			t.Fatal(err)
		}
	}
}

// run runs k in a bubble until the test ends. It lets the first reads start, so that the test's next step
// doesn't race with them.
func run(t *testing.T, k *jwks.Keyring) {
	var running sync.WaitGroup
	running.Go(func() { k.Run(t.Context()) })
	t.Cleanup(running.Wait)
	synctest.Wait()
}

// pass moves a bubble's clock on, and lets what is due finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func wantKeys(t *testing.T, k *jwks.Keyring, want ...jwks.Key) {
	t.Helper()
	if got, ok := k.Keys(); !ok || !got.Equal(testkeys.Set(want...)) {
		t.Fatalf("published %v (ready: %t), want %v", testkeys.IDs(got), ok, testkeys.IDs(testkeys.Set(want...)))
	}
}

func wantNotReady(t *testing.T, k *jwks.Keyring) {
	t.Helper()
	if got, ok := k.Keys(); ok {
		t.Fatalf("ready too early, with %v", testkeys.IDs(got))
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("the error is %v, want one with %q", err, part)
		}
	}
}

func statusOf(t *testing.T, k *jwks.Keyring, key jwks.Key) jwks.KeyStatus {
	t.Helper()
	statuses := k.Status().Keys
	i := slices.IndexFunc(statuses, func(s jwks.KeyStatus) bool { return s.Key == key })
	if i < 0 {
		t.Fatalf("the status has no key %s", key.ID())
	}
	return statuses[i]
}

// store holds one record, as a file or a ConfigMap does.
type store struct{ record []byte }

func (s *store) sync(k *jwks.Keyring) (wrote bool) {
	updated := testkeys.Must(k.Sync(s.record))
	if updated != nil {
		s.record = updated
	}
	return updated != nil
}

// converge syncs the replicas in turn until none has anything to write.
func (s *store) converge(replicas ...*jwks.Keyring) error {
	const rounds = 5
	for range rounds {
		wrote := false
		for _, k := range replicas {
			wrote = s.sync(k) || wrote
		}
		if !wrote {
			return nil
		}
	}
	return fmt.Errorf("the replicas are still writing after %d rounds", rounds)
}

func (s *store) mustConverge(t *testing.T, replicas ...*jwks.Keyring) {
	t.Helper()
	if err := s.converge(replicas...); err != nil {
		t.Fatal(err)
	}
}
