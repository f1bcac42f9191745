//go:build linux

package chaos

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// dataKey is where a ConfigMap has its record.
const dataKey = "state.json"

// rawState has the content of each record, by the name of its file or ConfigMap.
type rawState map[string][]byte

func (w *world) readRawState(r *replica) (rawState, error) {
	raw := rawState{}
	if w.configMaps {
		list, err := w.cluster.Client.CoreV1().ConfigMaps(w.namespace).List(w.t.Context(), metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, configMap := range list.Items {
			if strings.HasPrefix(configMap.Name, record.ConfigMapPrefix) {
				raw[configMap.Name] = []byte(configMap.Data[dataKey])
			}
		}
		return raw, nil
	}
	paths, _ := filepath.Glob(filepath.Join(r.stateDir, "*.json"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		raw[filepath.Base(path)] = data
	}
	return raw, nil
}

// storedState is what a replica would start with.
type storedState struct {
	// issuers lacks the records that are merged, or marked as removed.
	issuers []record.Issuer
	// revoked has the IDs of the revoked keys, by URL.
	revoked map[string][]string
}

func (w *world) readState(r *replica) (storedState, error) {
	stored := storedState{revoked: map[string][]string{}}
	raw, err := w.readRawState(r)
	for name, data := range raw {
		err = errors.Join(err, stored.add(strings.TrimSuffix(name, ".json"), data))
	}
	return stored, err
}

func (s *storedState) add(name string, data []byte) error {
	switch filepath.Ext(name) {
	case state.IssuerSuffix:
		decoded, err := record.DecodeIssuer(data)
		if err == nil && decoded.MergedInto == "" && !decoded.IsRemoved() {
			s.issuers = append(s.issuers, decoded)
		}
		return err
	case state.RevocationsSuffix:
		decoded, err := record.DecodeRevocations(data)
		for _, key := range decoded.Keys {
			if key.Binds("") {
				url := string(decoded.URL)
				s.revoked[url] = append(s.revoked[url], key.KeyID)
			}
		}
		return err
	}
	return nil
}

// awaitStored waits until the state has each tenant as it is configured now, with its keys and its revocations. It
// stands for the minutes between publishing a key and signing with it, and between one edit and the next.
func (w *world) awaitStored() {
	for _, r := range w.replicas() {
		w.await("the "+r.name+"'s state to be current", func() error {
			stored, err := w.readState(r)
			for _, tenant := range w.tenants() {
				err = errors.Join(err, w.checkStored(stored, tenant))
			}
			for _, described := range stored.issuers {
				url := described.URLs[0]
				if !described.WasRemoved && url != revisionURL && w.layout()[string(url)] == nil {
					err = errors.Join(err, fmt.Errorf("the record of %s doesn't say that it is absent", url))
				}
			}
			return err
		})
	}
}

func (w *world) awaitStoredIfPossible() {
	if !w.stateFault {
		w.awaitStored()
	}
}

func (w *world) checkStored(stored storedState, t *tenant) error {
	url := t.urls[0]
	isCurrent := func(described record.Issuer) bool { return w.isCurrent(described, t) }
	if len(w.keysOf(t)) > 0 && !slices.ContainsFunc(stored.issuers, isCurrent) {
		return fmt.Errorf("no record is current for %s", url)
	}
	for _, key := range w.revokedKeysOf(t) {
		if !slices.Contains(stored.revoked[url], key.ID) {
			return fmt.Errorf("the revocation of %s isn't stored for %s", key.ID, url)
		}
	}
	return nil
}

func (w *world) isCurrent(stored record.Issuer, t *tenant) bool {
	listedBy := map[string][]string{}
	for ref, history := range stored.Ledger.Keys() {
		listedBy[ref.ID] = history.ListedBy
	}
	lacks := func(key *harness.Key) bool { return len(listedBy[key.ID]) == 0 }
	if stored.ID != t.id || !slices.Equal(issuerurl.Strings(stored.URLs), t.urls) || slices.ContainsFunc(w.keysOf(t), lacks) {
		return false
	}
	return !slices.ContainsFunc(t.sources, func(s *source) bool {
		return s.active != nil && !slices.Contains(listedBy[s.active.ID], "file:"+s.path)
	})
}

// beginStateFault gives up the tokens of retained keys, which a replica that restarts without its state
// can't know. awaitRecovery asks for them again.
func (w *world) beginStateFault() {
	w.stateFault = true
	for _, t := range w.tenants() {
		for _, s := range t.sources {
			if s.retained != nil {
				w.truth.expire(s.retained)
			}
		}
	}
}
