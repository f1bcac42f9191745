// Package worklimit bounds how many reads of sources, or passes over copies, are under way at once. Make a [Limiter], and
// call [Limiter.Acquire] before each.
package worklimit

import (
	"context"
	"time"
)

const (
	// quickReads is how many reads of a lane may be new at once, and slowReads how many more may be
	// waiting on a cluster that has taken longer than slowAfter.
	quickReads = 16
	slowReads  = 240
	slowAfter  = 250 * time.Millisecond

	// MostReads is how many reads that didn't fail last time can be under way.
	MostReads = quickReads + slowReads
)

// The same for passes over copies that didn't fail last time. One dead mount or bucket stops hundreds at the same moment,
// and the next pass may have a revocation to write. With these numbers it waits 0.4 s behind 300, and 1.5 s behind 1,000.
const (
	quickPasses   = 64
	slowPasses    = 960
	passSlowAfter = 100 * time.Millisecond
)

// Limiter bounds the remote work, such as reads of sources, that is under way. With one plain pool, a few clusters that
// hang would hold every slot for a whole timeout. So sources that failed last time have a lane of their
// own, and in each lane a slow read steps aside.
type Limiter struct {
	healthy, failing lane
}

type lane struct {
	quick, slow chan struct{}
	slowAfter   time.Duration
}

func newLane(quick, slow int, slowAfter time.Duration) lane {
	return lane{quick: make(chan struct{}, quick), slow: make(chan struct{}, slow), slowAfter: slowAfter}
}

// ForReads returns a Limiter for reads of sources.
func ForReads() *Limiter {
	return &Limiter{healthy: newLane(quickReads, slowReads, slowAfter), failing: newLane(quickReads, slowReads, slowAfter)}
}

// ForPasses returns a Limiter for passes over published copies. Its lane for failing work is no wider than
// ForReads's, since a lasting outage keeps that lane full.
func ForPasses() *Limiter {
	return &Limiter{healthy: newLane(quickPasses, slowPasses, passSlowAfter), failing: newLane(quickReads, slowReads, slowAfter)}
}

// ForBackgroundPasses is ForPasses for passes that run beside urgent ones. It starts a quarter as many at once, since
// 10,000 of them would otherwise keep a revocation from the CPU for seconds.
func ForBackgroundPasses() *Limiter {
	l := ForPasses()
	l.healthy = newLane(quickReads, quickPasses+slowPasses-quickReads, passSlowAfter)
	return l
}

// Acquire waits for a turn. failing says that the same work failed last time.
func (l *Limiter) Acquire(ctx context.Context, failing bool) (release func(), err error) {
	lane := l.healthy
	if failing {
		lane = l.failing
	}
	select {
	case lane.quick <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	done := make(chan struct{})
	stepAside := time.AfterFunc(lane.slowAfter, func() {
		select {
		case lane.slow <- struct{}{}:
			<-lane.quick
			<-done
			<-lane.slow
		case <-done:
			<-lane.quick
		}
	})
	return func() {
		close(done)
		if stepAside.Stop() {
			<-lane.quick
		}
	}, nil
}
