// A history does one thing at a time, so the race detector would only slow it down.

//go:build !race

package jwks_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// The models' world has two sources and three IDs, of which the first and the last name one key.
var (
	modelKeys    = []jwks.Key{keyA, keyB, testkeys.Named("z", 1)}
	modelSources = []string{"first", "second"}
	revocations  = []string{"a", "b", "z", keyA.Fingerprint()}
)

// mask is a set of modelKeys.
type mask uint8

func (m mask) keys() (keys []jwks.Key) {
	for i, key := range modelKeys {
		if m&(1<<i) != 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

func (m mask) String() string { return fmt.Sprint(testkeys.IDs(testkeys.Set(m.keys()...))) }

func published(k *jwks.Keyring) (m mask) {
	set, _ := k.Keys()
	for i, key := range modelKeys {
		if _, ok := set.Lookup(key.ID()); ok {
			m |= 1 << i
		}
	}
	return m
}

// revokedBy returns the keys that a list revokes. An ID means nothing until its key has been seen.
func revokedBy(list []string, seen mask) (m mask) {
	for _, known := range seen.keys() {
		for i, key := range modelKeys {
			if key.Fingerprint() == known.Fingerprint() && (slices.Contains(list, known.ID()) || slices.Contains(list, known.Fingerprint())) {
				m |= 1 << i
			}
		}
	}
	return m
}

// world is what one history shares: its dice, clock, store and account of itself.
type world struct {
	*rand.Rand
	now       time.Time
	retention time.Duration
	store     store
	steps     []func() string
}

func (w *world) note(format string, args ...any) {
	w.now = w.now.Add(time.Millisecond)
	w.steps = append(w.steps, func() string { return fmt.Sprintf(format, args...) })
}

func (w *world) someKeys() mask { return mask(w.IntN(1 << len(modelKeys))) }

func (w *world) someRevocations() []string {
	return slices.DeleteFunc(slices.Clone(revocations), func(string) bool { return w.IntN(4) > 0 })
}

// process is one keyring and what it was last told.
type process struct {
	*jwks.Keyring
	stubs      [2]stub
	configured []int
	revoked    []string
	// live says which sources answered their last read, and answers what they said.
	live    [2]bool
	answers [2]mask
}

func (w *world) start(configured []int, revoked []string) *process {
	p := &process{configured: configured, revoked: revoked}
	var sources []jwks.Source
	for _, i := range configured {
		p.stubs[i].name = modelSources[i]
		sources = append(sources, &p.stubs[i])
	}
	p.Keyring = newKeyring(w.retention, sources...)
	p.SetClock(func() time.Time { return w.now })
	p.SetRevoked(revoked)
	return p
}

func (p *process) read(source int, keys mask) {
	p.stubs[source].list(keys.keys()...)
	p.live[source] = true
	p.answers[source] = keys
	_ = p.Refresh(context.Background(), modelSources[source])
}

func (p *process) failRead(source int) {
	p.stubs[source].fail()
	p.live[source] = false
	_ = p.Refresh(context.Background(), modelSources[source])
}

func (p *process) liveKeys() (m mask) {
	for i, live := range p.live {
		if live {
			m |= p.answers[i]
		}
	}
	return m
}

func runHistories(t *testing.T, count int, history func(*world) error) {
	const shards = 4
	for shard := range shards {
		t.Run(fmt.Sprint("shard", shard), func(t *testing.T) {
			t.Parallel()
			for seed := shard; seed < count; seed += shards {
				w := &world{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
				w.retention = time.Duration(w.IntN(3)) * time.Hour
				if err := history(w); err != nil {
					var account strings.Builder
					for _, step := range w.steps {
						fmt.Fprintln(&account, step())
					}
					t.Fatalf("seed %d, retention %s: %v, after:\n%s", seed, w.retention, err, &account)
				}
			}
		})
	}
}

// model is the rules of docs/keys.md for one server that never forgets.
type model struct {
	lastGood [2]mask
	seen     mask
	served   mask
	dropped  [3]time.Time
	// setBack is how far the clock has been set back, by which a retention may be longer.
	setBack time.Duration
}

func (m *model) list(source int, keys mask, now time.Time) {
	for i := range modelKeys {
		if m.lastGood[source]&^keys&(1<<i) != 0 && now.After(m.dropped[i]) {
			m.dropped[i] = now
		}
	}
	m.lastGood[source] = keys
	m.seen |= keys
}

func (m *model) decide(w *world, p *process) mask {
	var kept mask
	for _, source := range p.configured {
		kept |= m.lastGood[source]
	}
	for source, keys := range m.lastGood {
		m.list(source, keys&kept, w.now)
	}
	for i, dropped := range m.dropped {
		end := dropped.Add(w.retention)
		if published(p.Keyring)&(1<<i) != 0 {
			end = end.Add(m.setBack)
		}
		if w.retention > 0 && w.now.Before(end) {
			kept |= 1 << i
		}
	}
	m.served = (p.liveKeys() | m.served&kept) &^ revokedBy(p.revoked, m.seen)
	return m.served
}

func TestKeyringFollowsTheModel(t *testing.T) {
	runHistories(t, 10_000, func(w *world) error {
		var m model
		var outdated []byte
		p := w.start([]int{0, 1}, nil)
		read := func(source int) {
			keys := w.someKeys()
			w.note("%s lists %s", modelSources[source], keys)
			p.read(source, keys)
			m.list(source, keys, w.now)
		}
		read(0)
		w.note("second lists nothing")
		p.read(1, 0)
		for range 14 {
			if got, want := published(p.Keyring), m.decide(w, p); got != want {
				return fmt.Errorf("published %s, want %s", got, want)
			}
			switch source, roll := p.configured[w.IntN(len(p.configured))], w.IntN(16); {
			case roll < 6:
				read(source)
			case roll < 8:
				w.note("%s fails", modelSources[source])
				p.failRead(source)
			case roll < 10:
				p.revoked = w.someRevocations()
				w.note("revoke %v", p.revoked)
				p.SetRevoked(p.revoked)
			case roll < 14:
				step := time.Duration(w.IntN(110)-20) * time.Minute
				w.note("the clock steps %s", step)
				w.now = w.now.Add(step)
				m.setBack -= min(step, 0)
				p.SetRevoked(p.revoked) // In place of Run's timer.
			case roll < 15:
				configured := [][]int{{0, 1}, {0, 1}, {0}, {1}}[w.IntN(4)]
				w.note("restart with sources %v", configured)
				outdated = w.store.record
				w.store.sync(p.Keyring)
				p = w.start(configured, p.revoked)
				w.store.sync(p.Keyring)
			default:
				w.note("an outdated record turns up")
				testkeys.Must(p.Sync(outdated))
			}
		}
		return nil
	})
}

func TestReplicasFollowTheModel(t *testing.T) {
	runHistories(t, 1_500, func(w *world) error {
		both := []int{0, 1}
		replicas := []*process{w.start(both, nil), w.start(both, nil)}
		// newest is each source's last answer to either replica. A restart may lose one that wasn't stored.
		var newest [2]mask
		var everRevoked mask
		restarted := false
		read := func(r, source int, keys mask) {
			w.note("%s lists %s to replica %d", modelSources[source], keys, r)
			replicas[r].read(source, keys)
			newest[source] = keys
		}
		for r := range replicas {
			read(r, 0, w.someKeys())
			read(r, 1, 0)
		}
		w.store.sync(replicas[0].Keyring)
		for range 12 {
			r := w.IntN(2)
			source := w.IntN(2)
			switch p, roll := replicas[r], w.IntN(16); {
			case roll < 6:
				read(r, source, w.someKeys())
			case roll < 8:
				w.note("%s fails for replica %d", modelSources[source], r)
				p.failRead(source)
			case roll < 9:
				p.revoked = w.someRevocations()
				w.note("replica %d revokes %v", r, p.revoked)
				p.SetRevoked(p.revoked)
				everRevoked |= revokedBy(p.revoked, 0b111)
			case roll < 11:
				step := time.Duration(w.IntN(90)) * time.Minute
				w.note("the clock steps %s", step)
				w.now = w.now.Add(step)
			case roll < 12:
				w.note("replica %d restarts", r)
				replicas[r] = w.start(both, p.revoked)
				restarted = true
				fallthrough
			default:
				w.note("replica %d syncs", r)
				w.store.sync(replicas[r].Keyring)
			}
			p := replicas[r]
			got := published(p.Keyring)
			if missing := p.liveKeys() &^ revokedBy(p.revoked, 0b111) &^ got; missing != 0 {
				return fmt.Errorf("replica %d lacks the listed keys %s", r, missing)
			}
			if wrong := got & revokedBy(p.revoked, got|p.liveKeys()); wrong != 0 {
				return fmt.Errorf("replica %d publishes the revoked keys %s", r, wrong)
			}
		}
		agreeOn := func(want, doubtful mask) error {
			if err := w.store.converge(replicas[0].Keyring, replicas[1].Keyring); err != nil {
				return err
			}
			if a, b := published(replicas[0].Keyring), published(replicas[1].Keyring); a != b || a&^doubtful != want&^doubtful {
				return fmt.Errorf("the replicas publish %s and %s, want %s give or take %s", a, b, want, doubtful)
			}
			return nil
		}

		w.note("they sync while they may still disagree")
		if err := w.store.converge(replicas[0].Keyring, replicas[1].Keyring); err != nil {
			return err
		}
		w.note("nothing is revoked, and every source fails for longer than the retention")
		for _, p := range replicas {
			p.SetRevoked(nil)
			p.failRead(0)
			p.failRead(1)
		}
		w.now = w.now.Add(w.retention)
		if restarted {
			everRevoked = 0b111
		}
		if err := agreeOn(newest[0]|newest[1], everRevoked); err != nil {
			return err
		}
		last := w.someKeys()
		for r := range replicas {
			read(r, 0, last)
			read(r, 1, 0)
		}
		w.now = w.now.Add(w.retention)
		return agreeOn(last, 0)
	})
}
