package templates

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
)

// This file keeps a watch for each namespace of each template.

const (
	// readyTimeout is how long the server waits for its first lists before it is ready without them.
	readyTimeout = 30 * time.Second
	// While a first list is awaited, time alone may change what is served.
	unlistedInterval = time.Second
)

var errNoList = errors.New("their first list hasn't arrived")

// watchesOf returns the watches that look in a namespace, in the order of their templates.
func (p *Provider) watchesOf(namespace string) []*watch {
	if watches, found := p.byNamespace[namespace]; found {
		return watches
	}
	return p.byNamespace[""]
}

// replaceWatches keeps each watch that a template still needs.
func (p *Provider) replaceWatches(templates []*config.Issuer) {
	before := p.watches
	old := map[selection]*watch{}
	oldURLs := map[*watch]issuerurl.Address{}
	for _, w := range before {
		old[w.selection] = w
		oldURLs[w] = w.template.URLs[0]
	}
	p.watches = nil
	p.byNamespace = map[string][]*watch{}
	wanted := map[selection]bool{}
	for _, template := range templates {
		for _, s := range selections(template.Objects) {
			if wanted[s] {
				continue // An earlier template gets all of these objects.
			}
			wanted[s] = true
			w := old[s]
			if w == nil {
				w = p.newWatch(s)
			}
			p.addWatch(w, template)
		}
	}
	for _, w := range before {
		p.handOver(w, func(other *watch) bool {
			isNew := old[other.selection] == nil
			return isNew && other.template.URLs[0] == oldURLs[w]
		})
		if !wanted[w.selection] {
			w.retire()
		}
	}
	p.changes.watches = true
}

func (p *Provider) newWatch(s selection) *watch {
	return &watch{
		selection: s,
		logger:    p.Logger,
		changes:   &p.changes,
		objects:   map[types.NamespacedName]*object{},
		quotas:    map[string]*quota{},
		overfull:  map[string]int{},
	}
}

func (p *Provider) addWatch(w *watch, template *config.Issuer) {
	w.template = template
	w.position = len(p.watches)
	p.watches = append(p.watches, w)
	p.byNamespace[w.namespace] = append(slices.Clip(p.watchesOf(w.namespace)), w)
	if w.namespace != "" {
		return
	}
	for namespace, watches := range p.byNamespace {
		if namespace != "" {
			p.byNamespace[namespace] = append(watches, w)
		}
	}
}

// handOver has the new watches assume the objects that an earlier version of their template had, so that an edit leaves no gap.
func (p *Provider) handOver(from *watch, isSuccessor func(*watch) bool) {
	for _, o := range from.objects {
		for _, w := range p.watchesOf(o.Namespace) {
			if isSuccessor(w) && o.refusal == nil && w.covers(o.Object) {
				w.takeOver(o)
			}
		}
	}
}

func (p *Provider) startWatches() {
	for _, w := range p.watches {
		if w.hasStarted() || p.runCtx == nil {
			continue
		}
		ctx, stop := context.WithCancel(p.runCtx)
		w.stop = stop
		w.started = time.Now()
		withWatch := func(use func(*watch)) {
			p.mu.Lock()
			defer p.mu.Unlock()
			if !w.retired {
				use(w)
			}
		}
		r := &reflector{selection: w.selection, connect: p.connect, lists: p.lists, withWatch: withWatch, signal: p.signal}
		// Nothing waits for it, since a credential plugin may hang.
		go r.run(ctx)
	}
}

// updateWatchStatus tells the fleet's input which watches fail or are yet to list, and plans the next resync.
func (p *Provider) updateWatchStatus() {
	in := &p.input
	in.Unwatched = nil
	in.UnlistedTemplates = nil
	in.Pending = nil
	in.Awaited = nil
	in.MayBeEmpty = false
	var lastUnlisted *watch
	// unlisted has no namespace for a template that looks in all.
	unlisted := map[*config.Issuer][]string{}
	for _, w := range p.watches {
		if w.awaitsFirstList() && w.hasStarted() && time.Since(w.started) >= readyTimeout {
			w.report(errNoList)
			p.signal()
		}
		if w.err != nil {
			in.Unwatched = append(in.Unwatched, w.err)
		}
		if w.listed() {
			in.MayBeEmpty = true
			continue
		}
		if lastUnlisted == nil || lastUnlisted.template != w.template {
			in.UnlistedTemplates = append(in.UnlistedTemplates, w.template)
		}
		if w.namespace != "" {
			unlisted[w.template] = append(unlisted[w.template], w.namespace)
		}
		lastUnlisted = w
	}
	p.changes.watches = false
	if lastUnlisted == nil {
		// A template that is added later doesn't take the server out of service.
		p.readyBy = time.Time{}
		p.resyncAt = time.Now().Add(resyncInterval)
		return
	}
	p.resyncAt = time.Now().Add(unlistedInterval)
	if time.Now().Before(p.readyBy) {
		in.Awaited = fmt.Errorf("waiting for the first list of %s", lastUnlisted)
	}
	var pending []func(config.Route) bool
	for _, template := range in.UnlistedTemplates {
		pending = append(pending, template.Matcher(unlisted[template]))
	}
	in.Pending = func(r config.Route) bool {
		return slices.ContainsFunc(pending, func(matches func(config.Route) bool) bool { return matches(r) })
	}
}
