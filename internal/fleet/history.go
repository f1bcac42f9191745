package fleet

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

// History answers a query with a report that lacks its issuers, and with those one by one. It fails while the stores are awaited.
func (f *Fleet) History(query history.Query) (history.Report, iter.Seq[history.Issuer], error) {
	if f.AwaitsStores() {
		return history.Report{}, nil, errAwaitsStores
	}
	report := history.Report{
		APIVersion: config.APIVersion,
		Kind:       history.Kind,
		Time:       now(),
		At:         query.At.UTC(),
		Warnings:   status.Messages(f.StoreProblems()...),
	}
	if !f.HasStores() {
		report.Warnings = append(report.Warnings, "the history begins anew at each start; add --state-dir or --state-namespace to keep it")
	}
	urls := f.historyURLs()
	switch {
	case query.Issuer == "":
	case slices.Contains(urls, query.Issuer):
		urls = []issuerurl.Address{query.Issuer}
	case f.histories.Log(query.Issuer).IsEmpty():
		urls = nil
	default:
		urls = []issuerurl.Address{query.Issuer}
		warning := fmt.Sprintf("this process doesn't run %s, so its last keys may not be published any more", query.Issuer)
		report.Warnings = append(report.Warnings, warning)
	}
	report.Warnings = append(report.Warnings, f.historyDoubts(urls)...)
	issuers := func(yield func(history.Issuer) bool) {
		for _, url := range urls {
			if !yield(f.describeHistory(url, query.At)) {
				return
			}
		}
	}
	return report, issuers, nil
}

// historyURLs returns those that the fleet runs, has removed or has ended, sorted.
func (f *Fleet) historyURLs() []issuerurl.Address {
	urls := sets.New[issuerurl.Address]()
	for _, issuer := range f.Issuers() {
		urls.Insert(issuer.urls()...)
	}
	for _, removal := range f.removals.All {
		if f.Owns(removal.Fleet) {
			urls.Insert(removal.URL)
		}
	}
	return sets.List(urls)
}

// historyDoubts says why the histories of some URLs may give the wrong keys.
func (f *Fleet) historyDoubts(urls []issuerurl.Address) (doubts []string) {
	const maxDoubts = 10
	for _, url := range urls {
		if f.histories.Differs(url) {
			doubts = append(doubts, "this process has other keys for "+string(url)+" than another has recorded, and the history shows only "+
				"one side at a time; compare what keys shows at each replica")
		}
		if f.histories.Log(url).IsAhead(time.Now()) {
			doubts = append(doubts, "the history of "+string(url)+" has events in the future, so its times are too late; check the replicas' clocks")
		}
	}
	if len(doubts) > maxDoubts {
		return append(doubts[:maxDoubts], "more issuers are in doubt; ask about one at a time")
	}
	return doubts
}

func (f *Fleet) describeHistory(url issuerurl.Address, at time.Time) history.Issuer {
	log := f.histories.Log(url)
	if at.IsZero() {
		return log.Timeline(url)
	}
	return log.Snapshot(url, at, f.config.Provider.Command == record.Publish)
}

// lastAdded returns when the issuer last got a key, but for its first ones. It is zero if it never has.
func (i *Issuer) lastAdded() (last time.Time) {
	for _, url := range i.urls() {
		if added := i.fleet.histories.Log(url).LastAdded(time.Now()); added.After(last) {
			last = added
		}
	}
	return last
}

// hasSeenArrive reports whether the history knows when one of the issuer's keys was added.
func (i *Issuer) hasSeenArrive(key publickey.Ref) bool {
	log := i.fleet.histories.Log(i.URL())
	entry, found := log.State()[key]
	return found && entry.Change == history.Added && !log.IsInitial(entry)
}
