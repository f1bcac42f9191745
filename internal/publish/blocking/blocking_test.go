package blocking

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

// stuckCall ignores its context, and returns once it is released or the test has ended.
type stuckCall struct {
	started  atomic.Int32
	released context.Context
	release  context.CancelFunc
}

func newStuckCall(t *testing.T) *stuckCall {
	s := &stuckCall{}
	s.released, s.release = context.WithCancel(t.Context())
	return s
}

func (s *stuckCall) call(context.Context) (bool, error) {
	s.started.Add(1)
	<-s.released.Done()
	return true, nil
}

func TestACallThatHangsFailsInTimeAndItsRetriesStartNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := NewCalls(fetch.Timeout, 10)
		stuck := newStuckCall(t)
		start := time.Now()
		for range 100 {
			_, err := CallInOrder(t.Context(), calls, "a", stuck.call)
			if fmt.Sprint(err) != "no answer within the limit of 10s" || time.Since(start) != fetch.Timeout {
				t.Fatalf("got %v after %s", err, time.Since(start))
			}
		}
		if stuck.started.Load() != 1 {
			t.Errorf("%d calls were started", stuck.started.Load())
		}

		stuck.release()
		synctest.Wait()
		_, err := CallInOrder(t.Context(), calls, "a", stuck.call)
		if err != nil {
			t.Errorf("after the first call has returned: %v", err)
		}
	})
}

func TestACancelledCallReturnsAtOnceAndTheNextOneWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := NewCalls(fetch.Timeout, 10)
		stuck := newStuckCall(t)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		time.AfterFunc(3*time.Second, stuck.release)
		start := time.Now()
		_, err := CallInOrder(ctx, calls, "a", stuck.call)
		if !errors.Is(err, context.Canceled) || time.Since(start) != time.Second {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
		began, err := CallInOrder(t.Context(), calls, "a", func(context.Context) (time.Duration, error) { return time.Since(start), nil })
		if err != nil || began != 3*time.Second {
			t.Errorf("the next call began after %s, with %v", began, err)
		}
	})
}

func TestAbandonedCallsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := NewCalls(fetch.Timeout, 3)
		stuck := newStuckCall(t)
		for i := range 20 {
			_, _ = CallInOrder(t.Context(), calls, fmt.Sprint(i), stuck.call)
		}
		if stuck.started.Load() != 3 {
			t.Errorf("%d calls were started, want 3", stuck.started.Load())
		}
		stuck.release()
		synctest.Wait()
		if len(calls.running) != 0 || calls.abandoned != 0 {
			t.Errorf("%d calls are remembered, and %d count as abandoned", len(calls.running), calls.abandoned)
		}
	})
}
