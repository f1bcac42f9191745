package server

import (
	"sync/atomic"
	"time"
)

const (
	// standstillTime is how long a queue may fail to move before connections are closed for its sake.
	standstillTime = 500 * time.Millisecond
	// recentTicks make at least one whole sweepInterval.
	recentTicks = 2
)

// semaphore serves waiters in the order that they came, and knows whether their queue is moving.
type semaphore struct {
	held chan struct{}
	// minMove is how many acquisitions count as a move. With one, a herd could be left to file through a single slot.
	minMove int64

	waiting atomic.Int32
	// recentWait is for how many more ticks a waiter that was served counts as a queue.
	recentWait atomic.Int32
	// standstill is the time.Duration since the queue began or last moved, and acquired counts the acquisitions since.
	standstill, acquired atomic.Int64
}

func newSemaphore(size, minMove int) *semaphore {
	return &semaphore{held: make(chan struct{}, size), minMove: int64(max(minMove, 1))}
}

func (s *semaphore) tryAcquire() bool {
	select {
	case s.held <- struct{}{}:
		s.acquired.Add(1)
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
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	select {
	case s.held <- struct{}{}:
		s.acquired.Add(1)
		s.recentWait.Store(recentTicks)
		return true
	case <-cancel:
		return false
	}
}

func (s *semaphore) release() { <-s.held }

func (s *semaphore) tick() {
	if s.recentWait.Load() > 0 {
		s.recentWait.Add(-1)
	}
	if s.hasQueue() && s.acquired.Load() < s.minMove {
		s.standstill.Add(int64(sweepInterval))
		return
	}
	s.standstill.Store(0)
	s.acquired.Store(0)
}

// hasQueue stays true for a moment after a waiter was served, since the next may be in the kernel's queue, out of sight.
func (s *semaphore) hasQueue() bool { return s.waiting.Load() > 0 || s.recentWait.Load() > 0 }

func (s *semaphore) standsStill() bool {
	return s.waiting.Load() > 0 && time.Duration(s.standstill.Load()) >= standstillTime
}
