package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// UnrevokeOptions are the flags of keys unrevoke.
type UnrevokeOptions struct {
	StoreOptions
	// KeyID may also be a fingerprint.
	KeyID string
	// Issuers are URLs. None means all.
	Issuers []string
}

// Unrevoker is the command keys unrevoke, ready to run.
type Unrevoker struct {
	options UnrevokeOptions
	stores  []state.Store
}

// Unrevoked says what an Unrevoker has done.
type Unrevoked struct {
	Fingerprint string
	// The key is no longer revoked for URLs, and stays revoked for OtherURLs.
	URLs      []string
	OtherURLs []string
}

// Validate joins all that is wrong with the options.
func (o *UnrevokeOptions) Validate() (*Unrevoker, error) {
	stores, storesErr := o.open()
	keyErr := usage.CheckKeyID("kid", o.KeyID)
	if o.KeyID == "" {
		keyErr = errors.New("--kid: is required; give the key's ID, as issuer-discovery keys shows it")
	}
	if err := errors.Join(keyErr, storesErr); err != nil {
		return nil, err
	}
	return &Unrevoker{options: *o, stores: stores}, nil
}

// Run undoes the revocations of the one key that KeyID names.
func (u *Unrevoker) Run(ctx context.Context) (Unrevoked, error) {
	o := &u.options
	all, err := state.ListRevocations(ctx, u.stores, issuerurl.Addresses(o.Issuers)...)
	if err != nil {
		return Unrevoked{}, err
	}
	fingerprint, err := o.findKey(all)
	if err != nil {
		return Unrevoked{}, err
	}
	var undone []state.Remembered
	var urls, otherURLs []string
	for _, r := range all {
		switch {
		case r.Fingerprint != fingerprint:
		case o.covers(r):
			undone = append(undone, r)
			urls = append(urls, string(r.URL))
		default:
			otherURLs = append(otherURLs, string(r.URL))
		}
	}
	if err := state.Unrevoke(ctx, u.stores, undone); err != nil {
		return Unrevoked{}, err
	}
	return Unrevoked{Fingerprint: fingerprint, URLs: slices.Compact(urls), OtherURLs: slices.Compact(otherURLs)}, nil
}

func (o *UnrevokeOptions) covers(r state.Remembered) bool {
	return len(o.Issuers) == 0 || slices.Contains(o.Issuers, string(r.URL))
}

// findKey returns the fingerprint of the one revoked key that --kid names.
func (o *UnrevokeOptions) findKey(all []state.Remembered) (string, error) {
	var keys []publickey.Ref
	for _, r := range all {
		if o.covers(r) {
			keys = append(keys, r.Ref())
		}
	}
	var fingerprints []string
	for _, key := range revocation.Named(o.KeyID).Match(keys) {
		fingerprints = record.Union(fingerprints, []string{key.Fingerprint})
	}
	switch len(fingerprints) {
	case 0:
		return "", fmt.Errorf("no revocation of %.100q is remembered there; check the ID, the store and any --issuer", o.KeyID)
	case 1:
		return fingerprints[0], nil
	}
	return "", usage.Error{Err: fmt.Errorf("--kid: %.100q names %d revoked keys; give one of the fingerprints %s",
		o.KeyID, len(fingerprints), strings.Join(fingerprints, ", "))}
}
