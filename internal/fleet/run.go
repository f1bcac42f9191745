package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/worklimit"
)

// Start applies the first update, and reads key files and stored state, so that the first answers are complete. It leaves
// remote sources to Run, so that no cluster holds it up. A store that doesn't answer is asked again until ctx is done.
func (f *Fleet) Start(ctx context.Context, update config.Update) {
	f.Apply(update)
	var reading errgroup.Group
	reading.SetLimit(4 * runtime.GOMAXPROCS(0))
	for _, issuer := range f.Issuers() {
		reading.Go(func() error {
			issuer.readKeyFiles(ctx)
			return nil
		})
	}
	_ = reading.Wait()
	f.connect(ctx)
}

// Run follows the sources and the stores until ctx is done.
func (f *Fleet) Run(ctx context.Context) {
	// The stores stop last, so that they see every change.
	storing, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer stopStoring()
	for _, s := range f.syncers {
		background.Go(func() { s.Run(storing) })
	}
	background.Go(func() { f.builder.Run(ctx) })

	f.startRecording()
	f.startIssuers(ctx)
	defer f.stopIssuers()
	// The lists can be judged once the sources and the stores have had their chance to answer.
	audit := time.NewTimer(storeTimeout + time.Second)
	defer audit.Stop()
	if f.hasEveryAnswer() {
		audit.Reset(0)
	}
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	logging := time.NewTicker(conflictInterval)
	defer logging.Stop()
	var conflicts map[*Issuer][]string
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			f.tick()
			f.correctHistories()
		case <-logging.C:
			conflicts = f.logConflicts(conflicts)
		case <-f.assignQueue.added:
			f.reassignNow()
		case <-audit.C:
			f.logAudit()
		}
	}
}

// hasEveryAnswer reports whether Start has found all the keys that the fleet has for now.
func (f *Fleet) hasEveryAnswer() bool {
	hasSilentSource := func(issuer *Issuer) bool { return len(issuer.silentSources()) > 0 }
	return !f.AwaitsStores() && f.input.Load().Pending == nil && !f.current.Load().has(hasSilentSource)
}

func (f *Fleet) startIssuers(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = ctx
	for _, issuer := range f.Issuers() {
		issuer.start(ctx)
	}
}

func (f *Fleet) stopIssuers() {
	defer f.stopping.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = nil
	for _, issuer := range f.Issuers() {
		issuer.stop()
	}
}

// RefreshEach reads each issuer's sources once and then calls then, so that an issuer waits for no other.
// It is for a caller that doesn't call Run. Failures are in each issuer's status.
// Any number of calls to then may run at once, so it must bound its own work.
func (f *Fleet) RefreshEach(ctx context.Context, issuers []*Issuer, then func(*Issuer)) {
	var followUps sync.WaitGroup
	defer followUps.Wait()
	var group errgroup.Group
	group.SetLimit(worklimit.MostReads)
	for _, issuer := range issuers {
		group.Go(func() error {
			err := issuer.keyring.Refresh(ctx)
			followUps.Go(func() {
				if issuer.awaitsRecord.Load() {
					f.assignQueue.add(issuer)
					f.reassignNow()
				}
				then(issuer)
			})
			return err
		})
	}
	_ = group.Wait()
}

// Ready returns nil once any issuer has keys, unless the input says otherwise. Until then it returns the cause.
func (f *Fleet) Ready() error {
	if f.AwaitsStores() {
		return errors.Join(append([]error{errAwaitsStores}, f.StoreProblems()...)...)
	}
	input := f.input.Load()
	if input.Awaited == nil && (input.MayBeEmpty || f.current.Load().has((*Issuer).Ready)) {
		return nil
	}
	causes := append([]error{cmp.Or(input.Awaited, errors.New("no keys have arrived yet"))}, input.ObjectErrors()...)
	issuers := f.Issuers()
	for _, issuer := range issuers[:min(len(issuers), 10)] {
		status := issuer.keyring.Status()
		causes = append(causes, status.Conflicts...)
		for _, source := range status.Sources {
			if source.Err == nil && source.Known && source.Reading.Keys.Len() == 0 {
				source.Err = fmt.Errorf("%s lists no keys", source.Name)
			}
			causes = append(causes, source.Err)
		}
	}
	return errors.Join(causes...)
}
