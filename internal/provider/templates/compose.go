package templates

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// changes is what the watches have seen since the fleet was last told. Provider.mu guards it.
type changes struct {
	// objects may have another issuer now, or none.
	objects sets.Set[objectName]
	// gone have been deleted, or have lost their labels.
	gone []deletion
	// watches is set if one has begun, had its first list, failed or recovered.
	watches bool
}

// objectName is where an object is.
type objectName struct{ namespace, name, kind string }

func objectNameOf(o record.Object) objectName { return objectName{o.Namespace, o.Name, o.Kind} }

func (a objectName) compare(b objectName) int {
	return cmp.Or(strings.Compare(a.namespace, b.namespace), strings.Compare(a.name, b.name), strings.Compare(a.kind, b.kind))
}

// placed is an object that has been given to one template, by way of the watch that has it.
type placed struct {
	*object
	watch *watch
	// running is what the fleet has for the name, and faults what the Events have.
	running *config.Issuer
	faults  []fault
}

// refusal is why an object gets no issuer, and the URL that it would have.
type refusal struct {
	message string
	url     issuerurl.Address
}

// compose returns what has changed for the fleet, and the objects that it has looked at for that.
func (p *Provider) compose() (update config.Update, changed []*placed) {
	if p.entries != nil {
		update = p.entries.UpdateFrom(*p.input.Entries)
		p.input.Entries = update.Input.Entries
		p.entries = nil
	}
	// The records and the watches may be thousands, so a change of an object alone looks at neither.
	isResync := p.changes.watches || !time.Now().Before(p.resyncAt)
	var records []record.Claim
	if isResync {
		records = p.remembered()
		p.assumeRemembered(records)
	}

	names := slices.SortedFunc(maps.Keys(p.changes.objects), objectName.compare)
	p.changes.objects = sets.New[objectName]()
	refusalsChanged := false
	for _, name := range names {
		before := p.refusals[name]
		if o := p.place(name, &update); o != nil {
			changed = append(changed, o)
		}
		refusalsChanged = refusalsChanged || p.refusals[name] != before
	}
	if refusalsChanged {
		p.updateRefusals()
	}
	update.Gone = p.gone(records)
	if isResync {
		p.updateWatchStatus()
	}
	update.Input = p.input
	return update, changed
}

// place adds to an update what has become of one name. It returns nil if no object has that any more.
func (p *Provider) place(name objectName, update *config.Update) *placed {
	o := cmp.Or(p.placed[name], &placed{})
	o.object, o.watch = p.find(name)
	delete(p.refusals, name)
	var issuer *config.Issuer
	if o.object != nil {
		issuer = p.issuerOf(o)
		p.noteRefusal(o)
	}
	if o.running != issuer && o.running != nil {
		update.Removed = append(update.Removed, o.running)
	}
	if o.running != issuer && issuer != nil {
		update.Added = append(update.Added, issuer)
	}
	o.running = issuer
	if o.object == nil {
		p.events.replace(o.faults, nil)
		delete(p.placed, name)
		return nil
	}
	p.placed[name] = o
	return o
}

// find gives an object to the first template that selects it. Where watches disagree, the newer object counts.
func (p *Provider) find(name objectName) (found *object, in *watch) {
	for _, w := range p.watchesOf(name.namespace) {
		o := w.objects[types.NamespacedName{Namespace: name.namespace, Name: name.name}]
		if o == nil || w.kind != name.kind {
			continue
		}
		if found == nil || o.supersedes(found) {
			found = o
			in = w
		}
	}
	return found, in
}

// issuerOf returns the object's issuer, if it gets one. It is the same pointer for as long as nothing changes.
func (p *Provider) issuerOf(o *placed) *config.Issuer {
	// A refused object is expanded too, since the fleet is told which URL it would have.
	if o.template != o.watch.template {
		o.template = o.watch.template
		o.issuer, o.expandErr = o.template.Expand(o.uid, o.Object)
		o.claims = nil
	}
	if o.refusal != nil {
		return nil
	}
	if o.claims != p.claims {
		o.claims = p.claims
		o.conflict = o.expandErr
		if o.expandErr == nil {
			o.conflict = p.claims.Check(o.issuer)
		}
	}
	if o.conflict != nil {
		o.delivered = nil
		return nil
	}
	keys := p.nextKeys(o)
	isCurrent := o.issuer.InlineKeys == keys && o.issuer.Heartbeat == o.heartbeat && slices.Equal(o.issuer.RevokedByTenant, o.revoked)
	if !isCurrent {
		changed := *o.issuer
		changed.InlineKeys = keys
		changed.Heartbeat = o.heartbeat
		changed.RevokedByTenant = o.revoked
		o.issuer = &changed
	}
	return o.issuer
}

// nextKeys returns what the object's issuer is to read now. If other keys are to follow, the object is marked as changed again.
func (p *Provider) nextKeys(o *placed) *config.InlineKeys {
	// Changes come in batches. If one hid a withdrawal behind new keys, the old ones would be retained.
	keys := cmp.Or(o.withdrawal, o.keys)
	o.withdrawal = nil
	isUndelivered := o.delivered != keys && keys != notListed
	o.delivered = keys
	failureFollows := isUndelivered && o.watch.failure != nil
	if keys != o.keys || failureFollows {
		p.changes.objects.Insert(objectNameOf(o.Object))
	}
	if keys != o.keys {
		p.signal()
	}
	// Keys that have been read are delivered once, even if the watch has failed since.
	if o.watch.failure != nil && !isUndelivered {
		return o.watch.failure
	}
	return keys
}

// loggerOf names an object, and bounds the lines that its namespace can cause.
func (p *Provider) loggerOf(o *object) *slog.Logger {
	return p.logLimit.Logger(p.Logger, o.Namespace).With("object", o.String())
}

// noteRefusal notes why an object gets no issuer, and logs when that changes. An issuer logs its own problems.
func (p *Provider) noteRefusal(o *placed) {
	if !o.isRefused() {
		o.reported = ""
		return
	}
	_, err := o.problem()
	if err.Error() != o.reported {
		o.reported = err.Error()
		p.loggerOf(o.object).Warn("an object gets no issuer", "err", err)
	}
	r := refusal{message: o.reported}
	if o.expandErr == nil {
		r.url = o.issuer.URLs[0]
	}
	p.refusals[objectNameOf(o.Object)] = r
}

func (p *Provider) updateRefusals() {
	p.input.Refused = nil
	p.input.RefusedURLs = sets.New[issuerurl.Address]()
	for _, name := range slices.SortedFunc(maps.Keys(p.refusals), objectName.compare) {
		r := p.refusals[name]
		p.input.Refused = append(p.input.Refused, fmt.Errorf("%s gets no issuer: %s", p.placed[name].Object, r.message))
		p.input.RefusedURLs.Insert(r.url)
	}
}
