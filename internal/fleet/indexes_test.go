package fleet

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/index"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// checkIndexes returns an error unless the indexes that a fleet has kept up, change by change, are those that it would build at once.
// Every test's fleet gets this check when it stops.
func checkIndexes(f *Fleet) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.advance()
	kept := f.current.Load()
	keptEnded := f.ended.Load()
	keptSources := f.sourceCounts
	issuers := slices.Collect(maps.Values(f.described))
	hadOtherOwner := map[*Issuer]bool{}
	for _, issuer := range issuers {
		hadOtherOwner[issuer] = issuer.HadOtherOwner()
	}

	built := rebuildIndexes(f, issuers)

	errs := []error{
		same("sources", maps.All(keptSources), maps.All(f.sourceCounts), equal),
		same("objects", kept.objects.All, built.objects.All, equal),
		same("URLs", kept.byURL.All, built.byURL.All, slices.Equal),
		same("named routes", kept.named.All, built.named.All, equal),
		same("implicit routes", kept.implicit.All, built.implicit.All, equal),
		same("successors", kept.successors.All, built.successors.All, equal),
		same("dormant URLs", kept.dormant.All, built.dormant.All, equal),
		same("groups", kept.groups.All, built.groups.All, func(a, b *group) bool { return a.size == b.size }),
		same("ended routes", keptEnded.All, f.ended.Load().All, func(a, b *record.Removal) bool {
			return reflect.DeepEqual(a, b) || a.RemovedAt.Equal(b.RemovedAt) && a.URL != b.URL
		}),
	}
	if !sets.New(kept.sorted()...).Equal(sets.New(issuers...)) {
		errs = append(errs, fmt.Errorf("%d issuers are served, and they aren't the %d that are described", kept.size(), len(issuers)))
	}
	for iss := range built.groups.All {
		if kept.groups.Get(iss) != nil && kept.hasUnreadyEntry(iss) != built.hasUnreadyEntry(iss) {
			errs = append(errs, fmt.Errorf("whether an entry that accepts %s lacks keys is kept as %t", iss, kept.hasUnreadyEntry(iss)))
		}
	}
	for issuer, had := range hadOtherOwner {
		if issuer.HadOtherOwner() != had {
			errs = append(errs, fmt.Errorf("whether %s had another owner is kept as %t", issuer.URL(), had))
		}
	}
	return errors.Join(errs...)
}

func rebuildIndexes(f *Fleet, issuers []*Issuer) *snapshot {
	built := new(snapshot).next()
	built.entries = f.current.Load().entries
	f.mentions = index.NewReverse[mention, *state.Entry]()
	f.sourceCounts = sourceCounts{}
	for _, issuer := range issuers {
		built.add(issuer)
		f.noteEdited(issuer.record)
	}
	for _, e := range f.records.Free() {
		f.noteEdited(e)
	}
	f.countSources(issuers, nil)
	f.regroup(built, issuers, nil)
	f.install(built)
	if f.awaitedStores == 0 {
		f.ended.Store(&endedRoutes{})
		f.removedRoutes = index.NewReverse[config.Route, string]()
		f.indexEnded(sets.KeySet(maps.Collect(f.removals.All)))
	}
	return built
}

func equal[V comparable](a, b V) bool { return a == b }

func same[K comparable, V any](what string, kept, built func(func(K, V) bool), equal func(a, b V) bool) error {
	a := maps.Collect(kept)
	b := maps.Collect(built)
	if !maps.EqualFunc(a, b, equal) {
		return fmt.Errorf("the %s are kept as %v, and would be built as %v", what, a, b)
	}
	return nil
}
