// Package blocking stops waiting for calls that nothing can interrupt, such as those to a dead NFS mount.
//
// [Call] waits for one until a context is done. [CallInOrder] adds a time limit, and keeps retries from piling up behind a call that hangs.
package blocking

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Calls has the calls that [CallInOrder] has under way.
//
// A call that is abandoned goes on in the background, and holds a thread. Until it returns, no other call with its key
// starts. So retries take no more threads, and calls with one key take effect in the order in which they were made.
type Calls struct {
	limit time.Duration
	// maxAbandoned is the number of abandoned calls at which no new call starts, whatever its key.
	maxAbandoned int

	mu        sync.Mutex
	running   map[string]*blockingCall
	abandoned int
}

type blockingCall struct {
	deadline time.Time
	returned chan struct{}
	// Calls.mu guards abandoned.
	abandoned bool
}

// NewCalls returns Calls that each wait for at most limit.
func NewCalls(limit time.Duration, maxAbandoned int) *Calls {
	return &Calls{limit: limit, maxAbandoned: maxAbandoned, running: map[string]*blockingCall{}}
}

// NotAnswered is the error of a call that was abandoned or never started, as opposed to one that the call returned.
type NotAnswered struct{ Err error }

func (e NotAnswered) Error() string { return e.Err.Error() }
func (e NotAnswered) Unwrap() error { return e.Err }

// Call returns what call does, or else a [NotAnswered] once ctx is done. The call then goes on in the background.
func Call[T any](ctx context.Context, call func(context.Context) (T, error)) (none T, _ error) {
	var answer T
	var err error
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		answer, err = call(ctx)
	}()
	select {
	case <-returned:
		return answer, err
	case <-ctx.Done():
		return none, NotAnswered{context.Cause(ctx)}
	}
}

// CallInOrder is Call with b's time limit, after any earlier call with the key has returned. The context that call gets is done once
// it has been abandoned.
func CallInOrder[T any](ctx context.Context, b *Calls, key string, call func(context.Context) (T, error)) (none T, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, b.limit, overdue(b.limit))
	defer cancel()
	running, err := b.begin(ctx, key)
	if err != nil {
		return none, NotAnswered{err}
	}
	defer b.abandon(key, running)
	return Call(ctx, func(ctx context.Context) (T, error) {
		defer b.end(key, running)
		return call(ctx)
	})
}

// overdue is also the error of the calls that follow one which hangs, so that a lasting fault stays one message.
type overdue time.Duration

func (o overdue) Error() string { return "no answer within the limit of " + time.Duration(o).String() }

// begin waits for an earlier call with the same key, unless that is past its time limit.
func (b *Calls) begin(ctx context.Context, key string) (*blockingCall, error) {
	for ctx.Err() == nil {
		call, isNew, err := b.register(key)
		if isNew || err != nil {
			return call, err
		}
		select {
		case <-call.returned:
		case <-ctx.Done():
		case <-time.After(time.Until(call.deadline)):
			return nil, overdue(b.limit)
		}
	}
	return nil, context.Cause(ctx)
}

// register returns the call that is running for a key, or else a new one.
func (b *Calls) register(key string) (call *blockingCall, isNew bool, _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if earlier := b.running[key]; earlier != nil {
		return earlier, false, nil
	}
	if b.abandoned >= b.maxAbandoned {
		return nil, false, fmt.Errorf("not tried, because at least %d others hang", b.maxAbandoned)
	}
	call = &blockingCall{deadline: time.Now().Add(b.limit), returned: make(chan struct{})}
	b.running[key] = call
	return call, true, nil
}

// abandon does nothing to a call that has returned.
func (b *Calls) abandon(key string, call *blockingCall) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running[key] == call {
		call.abandoned = true
		b.abandoned++
	}
}

func (b *Calls) end(key string, call *blockingCall) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.running, key)
	if call.abandoned {
		b.abandoned--
	}
	close(call.returned)
}
