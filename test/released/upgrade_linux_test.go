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

func TestRollingUpgradeAndRollbackLoseNoKey(t *testing.T) {
	for _, d := range []deployment{byFlags, adopted, byFile} {
		for _, store := range []string{"ConfigMaps", "one directory", "a directory each"} {
			t.Run(d.name+"/"+store, func(t *testing.T) {
				api := harness.SharedAPIServer(t)
				r := &rollout{t: t, site: newSite(t, api), deployment: d, stores: [2]string{"--state-dir=a", "--state-dir=b"}}
				switch store {
				case "ConfigMaps":
					r.stores[0] = "--state-namespace=" + newNamespace(t, api)
					fallthrough
				case "one directory":
					r.stores[1] = r.stores[0]
				}
				older, newer := v010.build(t), today(t)
				defer r.start(older)()
				r.rotate()

				r.step("upgrade the first replica", func() { r.replace(0, newer) })
				r.step("rotate with both versions", r.rotate)
				r.step("restart both without sources", r.withoutSources(func() { r.replace(1, older); r.replace(0, newer) }))
				r.step("upgrade the second without sources", r.withoutSources(func() { r.replace(1, newer) }))
				r.step("rotate with the new version", r.rotate)

				r.step("roll back the first without sources", r.withoutSources(func() { r.replace(0, older) }))
				r.step("rotate with both versions", r.rotate)
				r.step("roll back the second", func() { r.replace(1, older) })
				r.step("rotate with the old version", r.rotate)

				// The records that only the new version writes are now a rotation behind.
				r.step("upgrade both again without sources", r.withoutSources(func() { r.replace(0, newer); r.replace(1, newer) }))
			})
		}
	}
}

// rollout is two replicas, and a relying party that keeps asking each for every issuer's keys.
type rollout struct {
	t          *testing.T
	site       *site
	deployment deployment
	stores     [2]string

	// mu is held for each round of requests, so a replica that leaves has none in flight.
	mu sync.Mutex
	// replicas has nil for one that is out of service.
	replicas [2]*replica
	// rotations counts those that both replicas have seen.
	rotations int
	doing     string
	requests  int
}

// start starts both replicas and the relying party, which runs until stop is called or a request fails.
func (r *rollout) start(b build) (stop func()) {
	for i, store := range r.stores {
		r.replicas[i] = new(r.site.serve(r.t, b, r.deployment, store))
		r.replicas[i].awaitKeys(r.t, r.deployment, 0)
	}
	done := make(chan struct{})
	var asking sync.WaitGroup
	asking.Go(func() {
		for r.ask() {
			select {
			case <-done:
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	})
	return func() {
		close(done)
		asking.Wait()
		r.t.Logf("%d requests through %d rotations", r.requests, r.rotations)
	}
}

// ask makes one round of requests, and reports whether all were answered well.
func (r *rollout) ask() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, serving := range r.replicas {
		for _, n := range r.deployment.tenants {
			for _, url := range n.urls {
				if serving == nil {
					continue
				}
				r.requests++
				if err := n.checkKeys(serving, url, r.rotations); err != nil {
					r.t.Errorf("%s: replica %d: %v", r.doing, i, err)
					return false
				}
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
	for _, key := range n.keys(rotations) {
		if n.retains && !slices.Contains(served, key.ID) {
			return fmt.Errorf("%s has lost %s", url, key.ID)
		}
	}
	own := append(n.keys(rotations), n.keys(rotations+1)...)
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
	r.locked(func() { r.doing = doing })
	change()
	for _, serving := range r.replicas {
		serving.awaitReads(r.t)
		serving.awaitKeys(r.t, r.deployment, r.rotations)
		serving.Await(r.t, "a clean status after: "+doing, func() error { return serving.status(r.t).err() })
	}
}

// replace puts a replica back in service as soon as it is ready, as a Service does.
func (r *rollout) replace(i int, b build) {
	leaving := r.replicas[i]
	r.locked(func() { r.replicas[i] = nil })
	leaving.stop(r.t)
	started := r.site.serve(r.t, b, r.deployment, r.stores[i])
	r.locked(func() { r.replicas[i] = &started })
	r.ask()
}

func (r *rollout) rotate() {
	r.site.list(r.t, r.rotations+1)
	for _, serving := range r.replicas {
		serving.awaitKeys(r.t, r.deployment, r.rotations+1)
	}
	r.locked(func() { r.rotations++ })
}

func (r *rollout) withoutSources(change func()) func() {
	return func() {
		r.site.loseSources(r.t)
		r.step(r.doing, change)
		r.site.list(r.t, r.rotations)
	}
}
