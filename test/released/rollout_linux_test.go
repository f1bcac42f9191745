//go:build upgrade

package released

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// rollout is two replicas, and relying parties that keep asking each for every issuer's keys.
type rollout struct {
	t          *testing.T
	deployment deployment
	pods       [2]*pod

	// mu is held for reading during each round of requests, so a replica that leaves has none in flight.
	mu sync.RWMutex
	// rotations counts those that both replicas have seen.
	rotations int
	doing     string
}

// pod is the place of one replica. It has a site of its own, so its sources can fail while the other's answer.
type pod struct {
	site  *site
	store store
	// serving is nil while the pod is out of service.
	serving *replica
}

func newRollout(t *testing.T, b build, d deployment, l layout) *rollout {
	t.Helper()
	r := &rollout{t: t, deployment: d}
	s := l.newStore(t)
	for i := range r.pods {
		if i > 0 && !l.shared {
			s = l.newStore(t)
		}
		p := &pod{site: newSite(t, harness.SharedAPIServer(t)), store: s}
		p.site.configure(t, d)
		p.serving = new(p.site.serve(t, b, d, s.flag()))
		p.serving.awaitKeys(t, d, 0)
		r.pods[i] = p
	}
	return r
}

// load starts a relying party for each pod. They run until stop is called or a request fails.
func (r *rollout) load() (stop func()) {
	done := make(chan struct{})
	var asking sync.WaitGroup
	for _, p := range r.pods {
		asking.Go(func() {
			for r.ask(p) {
				select {
				case <-done:
					return
				case <-time.After(10 * time.Millisecond):
				}
			}
		})
	}
	return func() {
		close(done)
		asking.Wait()
	}
}

// ask makes one round of requests, and reports whether all were answered well.
func (r *rollout) ask(p *pod) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if p.serving == nil {
		return true
	}
	for _, n := range r.deployment.tenants {
		for _, url := range n.urls {
			err := n.checkKeys(p.serving, url, r.rotations)
			if err != nil {
				r.t.Errorf("%s: replica %d: %s", r.doing, slices.Index(r.pods[:], p)+1, nameKeys(err.Error()))
				return false
			}
		}
	}
	return true
}

// checkKeys allows for the next rotation, which may be under way.
func (n tenant) checkKeys(r *replica, url string, rotations int) error {
	served, err := harness.KeyIDs(r.client, url+discovery.JWKSPath)
	if err != nil {
		return err
	}
	if len(served) == 0 {
		return fmt.Errorf("%s has no key", url)
	}
	current := n.keys(rotations)
	for _, key := range current {
		if n.retains && !slices.Contains(served, key.ID) {
			return fmt.Errorf("%s has lost %s", url, key.ID)
		}
	}
	own := slices.Concat(current, n.keys(rotations+1))
	for _, id := range served {
		if !slices.ContainsFunc(own, func(key *harness.Key) bool { return key.ID == id }) {
			return fmt.Errorf("%s serves %s, which is revoked, withdrawn or another's", url, id)
		}
	}
	return nil
}

func (r *rollout) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// step makes a change, and waits until both replicas have exactly the right keys and report no problem.
func (r *rollout) step(doing string, change func()) {
	r.t.Log(doing)
	r.locked(func() { r.doing = doing })
	change()
	for _, p := range r.pods {
		p.serving.awaitReads(r.t)
		p.serving.awaitKeys(r.t, r.deployment, r.rotations)
		watchFails := r.deployment.hasObjects() && p.site.down.Load()
		if !watchFails {
			p.serving.Await(r.t, "a clean status", func() error { return p.serving.status(r.t).err() })
		}
	}
}

// replace puts a replica back in service as soon as it is ready, as a Service does.
func (r *rollout) replace(p *pod, b build) {
	leaving := p.serving
	r.locked(func() { p.serving = nil })
	leaving.stop(r.t)
	started := p.site.serve(r.t, b, r.deployment, p.store.flag())
	r.locked(func() { p.serving = &started })
	r.ask(p)
}

// rotate changes the sources that are up, and waits until both replicas have the new keys.
func (r *rollout) rotate() {
	for _, p := range r.pods {
		if !p.site.down.Load() {
			p.site.list(r.t, r.rotations+1)
		}
	}
	for _, p := range r.pods {
		p.serving.awaitKeys(r.t, r.deployment, r.rotations+1)
	}
	r.locked(func() { r.rotations++ })
}

func (r *rollout) loseSources(pods ...*pod) {
	for _, p := range pods {
		p.site.loseSources(r.t)
	}
}

func (r *rollout) restoreSources(pods ...*pod) {
	for _, p := range pods {
		p.site.list(r.t, r.rotations)
	}
}
