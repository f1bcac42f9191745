package rotation

import (
	"context"
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/doctor"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// look returns the keys that are waited for, or an error that says why the wanted state doesn't hold. It errs on the side of
// waiting: a key is visible only if every relying party can use it, and gone only if none might.
func (w Wait) look(ctx context.Context, published relyingparty.Published) ([]jwks.Key, error) {
	var cluster jwks.Reading
	if w.Replicas != nil {
		var err error
		cluster, err = w.Replicas(ctx)
		if err != nil {
			return nil, err
		}
	}
	served := doctor.Inspect(published)
	if w.Gone {
		return nil, w.checkGone(served, cluster)
	}
	return w.visibleKeys(served, cluster)
}

// mentionedIDs returns the IDs under which the JWKS has the subject, even in an entry that can't be used.
func (w Wait) mentionedIDs(served doctor.Inspection) []string {
	ids := IDs(w.among(served.Listed))
	for _, id := range w.IDs() {
		if served.Names(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (w Wait) checkGone(served doctor.Inspection, cluster jwks.Reading) error {
	if mentioned := w.mentionedIDs(served); len(mentioned) > 0 {
		return fmt.Errorf("the issuer still publishes the key %s", mentioned[0])
	}
	if listed := w.among(cluster.Keys.Keys()); len(listed) > 0 {
		return fmt.Errorf("an apiserver replica still lists the key %s", listed[0].ID())
	}
	if served.Incomplete {
		return fmt.Errorf("the JWKS has a malformed entry that may be the key (%w)", served.Failure)
	}
	return nil
}

func (w Wait) visibleKeys(served doctor.Inspection, cluster jwks.Reading) ([]jwks.Key, error) {
	mentioned := w.mentionedIDs(served)
	mayBeListed := len(mentioned) > 0 || served.Incomplete
	switch {
	case mayBeListed && served.Failure != nil:
		return nil, fmt.Errorf("relying parties would refuse what the issuer publishes (%w); issuer-discovery doctor has the fix", served.Failure)
	case len(w.among(served.Listed)) > 0 && len(w.among(served.Usable)) == 0:
		return nil, fmt.Errorf("the issuer lists the key %s, but relying parties would skip it; issuer-discovery doctor says why", mentioned[0])
	}
	usable, err := jwks.NewSet(served.Usable...)
	if err != nil {
		return nil, err
	}
	keys, err := w.asTokensNameThem(usable, cluster)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if err := w.checkPublished(usable, key); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// asTokensNameThem returns the keys under the IDs that the cluster has for them, or else under the subject's own.
func (w Wait) asTokensNameThem(published jwks.Set, cluster jwks.Reading) ([]jwks.Key, error) {
	wanted, err := w.wantedKeys(published)
	if err != nil || w.Replicas == nil {
		return wanted, err
	}
	var named []jwks.Key
	for _, key := range wanted {
		listed := sameMaterial(cluster.Keys.Keys(), key)
		if len(listed) == 0 {
			return nil, fmt.Errorf("no apiserver replica lists the key %s", key.ID())
		}
		for _, key := range listed {
			if slices.Contains(cluster.Disputed, key.ID()) {
				return nil, fmt.Errorf("only some apiserver replicas list the key %s", key.ID())
			}
		}
		named = append(named, listed...)
	}
	return named, nil
}

// wantedKeys returns the subject's keys. If only an ID was given, it finds the key among the published ones.
func (w Wait) wantedKeys(published jwks.Set) ([]jwks.Key, error) {
	if key, ok := published.Lookup(w.KeyID); ok {
		return []jwks.Key{key}, nil
	}
	if w.KeyID == "" {
		return w.Keys.Keys(), nil
	}
	matches := w.among(published.Keys())
	if len(matches) == 0 {
		return nil, fmt.Errorf("the issuer doesn't publish the key %s", w.KeyID)
	}
	// KeyID is another spelling of a fingerprint. It stands for the ID that Kubernetes derives, which is the fingerprint.
	wanted := slices.DeleteFunc(slices.Clone(matches), func(key jwks.Key) bool { return key.ID() != key.Fingerprint() })
	if len(wanted) == 0 {
		return nil, fmt.Errorf("the issuer publishes the key %s only under the ID %s, so tokens that name it would be refused",
			w.KeyID, matches[0].ID())
	}
	return wanted, nil
}

// checkPublished fails unless the key is published under the very ID that it has.
func (w Wait) checkPublished(published jwks.Set, key jwks.Key) error {
	others := sameMaterial(published.Keys(), key)
	switch {
	case slices.Contains(others, key):
		return nil
	case len(others) == 0:
		return fmt.Errorf("the issuer doesn't publish the key %s", key.ID())
	case w.Replicas == nil:
		return fmt.Errorf("the issuer publishes the key under the ID %s, but kube-apiserver will put %s in tokens; "+
			"publish it under that, or with an external signer give --kubeconfig or --kid", others[0].ID(), key.ID())
	}
	return fmt.Errorf("the issuer publishes the key under the ID %s, but the cluster will put %s in tokens; publish the cluster's own JWKS",
		others[0].ID(), key.ID())
}
