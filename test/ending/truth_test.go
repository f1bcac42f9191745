package ending

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// key is the number of a test key.
type key int

type keySet = sets.Set[key]

// cluster has its public keys in a file, or else in a Secret.
type cluster struct {
	name string
	// namespace is empty unless the keys go in a Secret, and hasSecret is set while that exists.
	namespace string
	hasSecret bool
	// listed are its present keys, and own all that it has ever had.
	listed, own keySet
	// served are the last that any server has answered with.
	served keySet
}

func (w *world) newCluster(name, namespace string) *cluster {
	c := &cluster{name: name, namespace: namespace, listed: keySet{}, own: keySet{}}
	w.addKey(c)
	w.clusters = append(w.clusters, c)
	return c
}

func (w *world) newSecret(namespace string) *cluster {
	return w.newCluster(w.newName("secret"), namespace)
}

func (w *world) addKey(c *cluster) {
	k := key(len(w.keysByID))
	w.keysByID[testkeys.Key(int(k)).ID()] = k
	c.listed.Insert(k)
	c.own.Insert(k)
}

func (w *world) putSecret(c *cluster) {
	c.hasSecret = true
	w.writeKeys(c)
}

func (w *world) writeKeys(c *cluster) {
	w.notef("%s lists %v", c.name, sets.List(c.listed))
	var file strings.Builder
	for _, k := range sets.List(c.listed) {
		file.WriteString(testkeys.PEM(testkeys.Key(int(k))))
	}
	if c.namespace == "" {
		w.write(c.name+".pub", file.String())
	} else {
		w.hub.Put(c.namespace, c.name, []byte(file.String()), "")
	}
}

func (w *world) writeRevocations() {
	lines := []string{"# Revoked keys"}
	for _, k := range sets.List(w.revoked) {
		lines = append(lines, testkeys.Key(int(k)).ID())
	}
	w.write("revoked", strings.Join(lines, "\n")+"\n")
}

// trusted returns the keys that a cluster's relying parties should have.
func (w *world) trusted(c *cluster) keySet { return c.listed.Difference(w.revoked) }

// subject is a URL as one command has it. A server's replica keeps no copy alive, nor the reverse.
type subject struct{ command, url string }

// fate is what has become of a subject.
type fate struct {
	cluster *cluster
	// lives is set while the file of some process has the URL.
	lives bool
	// fleets are those that have it, or had it last.
	fleets []*deployment
	// isSplit is set if its fleet has been split since it was removed. Either half may be the one that goes on as that fleet.
	isSplit bool

	// mayEndAt is the first time at which it may have no keys. It is zero if it must not end. A URL that returns keeps it
	// until the processes have settled.
	mayEndAt time.Time
	// mustEndAt is zero unless it must end. It is set once the processes have settled, to endsWithin from then.
	mustEndAt  time.Time
	endsWithin time.Duration
	// wasCleared is set if a process that never ran it is to wait before it sets the mark again.
	wasCleared bool
	// isMoved is set if its Secret was deleted for a move.
	isMoved     bool
	isForgotten bool
}

func hasCome(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t) }

func (f *fate) mayHaveEnded() bool { return hasCome(f.mayEndAt) }

func (f *fate) mustHaveEnded() bool { return hasCome(f.mustEndAt) }

func (f *fate) allowEndAt(t time.Time) {
	if f.mayEndAt.IsZero() || t.Before(f.mayEndAt) {
		f.mayEndAt = t
	}
}

// updateFates follows a change of the files or the Secrets.
func (w *world) updateFates() {
	living := map[subject]*fate{}
	for _, p := range w.processes() {
		for _, e := range w.issuersOf(p.file()) {
			for _, url := range e.urls {
				s := subject{p.command, url}
				if living[s] == nil {
					living[s] = &fate{cluster: e.cluster, lives: true}
				}
				living[s].fleets = append(living[s].fleets, p.deployment)
			}
			if p.command == record.Publish && e.destination != "" {
				w.noteCopy(e.destination, p.deployment)
			}
		}
	}
	for s, f := range w.fates {
		switch {
		case living[s] != nil:
			living[s].mayEndAt = f.mayEndAt
		case f.lives:
			f.lives = false
			f.allowEndAt(time.Now().Add(removalDelay))
			f.endsWithin = removalDelay + runInterval
		}
	}
	for s, f := range living {
		w.fates[s] = f
	}
}

// setDeadlines is called once the processes have settled. No restart or outage from then on starts a delay anew.
func (w *world) setDeadlines() {
	for _, f := range w.fates {
		switch {
		case f.lives:
			f.mayEndAt = time.Time{}
		case f.mustEndAt.IsZero() && !f.isMoved:
			f.mustEndAt = time.Now().Add(f.endsWithin)
		}
	}
}

// watchLag is how long a process may take to end an object whose record it has got only after its list, as when it starts while
// the store is down. The record may be that of a new object, which another replica's watch has seen first.
const watchLag = 75 * time.Second

// deleteSecret ends the cluster's URL at once, unless it is for a move.
func (w *world) deleteSecret(c *cluster, forMove bool) {
	w.notef("%s is deleted (for a move: %t)", c.name, forMove)
	c.hasSecret = false
	if forMove {
		w.hub.DeleteForMove(c.namespace, c.name)
	} else {
		w.hub.Delete(c.namespace, c.name)
	}
	for s, f := range w.fates {
		if f.cluster != c {
			continue
		}
		// Only a watch shows the annotation. To a later list, the Secret is simply missing.
		isWatched := f.lives && !w.isDisturbed && slices.ContainsFunc(f.fleets[0].processes, func(p *process) bool {
			return p.command == s.command && !p.runsOnce
		})
		if !forMove || !isWatched {
			f.allowEndAt(time.Now())
		}
		if f.lives {
			f.lives = false
			f.isMoved = forMove
			if w.isStoreDown {
				f.endsWithin = watchLag
			}
		}
	}
}
