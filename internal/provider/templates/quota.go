package templates

import (
	"errors"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// The limits of one namespace under one template.
const (
	maxIssuers      = 5000
	maxKeyBytes     = 5 << 20
	maxRevokedBytes = 1 << 20
	// Of the objects that never had an issuer, a watch keeps only this many to report on.
	maxRefusedToDescribe = 100
)

// A keyring remembers the IDs of up to maxWithdrawn keys that it has withdrawn. Each one after the first freeWithdrawn counts
// for withdrawnSize bytes.
const (
	maxWithdrawn  = 64
	freeWithdrawn = 8
	withdrawnSize = 300
)

const tryAgain = ", then change this object in any way to have it read again"

var (
	errTooManyIssuers = errors.New("its namespace is at the limit of 5,000 issuers; delete another" + tryAgain)
	errTooManyRevoked = errors.New("its namespace is at the limit of 1 MiB of revoked key IDs; " +
		"remove those of keys that are long gone" + tryAgain)
	errTooManyRetained = errors.New("its issuer is at the limit of 50 retained keys; wait until some have gone" + tryAgain)
	errTooManyKeys     = errors.New("its namespace is at the limit of 5 MiB of public keys, retained ones included; remove some" + tryAgain)
)

// quota is what the objects of one namespace make the server hold.
type quota struct {
	issuers, refused, keyBytes, revokedBytes int
	// retained are the keys that objects have dropped, oldest first. They count until their retention ends.
	retained []*retainedKey
}

// retainedKey is a key that an object has dropped, and what it counts for until its retention ends.
type retainedKey struct {
	key   jwks.Key
	size  int
	until time.Time
}

func newRetainedKey(key jwks.Key, until time.Time) *retainedKey {
	alone, _ := jwks.NewSet(key) // A part of a set is a set.
	return &retainedKey{key: key, size: len(render.JWKS(alone)), until: until}
}

func (r *retainedKey) hasExpired(now time.Time) bool { return !now.Before(r.until) }

func sizeOfRetained(keys []*retainedKey) (size int) {
	for _, r := range keys {
		size += r.size
	}
	return size
}

// count adds an object, or with a sign of -1 takes it out.
func (q *quota) count(o *object, sign int) {
	if o.refusal != nil && !o.hadIssuer {
		q.refused += sign
		return
	}
	q.issuers += sign
	q.keyBytes += sign * o.size
	q.revokedBytes += sign * o.revokedSize
}

// admit takes the new content of an object that isn't counted. Keys that don't fit leave it its last good ones.
func (q *quota) admit(o *object, retention time.Duration, now time.Time) {
	q.expire(now)
	if o.refusal == nil {
		o.refusal = q.checkRoom(o)
	}
	switch {
	case o.refusal != nil:
		o.keys = nil
		o.revoked = nil
		o.revokedSize = 0
		o.lastGood = jwks.Set{}
		o.size = 0
	case o.withdrawsAll():
		q.withdrawAll(o)
	case o.keys.Err == nil && !o.keys.Reading.Keys.Equal(o.lastGood):
		if err := q.replaceKeys(o, retention, now); err != nil {
			o.keys = &config.InlineKeys{Err: err}
		}
	}
}

// expire stops counting the keys whose retention has ended.
func (q *quota) expire(now time.Time) {
	for len(q.retained) > 0 && q.retained[0].hasExpired(now) {
		q.keyBytes -= q.retained[0].size
		q.retained = q.retained[1:]
	}
}

// checkRoom returns the limit that keeps an object from having an issuer at all.
func (q *quota) checkRoom(o *object) error {
	switch {
	case q.issuers >= maxIssuers:
		return errTooManyIssuers
	case q.revokedBytes+o.revokedSize > maxRevokedBytes:
		return errTooManyRevoked
	}
	return nil
}

// replaceKeys makes an object's keys its last good ones, and counts those that it has dropped as retained, unless that is past a limit.
func (q *quota) replaceKeys(o *object, retention time.Duration, now time.Time) error {
	keys := o.keys.Reading.Keys
	listed := keys.Keys()
	isListed := func(key jwks.Key) bool { return slices.Contains(listed, key) }
	dropped := slices.DeleteFunc(o.lastGood.Keys(), isListed)

	o.retained = slices.DeleteFunc(o.retained, func(r *retainedKey) bool { return r.hasExpired(now) })
	var stillRetained, listedAgain, newlyRetained []*retainedKey
	for _, r := range o.retained {
		if isListed(r.key) {
			listedAgain = append(listedAgain, r)
		} else {
			stillRetained = append(stillRetained, r)
		}
	}
	if retention > 0 {
		for _, key := range dropped {
			newlyRetained = append(newlyRetained, newRetainedKey(key, now.Add(retention)))
		}
	}

	size := len(render.JWKS(keys)) + sizeOfWithdrawn(o.dropped+len(dropped))
	growth := sizeOfRetained(newlyRetained) - sizeOfRetained(listedAgain)
	if len(stillRetained) >= maxRetained && len(dropped) > 0 {
		return errTooManyRetained
	}
	if q.keyBytes+size+growth > maxKeyBytes {
		return errTooManyKeys
	}

	o.lastGood = keys
	o.size = size
	o.retained = slices.Concat(stillRetained, newlyRetained)
	o.dropped += len(dropped)
	if len(listedAgain) > 0 {
		q.retained = slices.DeleteFunc(q.retained, func(r *retainedKey) bool { return slices.Contains(listedAgain, r) })
	}
	q.retained = append(q.retained, newlyRetained...)
	q.keyBytes += growth
	return nil
}

// withdrawAll is past no limit, and frees what the object's retained keys took.
func (q *quota) withdrawAll(o *object) {
	q.retained = slices.DeleteFunc(q.retained, func(r *retainedKey) bool {
		isOwn := slices.Contains(o.retained, r)
		if isOwn {
			q.keyBytes -= r.size
		}
		return isOwn
	})
	o.dropped += o.lastGood.Len()
	o.lastGood = jwks.Set{}
	o.retained = nil
	o.size = sizeOfWithdrawn(o.dropped)
}

func sizeOfWithdrawn(keys int) int {
	return withdrawnSize * min(max(keys-freeWithdrawn, 0), maxWithdrawn)
}
