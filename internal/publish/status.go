package publish

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/foreign"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

// healths returns a copy of each worker's health.
func (w *Watcher) healths() map[*fleet.Issuer]health {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := make(map[*fleet.Issuer]health, len(w.workers))
	for _, k := range w.workers {
		// During an edit, an issuer that has stopped has a worker for a moment.
		if k.issuer.Active() {
			all[k.issuer] = k.health
		}
	}
	return all
}

// Ready returns nil while any issuer has keys and a copy that was current at the last look.
func (w *Watcher) Ready() error {
	if err := w.fleet.Ready(); err != nil {
		return err
	}
	err := w.checkAnyCurrent()
	// A fleet of objects is ready with none.
	if err != nil && !slices.ContainsFunc(w.fleet.Issuers(), (*fleet.Issuer).Ready) {
		return nil
	}
	return err
}

func (w *Watcher) checkAnyCurrent() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	causes := []error{errors.New("no copy is current")}
	for _, k := range w.workers {
		switch {
		case !k.issuer.Active():
		case k.health.err == nil && k.issuer.Ready():
			return nil
		case len(causes) <= 10:
			causes = append(causes, k.health.err)
		}
	}
	return errors.Join(causes...)
}

// Status is the fleet's, with what is wrong with each copy.
func (w *Watcher) Status(url issuerurl.Address) status.Report {
	copies := map[issuerurl.Address]health{}
	credentialWarnings := map[issuerurl.Address]string{}
	for issuer, h := range w.healths() {
		copies[issuer.URL()] = h
		credentialWarnings[issuer.URL()] = w.reconciler.credentialWarning(issuer)
	}
	// This comes first, since it may remember a revocation.
	byURL := w.foreignNotes()
	report := w.fleet.Status(url)
	report.Problems = append(report.Problems, byURL[""].problems...)
	report.Warnings = append(report.Warnings, byURL[""].warnings...)
	strays := w.strayErrors()
	report.Problems = append(report.Problems, status.Messages(strays[:min(len(strays), 10)]...)...)
	for i := range report.Issuers {
		issuer := &report.Issuers[i]
		address := issuerurl.Address(issuer.URL)
		h := copies[address]
		issuer.ServedSince = time.Time{}
		issuer.Requests = nil // Something else serves the copy.
		if isFailure(h.err) {
			issuer.Problems = slices.Concat(issuer.Problems, status.Messages(fmt.Errorf("publishing failed: %w", h.err)))
		}
		if address != "" {
			issuer.Problems = slices.Concat(issuer.Problems, byURL[address].problems)
			issuer.Warnings = slices.Concat(issuer.Warnings, byURL[address].warnings)
		}
		if warning := credentialWarnings[address]; warning != "" {
			issuer.Warnings = append(issuer.Warnings, warning)
		}
		if len(h.kept) > 0 {
			issuer.Warnings = append(issuer.Warnings, fmt.Sprintf("the copy also keeps the keys %q until every source has answered", h.kept))
		}
	}
	return report
}

type notes struct{ problems, warnings []string }

// foreignNotes describes the foreign keys of every copy, by its issuer's URL. Those without a running issuer are under "".
func (w *Watcher) foreignNotes() map[issuerurl.Address]notes {
	copies := map[destination.Address]*fleet.Issuer{}
	w.mu.Lock()
	for d, k := range w.strays {
		copies[d] = k.living()
	}
	for d, k := range w.workers {
		copies[d] = k.issuer
	}
	w.mu.Unlock()
	all := map[issuerurl.Address]notes{}
	for d, issuer := range copies {
		confirmed, unconfirmed := w.reconciler.openForeignKeys(d, issuer)
		if len(confirmed)+len(unconfirmed) == 0 {
			continue
		}
		var url issuerurl.Address
		if issuer != nil {
			url = issuer.URL()
		}
		all[url] = notes{
			problems: record.Union(all[url].problems, foreign.DescribeAll(d, confirmed)),
			warnings: record.Union(all[url].warnings, foreign.DescribeAll(d, unconfirmed)),
		}
	}
	return all
}
