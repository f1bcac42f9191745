package templates

import (
	"errors"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube/heartbeat"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// object is what a watch knows of one name.
type object struct {
	content
	// lastGood is what the issuer's keyring has from the object, and size what the object counts for in its quota.
	lastGood jwks.Set
	size     int
	// dropped counts the keys that the object has stopped listing, and retained has those that are still retained.
	dropped  int
	retained []*retainedKey
	// hadIssuer is set once the object has had an issuer. That has a record, so it counts as one even while it is refused.
	hadIssuer bool
	// listNumber is the number of the watch's last list that had the object.
	listNumber int
	// digest is that of the Secret or ConfigMap, if its content was taken in full.
	digest    digest
	heartbeat *heartbeat.Heartbeat
	// withdrawal is an answer with no keys that the fleet is yet to get, even if the object has had new keys since.
	withdrawal *config.InlineKeys

	// issuer is what template has made of the object, and expandErr why that can't be used.
	// conflict is expandErr, or else why the issuer can't run beside the entries' claims.
	issuer, template    *config.Issuer
	claims              *config.Claims
	expandErr, conflict error
	// delivered is the last keys that the fleet has had, and reported the last refusal that has been logged.
	delivered *config.InlineKeys
	reported  string
	// silent is set once the heartbeat has been reported as stopped.
	silent bool
}

// isRefused reports whether the object gets no issuer.
func (o *object) isRefused() bool { return o.refusal != nil || o.conflict != nil }

// problem returns what the object's owner should be told, and the reason for an Event.
func (o *object) problem() (reason string, err error) {
	switch {
	case o.refusal != nil:
		return "LimitExceeded", o.refusal
	case o.conflict != nil:
		return "IssuerRefused", o.conflict
	case o.keys.Err != nil && o.keys != notListed:
		return "InvalidKey", o.keys.Err
	case len(o.keys.Reading.Warnings) > 0:
		return "KeyWarning", errors.New(strings.Join(o.keys.Reading.Warnings, "; "))
	}
	return "", nil
}

// supersedes reports whether the object counts in place of one that another watch has under the same name.
func (o *object) supersedes(other *object) bool {
	onlyThisIsListed := o.keys != notListed && other.keys == notListed
	return o.Created.After(other.Created) || onlyThisIsListed
}
