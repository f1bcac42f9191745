package rotation

import (
	"context"
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/doctor"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// look fails closed both ways: a key is in sight only if every relying party can use it, and gone only if none might.
func (c Wait) look(ctx context.Context, published relyingparty.Published) (keys []jwks.Key, err error) {
	var cluster jwks.Reading
	if c.Replicas != nil {
		cluster, err = c.Replicas(ctx)
		if err != nil {
			return nil, err
		}
	}
	served := doctor.Inspect(published)
	visible := IDs(c.in(served.Listed))
	for _, id := range c.IDs() {
		if served.Names(id) {
			visible = append(visible, id)
		}
	}
	switch listed := c.in(cluster.Keys.Keys()); {
	case c.Gone && len(visible) > 0:
		return nil, fmt.Errorf("the issuer still publishes the key %s", visible[0])
	case c.Gone && len(listed) > 0:
		return nil, fmt.Errorf("an apiserver replica still lists the key %s", listed[0].ID())
	case c.Gone && served.Incomplete:
		return nil, fmt.Errorf("the JWKS has a malformed entry that may be the key (%w)", served.Failure)
	case c.Gone:
		return nil, nil
	case (len(visible) > 0 || served.Incomplete) && served.Failure != nil:
		return nil, fmt.Errorf("relying parties would refuse what the issuer publishes (%w); issuer-discovery doctor has the fix", served.Failure)
	case len(c.in(served.Listed)) > 0 && len(c.in(served.Usable)) == 0:
		return nil, fmt.Errorf("the issuer lists the key %s, but relying parties would skip it; issuer-discovery doctor says why", visible[0])
	}
	usable, err := jwks.NewSet(served.Usable...)
	if err == nil {
		keys, err = c.asTokensNameThem(usable, cluster)
	}
	for _, key := range keys {
		if err == nil {
			err = c.checkPublished(usable, key)
		}
	}
	if err != nil {
		return nil, err
	}
	return keys, nil
}

// asTokensNameThem returns the keys under the IDs that the cluster has for them, or else under the subject's own.
func (c Wait) asTokensNameThem(published jwks.Set, cluster jwks.Reading) (named []jwks.Key, _ error) {
	wanted := c.Keys.Keys()
	if key, ok := published.Lookup(c.KeyID); ok {
		wanted = []jwks.Key{key}
	} else if c.KeyID != "" {
		// Another spelling of a fingerprint stands for the ID that Kubernetes derives.
		matches := c.in(published.Keys())
		wanted = slices.DeleteFunc(slices.Clone(matches), func(key jwks.Key) bool { return key.ID() != key.Fingerprint() })
		if len(matches) == 0 {
			return nil, fmt.Errorf("the issuer doesn't publish the key %s", c.KeyID)
		}
		if len(wanted) == 0 {
			return nil, fmt.Errorf("the issuer publishes the key %s only under the ID %s, so tokens that name it would be refused", c.KeyID, matches[0].ID())
		}
	}
	if c.Replicas == nil {
		return wanted, nil
	}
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

func (c Wait) checkPublished(published jwks.Set, key jwks.Key) error {
	others := sameMaterial(published.Keys(), key)
	switch {
	case slices.Contains(others, key):
		return nil
	case len(others) == 0:
		return fmt.Errorf("the issuer doesn't publish the key %s", key.ID())
	case c.Replicas == nil:
		return fmt.Errorf("the issuer publishes the key under the ID %s, but kube-apiserver will put %s in tokens; publish it under that, or with an external signer give --kubeconfig or --kid", others[0].ID(), key.ID())
	}
	return fmt.Errorf("the issuer publishes the key under the ID %s, but the cluster will put %s in tokens; publish the cluster's own JWKS", others[0].ID(), key.ID())
}
