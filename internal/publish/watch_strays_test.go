package publish

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestARescanLooksOnlyAtTheCopiesThatNoIssuerHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, resize := newWatcher(t, 5, time.Second)
		runWatcher(t, w)
		time.Sleep(time.Minute)
		for _, issuers := range []int{3, 4, 2} {
			resize(issuers)
			time.Sleep(time.Minute)
			w.requestRescan()
			synctest.Wait()
			w.unclaimed.mu.Lock()
			names := w.unclaimed.names.Len()
			w.unclaimed.mu.Unlock()
			if names != 5-issuers {
				t.Errorf("with %d of 5 issuers, the next rescan looks at %d records", issuers, names)
			}
		}
	})
}
