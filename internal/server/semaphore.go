package server

import (
	"sync/atomic"
	"time"
)

// standstillTime is how long a queue may fail to move before connections are closed for its sake.
const standstillTime = 500 * time.Millisecond

// semaphore serves waiters in the order that they came, and knows whether their queue is moving.
type semaphore struct {
	held    chan struct{}
	waiting atomic.Int32
	// sinceMoved is the time.Duration since the queue began, or since a waiter was served.
	sinceMoved atomic.Int64
}

func newSemaphore(size int) *semaphore {
	s := &semaphore{held: make(chan struct{}, size)}
	s.sinceMoved.Store(int64(standstillTime))
	return s
}

func (s *semaphore) tryAcquire() bool {
	select {
	case s.held <- struct{}{}:
		return true
	default:
		return false
	}
}

// acquire returns false if cancel is closed first.
func (s *semaphore) acquire(cancel <-chan struct{}) bool {
	if s.tryAcquire() {
		return true
	}
	if s.waiting.Load() == 0 {
		s.sinceMoved.Store(0)
	}
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	select {
	case s.held <- struct{}{}:
		s.sinceMoved.Store(0)
		return true
	case <-cancel:
		return false
	}
}

func (s *semaphore) release() { <-s.held }

func (s *semaphore) tick() { s.sinceMoved.Add(int64(sweepInterval)) }

// hasQueue stays true for a moment after a waiter was served, since the next may be in the kernel's queue, out of sight.
func (s *semaphore) hasQueue() bool {
	return s.waiting.Load() > 0 || time.Duration(s.sinceMoved.Load()) <= sweepInterval
}

func (s *semaphore) standsStill() bool {
	return s.waiting.Load() > 0 && time.Duration(s.sinceMoved.Load()) >= standstillTime
}
