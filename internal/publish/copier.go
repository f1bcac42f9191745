package publish

import (
	"context"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
)

// mode is what may be done to a copy.
type mode int

const (
	update mode = iota
	compareOnly
	withdrawOnly
)

// copier keeps one copy, one pass at a time. It has what must last from one pass to the next.
type copier struct {
	*reconciler
	destination destination.Address
	// store is nil for a ConfigMap, which each pass opens for itself.
	store destination.Store
	mode  mode
	// record is what recordName returns, once it has been called.
	record string

	copyState copyState
	// stateUnreadable is set while retained keys may be in stored state that couldn't be read.
	stateUnreadable bool
	// seen has the digest of each file as the last pass left it.
	seen digests
	// owesHeartbeat is set until a ConfigMap has been confirmed once.
	owesHeartbeat bool
	// warned is the last pass's warning about the credential.
	warned string
}

// newCopier comes before anything is stored, so a problem with the state is one of reading it.
func (r *reconciler) newCopier(issuer *fleet.Issuer, mode mode) *copier {
	// Rule has checked both the destination and its client.
	d, _ := destination.Parse(issuer.Config().PublishTo)
	c := &copier{reconciler: r, destination: d, mode: mode, owesHeartbeat: d.IsConfigMap()}
	_ = c.open()
	c.stateUnreadable = issuer.Config().KeyRetention > 0 && c.hasStateProblem(issuer)
	return c
}

func (c *copier) open() (err error) {
	if !c.destination.IsConfigMap() {
		c.store, err = c.openStore(c.destination)
	}
	return err
}

func (c *copier) hasStateProblem(issuer *fleet.Issuer) bool {
	return len(c.fleet.StoreProblems())+len(issuer.RecordProblems()) > 0
}

// sync compares the copy with what is known now, and corrects it as far as the mode allows.
func (c *copier) sync(ctx context.Context, issuer *fleet.Issuer) (Result, error) {
	result, err := c.newPass().syncCopy(ctx, issuer)
	result.Issuer = string(issuer.URL())
	result.Destination = c.destination.String()
	if err != nil {
		result.State = Failed
	}
	warning := c.credentialWarning(issuer)
	if warning != "" && warning != c.warned {
		result.Warnings = append(result.Warnings, warning)
	}
	c.warned = warning
	return result, err
}
