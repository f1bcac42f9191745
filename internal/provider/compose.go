package provider

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/record"
)

const (
	// Remembered objects may have gone, so they are served only once their list has failed or taken this long.
	listPatience  = 3 * time.Second
	readyPatience = 30 * time.Second
)

var errNoList = errors.New("their first list hasn't arrived")

// placed is an object, and the watch whose template makes its issuer.
type placed struct {
	*object
	watch *watch
}

// urls returns those that the object's issuer would have.
func (o placed) urls() []string {
	issuer, err := o.watch.template.Expand(o.uid, o.Object)
	if err != nil {
		return nil
	}
	return issuer.URLs
}

// compose returns the list for the fleet.
func (p *Objects) compose() config.List {
	list := p.entries
	records := p.remembered()
	if len(p.watches) == 0 {
		p.placed = nil
		list.Gone = p.gone(nil, records)
		return list
	}
	if p.claims == nil {
		p.claims = new(config.NewClaims(list.Issuers, p.Rule))
	}
	for _, w := range p.watches {
		w.assumeRemembered(records)
	}
	p.placed = p.place()
	list.Issuers = slices.Clip(list.Issuers)
	list.WithheldURLs = slices.Clip(list.WithheldURLs)
	for _, o := range p.placed {
		if issuer := p.describe(o); issuer != nil {
			list.Issuers = append(list.Issuers, issuer)
			p.reportSilence(o)
		}
		if err := p.reportRefusal(o.object); err != nil {
			list.Refused = append(list.Refused, fmt.Errorf("%s gets no issuer: %w", o.Object, err))
			list.WithheldURLs = append(list.WithheldURLs, o.urls()...)
		}
	}
	list.Gone = p.gone(p.placed, records)
	p.describeWatches(&list)
	return list
}

// remembered also notes when each record was first seen.
func (p *Objects) remembered() []record.Claim {
	records, before := p.Fleet.Remembered(), p.recordSeen
	p.recordSeen = make(map[string]time.Time, len(records))
	for _, r := range records {
		if p.recordSeen[r.ID] = before[r.ID]; before[r.ID].IsZero() {
			p.recordSeen[r.ID] = time.Now()
		}
	}
	return records
}

// owns reports whether the watch's lists say if a record's object is there.
func (w *watch) owns(r record.Claim) bool {
	return w.covers(*r.Object) && w.looksAlike(*r.Object)
}

func (w *watch) assumeRemembered(records []record.Claim) {
	if w.listed() || w.stop == nil || w.err == nil && time.Since(w.started) < listPatience {
		return
	}
	for _, r := range records {
		if w.owns(r) && !r.IsRemoved() {
			w.assume(r.ID, *r.Object, nil)
		}
	}
}

// place gives each object to the first template that selects it. Where watches disagree, the newer object counts.
func (p *Objects) place() (objects []placed) {
	at := map[[3]string]int{}
	for _, w := range p.watches {
		for _, o := range w.objects {
			name := [3]string{o.Kind, o.Namespace, o.Name}
			if n, taken := at[name]; !taken {
				at[name], objects = len(objects), append(objects, placed{o, w})
			} else if first := objects[n]; o.Created.After(first.Created) || first.given == notListed && o.given != notListed {
				objects[n] = placed{o, w}
			}
		}
	}
	slices.SortFunc(objects, func(a, b placed) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name), strings.Compare(a.Kind, b.Kind))
	})
	return objects
}

// describe returns the object's issuer, if it gets one. It is the same pointer for as long as nothing changes.
func (p *Objects) describe(o placed) *config.Issuer {
	if o.refusal != nil {
		return nil
	}
	if template := o.watch.template; o.template != template || o.claims != p.claims {
		if o.issuer, o.conflict = template.Expand(o.uid, o.Object); o.conflict == nil {
			o.conflict = p.claims.Check(o.issuer)
		}
		o.template, o.claims = template, p.claims
	}
	if o.conflict != nil {
		o.delivered = nil
		return nil
	}
	given := p.nextAnswer(o)
	if o.issuer.Given != given || o.issuer.Heartbeat != o.heartbeat || !slices.Equal(o.issuer.RevokedByTenant, o.revoked) {
		changed := *o.issuer
		changed.Given = given
		changed.Heartbeat = o.heartbeat
		changed.RevokedByTenant = o.revoked
		o.issuer = &changed
	}
	return o.issuer
}

// nextAnswer returns what the object's issuer is to read now.
func (p *Objects) nextAnswer(o placed) *config.Given {
	// Changes come in batches. If one hid a withdrawal behind new keys, the old ones would be retained.
	given := cmp.Or(o.withdrawal, o.given)
	o.withdrawal = nil
	if given != o.given {
		p.signal()
	}
	isNews := o.delivered != given && given != notListed
	o.delivered = given
	// What has been read counts once even if the watch has failed since.
	if o.watch.failure != nil && !isNews {
		return o.watch.failure
	}
	return given
}

// loggerOf names an object, and bounds the lines that its namespace can cause.
func (p *Objects) loggerOf(o *object) *slog.Logger {
	return p.logLimit.Logger(p.Logger, o.Namespace).With("object", o.String())
}

// reportSilence says when an object's heartbeat stops, and when it is back. It can't know while the watch fails.
func (p *Objects) reportSilence(o placed) {
	if o.watch.err != nil || o.given == notListed {
		return
	}
	err := o.heartbeat.Last().Check(time.Now())
	switch {
	case err != nil && !o.silent:
		p.loggerOf(o.object).Warn("an object's keys are unconfirmed; they stay published", "err", err)
	case err == nil && o.silent:
		p.loggerOf(o.object).Info("an object's keys are no longer unconfirmed")
	}
	o.silent = err != nil
}

// reportRefusal logs why an object gets no issuer, when that changes, and returns it. An issuer logs its own problems.
func (p *Objects) reportRefusal(o *object) error {
	if !o.isRefused() {
		o.reported = ""
		return nil
	}
	_, err := o.problem()
	if err.Error() != o.reported {
		o.reported = err.Error()
		p.loggerOf(o).Warn("an object gets no issuer", "err", err)
	}
	return err
}

// describeWatches says in the list what isn't known because of a watch.
func (p *Objects) describeWatches(list *config.List) {
	var pending []func(config.Route) bool
	for _, w := range p.watches {
		if !w.listed() && w.err == nil && w.stop != nil && time.Since(w.started) >= readyPatience {
			w.report(errNoList)
		}
		if w.err != nil {
			list.Unwatched = append(list.Unwatched, w.err)
		}
		if w.listed() {
			list.MayBeEmpty = true
			continue
		}
		pending = append(pending, w.template.Matcher(strings.Fields(w.namespace)))
		if !slices.Contains(list.UnlistedTemplates, w.template) {
			list.UnlistedTemplates = append(list.UnlistedTemplates, w.template)
		}
		if time.Now().Before(p.readyBy) {
			list.Awaited = fmt.Errorf("waiting for the first list of %s", w)
		}
	}
	if len(pending) == 0 {
		// A template that is added later doesn't take the server out of service.
		p.readyBy = time.Time{}
		return
	}
	list.Pending = func(r config.Route) bool {
		return slices.ContainsFunc(pending, func(matches func(config.Route) bool) bool { return matches(r) })
	}
}
