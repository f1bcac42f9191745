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
	return p.once(ctx, issuers, update)
}

// Compare is Once without any write, to a copy or to the state.
func (p *Publisher) Compare(ctx context.Context, issuers *fleet.Fleet) (Report, error) {
	return p.once(ctx, issuers, compareOnly)
}

func (p *Publisher) once(ctx context.Context, issuers *fleet.Fleet, mode mode) (Report, error) {
	report := Report{Copies: []Result{}}
	if mode == update {
		p.handOverStrays(issuers, issuers.Copies().All)
	}
	strays := p.findStrays(issuers, issuers.Copies().All)
	strayResults := make([]Result, len(strays))
	var tending sync.WaitGroup
	tend := func(n int) {
		tending.Go(func() {
			strayResults[n] = p.inTurn(ctx, func() (Result, error) { return p.tend(ctx, issuers, strays[n], mode) })
		})
	}
	// Only a stray that is kept current has to wait for a source.
	straysOf := map[*fleet.Issuer][]int{}
	for n, s := range strays {
		if s.lives {
			straysOf[s.issuer] = append(straysOf[s.issuer], n)
		} else {
			tend(n)
		}
	}
	var needed []*fleet.Issuer
	results := map[*fleet.Issuer]*Result{}
	for _, issuer := range issuers.Issuers() {
		if issuer.Config().PublishTo != "" {
			results[issuer] = &Result{}
		} else if straysOf[issuer] == nil {
			report.Skipped = append(report.Skipped, issuer.URL())
			continue
		}
		needed = append(needed, issuer)
	}
	issuers.RefreshEach(ctx, revokingFirst(needed), func(issuer *fleet.Issuer) {
		for _, n := range straysOf[issuer] {
			tend(n)
		}
		if result := results[issuer]; result != nil {
			*result = p.inTurn(ctx, func() (Result, error) { return p.newCopier(issuers, issuer, mode).sync(ctx, issuer) })
		}
	})
	tending.Wait()

	// This comes before the state is stored, since a list may revoke a foreign key of a copy that couldn't be read.
	for issuer, result := range results {
		d, _ := destination.Parse(issuer.Config().PublishTo)
		p.addForeignKeys(result, issuers, d, issuer)
	}
	for n, s := range strays {
		p.addForeignKeys(&strayResults[n], issuers, s.destination, s.living())
	}
	report.Problems = status.Messages(issuers.ObjectErrors()...)
	if mode == update {
		issuers.FlushRevocations(ctx)
		issuers.Flush(ctx)
	}
	described := map[*fleet.Issuer]status.Issuer{}
	whole := issuers.RunningStatus("")
	for n, issuer := range issuers.Issuers() {
		described[issuer] = whole.Issuers[n]
	}
	// A removed issuer's warning goes with its copy.
	warnings := whole.Warnings
	for _, issuer := range needed {
		if result := results[issuer]; result != nil {
			result.add(described[issuer], stateProblems(issuers, *result))
			result.Warnings = append(result.Warnings, warnings...)
			warnings = nil
			report.Copies = append(report.Copies, *result)
		}
	}
	for n, result := range strayResults {
		var issuer status.Issuer
		if strays[n].lives {
			issuer = described[strays[n].issuer]
		}
		result.add(issuer, stateProblems(issuers, result))
		report.Copies = append(report.Copies, result)
	}
	return report, context.Cause(ctx)
}

// inTurn makes a pass once the limiter allows it, and puts its error in the result.
func (p *Publisher) inTurn(ctx context.Context, pass func() (Result, error)) Result {
	// It fails only once ctx is done, and then so does the pass.
	release, err := p.limiter.Acquire(ctx, false)
	if err == nil {
		defer release()
	}
	result, err := pass()
	result.Problems = status.Messages(err)
	return result
}

func (p *Publisher) addForeignKeys(r *Result, issuers *fleet.Fleet, d destination.Address, issuer *fleet.Issuer) {
	keys, _ := p.openForeignKeys(issuers, d, issuer)
	r.foreignProblems = foreign.DescribeAll(d, keys)
	for _, key := range keys {
		r.ForeignKeys = append(r.ForeignKeys, ForeignKey{ID: key.ID, Fingerprint: key.Fingerprint, FoundAt: key.FoundAt})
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
