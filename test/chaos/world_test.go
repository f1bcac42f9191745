//go:build linux

package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	issuerHost = "oidc.example.com"
	issuer     = "https://" + issuerHost
)

// world is the replicas and all that they read. Only the test's own goroutine changes it.
type world struct {
	setup
	t      *testing.T
	random *rand.Rand
	// step names the faults of the moment.
	step  string
	truth truth

	// The survivor is never restarted, so that whatever leaks adds up.
	survivor, victim *replica
	ca               *harness.CA
	certificate      harness.Certificate
	// apiserver is a source of keys. cluster, if there is one, has the state and judges the callers.
	apiserver              *apiserver
	cluster                *harness.APIServer
	namespace, callerToken string

	// rotating is the tenant at issuer. Only a configuration file has others.
	rotating            *tenant
	neighbors, visitors []*tenant
	// dir has the key files and the configuration file. names counts the names made up for files and ids.
	dir, configFile, revisionKeyFile string
	revision, names                  int

	// The rotating tenant's key file has the signer, then its active key, which signs next. A compromised key
	// is revoked, and stays in the file for a while.
	keyFile     *source
	signer      *harness.Key
	compromised []*harness.Key
	// The apiserver lists its key, and the one before it, which is revoked.
	clusterKey, oldClusterKey *harness.Key
	// revoked has the IDs in revokedFile. unlisted has those that a revert has taken off it, or off revokedKeyIDs.
	revokedFile       string
	revoked, unlisted []string
	// oldState is from the start, or from the last time that it was restored.
	oldState backup

	stateFault, stateUnreadable, diskFull bool
	// hadSlowRestart is set once the victim has restarted since the state became unreadable.
	hadSlowRestart                bool
	slowRestarts, skippedRestarts int
}

type replica struct {
	*harness.Server
	name, address, stateDir string
	// term is odd while the replica owes every caller an answer.
	term atomic.Int64
}

func (w *world) replicas() []*replica { return []*replica{w.survivor, w.victim} }

func (w *world) client(r *replica) *http.Client { return w.asCaller(w.ca.Client(r.address)) }

func newWorld(t *testing.T, s setup, random *rand.Rand) *world {
	w := &world{setup: s, t: t, random: random, step: "the start", ca: harness.NewCA(t), dir: t.TempDir()}
	w.truth.tokens = map[signer]string{}
	w.truth.revoked = map[string]int{}
	w.truth.origins = map[string]*source{}
	w.certificate = w.ca.Issue(t, issuerHost)
	w.keyFile = w.newSource()
	w.revokedFile = harness.TempFile(t, "revoked", w.revocations())
	w.rotating = &tenant{urls: []string{issuer}, sources: []*source{w.keyFile}}
	w.clusterKey = w.newKey()
	w.apiserver = newAPIServer(t, w.ca)
	w.apiserver.list(w.clusterKey)
	if w.config {
		w.configFile = filepath.Join(w.dir, "issuers.yaml")
		w.revisionKeyFile = w.newSource().path
		w.neighbors = []*tenant{{urls: tenantURLs()[:1], sources: []*source{w.newSource()}}}
		w.writeConfiguration()
	}
	w.truth.beginEdit(w.layout())
	flags := w.flags()
	w.survivor = w.newReplica("survivor", flags)
	w.victim = w.newReplica("victim", flags)
	w.switchSigner()
	w.truth.sign(t, w.clusterKey, issuer)
	w.awaitRecovery()
	w.retainKeys()
	w.oldState = w.backUpState()
	return w
}

func (w *world) flags() []string {
	flags := append(w.certificate.Flags(), "--revoked-keys-file="+w.revokedFile, "--refresh-interval=300ms", "--shutdown-delay=100ms")
	if w.configMaps {
		flags = append(flags, w.joinCluster()...)
	}
	if w.config {
		return append(flags, "--authorization-mode=AlwaysAllow", "--config="+w.configFile)
	}
	flags = append(flags, "--service-account-issuer="+issuer, "--service-account-key-file="+w.keyFile.path)
	if w.rbac {
		// --kubeconfig is the real cluster's, so the apiserver that fails on demand is followed by its URL.
		return append(flags, "--authorization-mode=RBAC", "--from-jwks-url=https://"+w.apiserver.address+route.JWKSPath,
			"--jwks-certificate-authority="+w.ca.File)
	}
	return append(flags, "--authorization-mode=AlwaysAllow", "--from-apiserver", "--kubeconfig="+w.apiserver.kubeconfig)
}

func (w *world) newReplica(name string, flags []string) *replica {
	r := &replica{name: name}
	if !w.configMaps {
		r.stateDir = filepath.Join(w.t.TempDir(), "state")
		flags = append(slices.Clip(flags), "--state-dir="+r.stateDir)
	}
	r.Server = harness.Serve(w.t, flags...)
	r.address = r.Address
	r.term.Add(1)
	return r
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("during %s: %v", w.step, err)
	}
}

// stopIfFailed ends the test if a relying party has complained.
func (w *world) stopIfFailed() {
	if w.t.Failed() {
		w.t.Fatalf("that was during %s", w.step)
	}
}

func (w *world) await(what string, condition func() error) {
	w.t.Helper()
	harness.Eventually(w.t, what+", during "+w.step, func() error {
		w.stopIfFailed()
		return condition()
	})
}

func (w *world) pause(most time.Duration) { time.Sleep(time.Duration(w.random.Int64N(int64(most)))) }

// newKey returns a key of the rotating tenant.
func (w *world) newKey() *harness.Key { return w.truth.newKey(w.t, w.keyFile) }

// keys ends with those in use, so that any cut loses one.
func (w *world) keys() []byte {
	return harness.PublicPEM(append(slices.Clone(w.compromised), w.signer, w.keyFile.active)...)
}

func (w *world) revocations() []byte {
	return []byte("# revoked\n" + strings.Join(w.revoked, "\n") + "\n")
}

// offerNextKey adds a key to the file, and drops the one that signed before the present signer.
func (w *world) offerNextKey() {
	if w.signer != nil {
		w.truth.expire(w.signer)
	}
	w.signer = w.keyFile.active
	w.keyFile.active = w.newKey()
	if w.random.IntN(2) == 0 {
		harness.ReplaceFile(w.t, w.keyFile.path, w.keys())
	} else {
		w.writeInTwo(w.keyFile.path, w.keys(), 0, func() {})
	}
}

func (w *world) switchSigner() {
	w.awaitKeys()
	w.truth.sign(w.t, w.keyFile.active, w.rotating.urls...)
}

// awaitKeys waits until both replicas publish the rotating tenant's keys in use, any others given, and no more.
func (w *world) awaitKeys(others ...*harness.Key) {
	w.awaitKeysAt(issuer, append(others, w.keysOf(w.rotating)...), nil)
}

// awaitKeysAt waits until both replicas publish the keys, and no others but optional ones. With no keys it
// waits for a 503.
func (w *world) awaitKeysAt(url string, keys, optional []*harness.Key) {
	want := keyIDs(keys)
	for _, r := range w.replicas() {
		w.await("the right keys at the "+r.name, func() error {
			if len(keys) == 0 {
				return harness.Expect(http.StatusServiceUnavailable, w.client(r), url+route.JWKSPath)
			}
			ids, err := harness.KeyIDs(w.client(r), url+route.JWKSPath)
			if got := sets.New(ids...); err == nil && (!got.IsSuperset(want) || !want.Union(keyIDs(optional)).IsSuperset(got)) {
				err = fmt.Errorf("%s lists %q, not %q", url, ids, sets.List(want))
			}
			return err
		})
	}
}

func keyIDs(keys []*harness.Key) sets.Set[string] {
	ids := sets.New[string]()
	for _, key := range keys {
		ids.Insert(key.ID)
	}
	return ids
}

// rotateClusterKey revokes the old key, which the cluster goes on listing. So in an outage the replicas
// remember a key that they must publish and one that they mustn't.
func (w *world) rotateClusterKey() {
	old := w.clusterKey
	w.oldClusterKey = old
	w.clusterKey = w.newKey()
	w.apiserver.list(old, w.clusterKey)
	w.awaitKeys(old)
	w.awaitStored()
	w.truth.sign(w.t, w.clusterKey, w.rotating.urls...)
	w.revokeInList(old)
}

// revoke has write revoke a key. Once both replicas have withdrawn it, it may never be served again.
func (w *world) revoke(key *harness.Key, write func()) {
	w.truth.expire(key)
	write()
	w.awaitKeys()
	w.awaitTenants()
	w.truth.revoke(key)
}

func (w *world) revokeInList(key *harness.Key) {
	w.revoke(key, func() {
		w.revoked = append(w.revoked, key.ID)
		harness.ReplaceFile(w.t, w.revokedFile, w.revocations())
	})
}

func (w *world) status(r *replica) (report status.Report) {
	w.check(json.Unmarshal([]byte(r.Admin(w.t, "/status").Body), &report))
	return report
}

func (w *world) problems(r *replica) string {
	report := w.status(r)
	problems := report.Problems
	for _, described := range report.Issuers {
		problems = append(problems, described.Problems...)
		for _, source := range described.Sources {
			if source.Stale() {
				problems = append(problems, source.Name+" is stale: "+source.Error)
			}
		}
	}
	return strings.Join(problems, "\n")
}

// awaitReport shows that a fault has reached the product, and that its operator is told.
func (w *world) awaitReport(text string) {
	w.await("/status to say "+text, func() error {
		if problems := w.problems(w.survivor); !strings.Contains(problems, text) {
			return fmt.Errorf("it says %q", problems)
		}
		return nil
	})
}

func (w *world) awaitRecovery() {
	for _, r := range w.replicas() {
		w.await("every problem to clear", func() error {
			if problems := w.problems(r); problems != "" {
				return errors.New(problems)
			}
			return nil
		})
	}
	w.stateFault = false
	w.stateUnreadable = false
	w.hadSlowRestart = false
	w.awaitTenants()
	w.awaitStored()
}

type usage struct{ goroutines, descriptors float64 }

func (w *world) usage() usage {
	return usage{goroutines: w.survivor.Metric(w.t, "go_goroutines"), descriptors: w.survivor.Metric(w.t, "process_open_fds")}
}

// leastUsage leaves out the reads of sources that are under way.
func (w *world) leastUsage() usage {
	least := w.usage()
	for range 20 {
		time.Sleep(20 * time.Millisecond)
		now := w.usage()
		least = usage{min(least.goroutines, now.goroutines), min(least.descriptors, now.descriptors)}
	}
	return least
}

func (w *world) awaitUsage(baseline usage) {
	// The scrape's own goroutines vary.
	const spare = 2
	w.await("goroutines and descriptors to be given back", func() error {
		if now := w.usage(); now.goroutines > baseline.goroutines+spare || now.descriptors > baseline.descriptors {
			return fmt.Errorf("a leak: %+v, from %+v", now, baseline)
		}
		return nil
	})
}
