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

	"github.com/issuerdiscovery/issuer-discovery/internal/record"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// records returns the issuers' records in a replica's state, less those that are marked absent.
func (w *world) records(r *replica) (records []record.Issuer, err error) {
	add := func(data []byte, readErr error) {
		decoded, decodeErr := record.DecodeIssuer(data)
		if err = errors.Join(err, readErr, decodeErr); decoded.MergedInto == "" && !decoded.IsRemoved() {
			records = append(records, decoded)
		}
	}
	if !w.configMaps {
		paths, _ := filepath.Glob(filepath.Join(r.stateDir, "*.keys.json"))
		for _, path := range paths {
			add(os.ReadFile(path))
		}
		return records, err
	}
	list, err := w.cluster.Client.CoreV1().ConfigMaps(w.namespace).List(w.t.Context(), metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, configMap := range list.Items {
		if strings.HasSuffix(configMap.Name, ".keys") {
			add([]byte(configMap.Data["state.json"]), nil)
		}
	}
	return records, err
}

// awaitStored waits until the state has each tenant as it is configured now, with its keys. It stands for the
// minutes between publishing a key and signing with it, and between one edit and the next.
func (w *world) awaitStored() {
	for _, r := range w.replicas() {
		w.await("the "+r.name+"'s state to be current", func() error {
			records, err := w.records(r)
			for _, tenant := range w.tenants() {
				if len(w.keysOf(tenant)) > 0 && !slices.ContainsFunc(records, func(stored record.Issuer) bool { return w.isCurrent(stored, tenant) }) {
					err = errors.Join(err, fmt.Errorf("no record is current for %s", tenant.urls[0]))
				}
			}
			for _, stored := range records {
				if url := stored.URLs[0]; !stored.WasRemoved && url != revisionURL && w.layout()[url] == nil {
					err = errors.Join(err, fmt.Errorf("the record of %s doesn't say that it is absent", url))
				}
			}
			return err
		})
	}
}

func (w *world) isCurrent(stored record.Issuer, t *tenant) bool {
	lacks := func(key *harness.Key) bool { return len(stored.ListedBy[key.ID]) == 0 }
	if stored.ID != t.id || !slices.Equal(stored.URLs, t.urls) || slices.ContainsFunc(w.keysOf(t), lacks) {
		return false
	}
	return !slices.ContainsFunc(t.sources, func(s *source) bool {
		return s.active != nil && !slices.Contains(stored.ListedBy[s.active.ID], "file:"+s.path)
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
