package publish

import (
	"context"
	"slices"
	"sync"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/foreign"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

// Once reads the sources of a started fleet, makes each copy current, and stores the state.
func (p *Publisher) Once(ctx context.Context, issuers *fleet.Fleet) (Report, error) {
	return p.singleRun(issuers).once(ctx, update)
}

// Compare is Once without any write, to a copy or to the state.
func (p *Publisher) Compare(ctx context.Context, issuers *fleet.Fleet) (Report, error) {
	return p.singleRun(issuers).once(ctx, compareOnly)
}

func (r *reconciler) once(ctx context.Context, mode mode) (Report, error) {
	if mode == update {
		r.handOverStrays(r.fleet.Copies().All)
	}
	run := r.syncAll(ctx, mode)
	// This comes before the state is stored, since a list may revoke a foreign key of a copy that couldn't be read.
	for issuer, result := range run.results {
		d, _ := destination.Parse(issuer.Config().PublishTo)
		r.addForeignKeys(result, d, issuer)
	}
	for n, s := range run.strays {
		r.addForeignKeys(&run.strayResults[n], s.destination, s.living())
	}
	report := Report{Skipped: run.skipped, Problems: status.Messages(r.fleet.ObjectErrors()...)}
	if mode == update {
		r.fleet.FlushRevocations(ctx)
		r.fleet.Flush(ctx)
	}
	report.Copies = r.describeCopies(run)
	return report, context.Cause(ctx)
}

// runResults has the result of each pass of a single run.
type runResults struct {
	// needed are the issuers that have a destination or a stray, in the fleet's order. skipped has the URLs of the others.
	needed  []*fleet.Issuer
	skipped []string
	results map[*fleet.Issuer]*Result

	strays       []stray
	strayResults []Result
}

// syncAll makes one pass over each copy, as soon as the sources that it needs have been read.
func (r *reconciler) syncAll(ctx context.Context, mode mode) runResults {
	run := runResults{results: map[*fleet.Issuer]*Result{}, strays: r.findStrays(r.fleet.Copies().All)}
	run.strayResults = make([]Result, len(run.strays))
	var strayPasses sync.WaitGroup
	startStray := func(n int) {
		strayPasses.Go(func() {
			run.strayResults[n] = r.withLimit(ctx, func() (Result, error) { return r.reconcileStray(ctx, run.strays[n], mode) })
		})
	}
	// Only a stray that is kept current has to wait for a source.
	straysOf := map[*fleet.Issuer][]int{}
	for n, s := range run.strays {
		if s.lives {
			straysOf[s.issuer] = append(straysOf[s.issuer], n)
		} else {
			startStray(n)
		}
	}
	for _, issuer := range r.fleet.Issuers() {
		if issuer.Config().PublishTo != "" {
			run.results[issuer] = &Result{}
		} else if straysOf[issuer] == nil {
			run.skipped = append(run.skipped, string(issuer.URL()))
			continue
		}
		run.needed = append(run.needed, issuer)
	}
	r.fleet.RefreshEach(ctx, revokingFirst(run.needed), func(issuer *fleet.Issuer) {
		for _, n := range straysOf[issuer] {
			startStray(n)
		}
		if result := run.results[issuer]; result != nil {
			*result = r.withLimit(ctx, func() (Result, error) { return r.newCopier(issuer, mode).sync(ctx, issuer) })
		}
	})
	strayPasses.Wait()
	return run
}

// describeCopies returns the results, each with the problems of its issuer and of the state.
func (r *reconciler) describeCopies(run runResults) []Result {
	described := map[*fleet.Issuer]status.Issuer{}
	whole := r.fleet.RunningStatus("")
	for n, issuer := range r.fleet.Issuers() {
		described[issuer] = whole.Issuers[n]
	}
	copies := []Result{}
	// The fleet's warnings go with the first copy. A removed issuer's warning goes with its own.
	warnings := whole.Warnings
	for _, issuer := range run.needed {
		if result := run.results[issuer]; result != nil {
			result.add(described[issuer], stateProblems(r.fleet, *result))
			result.Warnings = append(result.Warnings, warnings...)
			warnings = nil
			copies = append(copies, *result)
		}
	}
	for n, result := range run.strayResults {
		result.add(described[run.strays[n].living()], stateProblems(r.fleet, result))
		copies = append(copies, result)
	}
	return copies
}

// withLimit makes a pass once the limiter allows it, and puts its error in the result.
func (p *Publisher) withLimit(ctx context.Context, pass func() (Result, error)) Result {
	// It fails only once ctx is done, and then so does the pass.
	release, err := p.limiter.Acquire(ctx, false)
	if err == nil {
		defer release()
	}
	result, err := pass()
	result.Problems = status.Messages(err)
	return result
}

func (r *reconciler) addForeignKeys(result *Result, d destination.Address, issuer *fleet.Issuer) {
	keys, _ := r.openForeignKeys(d, issuer)
	result.foreignProblems = foreign.DescribeAll(d, keys)
	for _, key := range keys {
		result.ForeignKeys = append(result.ForeignKeys, ForeignKey{ID: key.ID, Fingerprint: key.Fingerprint, FoundAt: key.FoundAt})
	}
}

// stateProblems says why a store can't be read, or a copy's record can't be stored.
func stateProblems(issuers *fleet.Fleet, result Result) []string {
	name := state.RecordName(result.Destination)
	return status.Messages(slices.Concat(issuers.StoreProblems(), issuers.Copies().Problems(name))...)
}

// add takes in what is wrong with the issuer itself, which comes first because it is usually the cause.
func (r *Result) add(issuer status.Issuer, common []string) {
	var problems []string
	for _, source := range issuer.Sources {
		if source.Error != "" {
			problems = append(problems, "a source failed: "+source.Error)
		}
		for _, warning := range source.Warnings {
			r.Warnings = append(r.Warnings, source.Name+": "+warning)
		}
	}
	// These go by the known keys, so without some they would mislead.
	if len(problems) == 0 {
		r.Warnings = append(r.Warnings, issuer.Warnings...)
	}
	r.Problems = slices.Concat(problems, issuer.Problems, common, r.Problems)
	if len(r.Problems) > 0 {
		r.State = Failed
	}
	// The copy is none the less current for these.
	r.Problems = append(r.Problems, r.foreignProblems...)
}
