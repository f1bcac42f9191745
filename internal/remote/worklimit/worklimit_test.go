package worklimit

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSlowReadsStepAsideAndAllReadsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ForReads()
		var reading atomic.Int32
		read := func(failing bool, takes time.Duration) {
			if release, err := l.Acquire(t.Context(), failing); err == nil {
				reading.Add(1)
				time.Sleep(takes)
				reading.Add(-1)
				release()
			}
		}
		timeHealthyRead := func() time.Duration {
			synctest.Wait()
			start := time.Now()
			read(false, 0)
			return time.Since(start)
		}
		for range 1000 {
			go read(true, 10*time.Second)
		}
		if waited := timeHealthyRead(); waited != 0 || reading.Load() != quickReads {
			t.Errorf("waited %s behind %d failing sources", waited, reading.Load())
		}
		for range 100 {
			go read(false, 10*time.Second)
		}
		if waited := timeHealthyRead(); waited > 2*time.Second {
			t.Errorf("waited %s behind 100 sources that have just begun to hang", waited)
		}
		time.Sleep(5 * time.Second)
		synctest.Wait()
		if reading.Load() != MostReads+100 {
			t.Errorf("%d reads at once, want %d", reading.Load(), MostReads+100)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		if held := len(l.healthy.quick) + len(l.healthy.slow) + len(l.failing.quick) + len(l.failing.slow); held != 0 {
			t.Errorf("%d slots are still held", held)
		}
	})
}
