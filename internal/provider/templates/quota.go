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
	maxIssuers           = 5000
	maxKeyBytes          = 5 << 20
	maxRevokedBytes      = 1 << 20
	maxRefusedToDescribe = 100
)

// A keyring remembers the IDs of up to 64 keys that it has withdrawn. They count too, but for an ordinary number.
const withdrawnSize, freeWithdrawn, maxWithdrawn = 300, 8, 64

const tryAgain = ", then change this object in any way to have it read again"

var (
	errTooManyIssuers  = errors.New("its namespace is at the limit of 5,000 issuers; delete another" + tryAgain)
	errTooManyRevoked  = errors.New("its namespace is at the limit of 1 MiB of revoked key IDs; remove those of keys that are long gone" + tryAgain)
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

// count adds an object, or with a sign of -1 takes it out.
func (q *quota) count(o *object, sign int) {
	if o.refusal != nil && !o.hadIssuer {
		q.refused += sign
		return
	}
	q.issuers = q.issuers + sign
	q.keyBytes = q.keyBytes + sign*o.size
	q.revokedBytes = q.revokedBytes + sign*o.revokedSize
}

// admit takes the new content of an object that isn't counted. Keys that don't fit leave it its last good ones.
func (q *quota) admit(o *object, retention time.Duration, now time.Time) {
	for len(q.retained) > 0 && !now.Before(q.retained[0].until) {
		q.keyBytes = q.keyBytes - q.retained[0].size
		q.retained = q.retained[1:]
	}
	if o.refusal == nil && q.issuers >= maxIssuers {
		o.refusal = errTooManyIssuers
	} else if o.refusal == nil && q.revokedBytes+o.revokedSize > maxRevokedBytes {
		o.refusal = errTooManyRevoked
	}
	if o.refusal != nil {
		o.keys = nil
		o.revoked = nil
		o.revokedSize = 0
		o.lastGood = jwks.Set{}
		o.size = 0
		return
	}
	if o.withdrawsAll() {
		q.withdrawAll(o)
		return
	}
	keys := o.keys.Reading.Keys
	if o.keys.Err != nil || keys.Equal(o.lastGood) {
		return
	}
	// A part of a set is a set.
	dropped, _ := jwks.NewSet(slices.DeleteFunc(o.lastGood.Keys(), func(key jwks.Key) bool { return slices.Contains(keys.Keys(), key) })...)
	size := len(render.JWKS(keys)) + sizeOfWithdrawn(o.dropped+dropped.Len())
	// A key that is listed again is no longer retained.
	listedAgain := func(c *retainedKey) bool { return slices.Contains(keys.Keys(), c.key) }
	o.retained = slices.DeleteFunc(o.retained, func(c *retainedKey) bool { return !now.Before(c.until) })
	retained := slices.DeleteFunc(slices.Clone(o.retained), listedAgain)
	growth := 0
	refunded := slices.DeleteFunc(slices.Clone(o.retained), func(c *retainedKey) bool { return !listedAgain(c) })
	for _, c := range refunded {
		growth -= c.size
	}
	var added []*retainedKey
	if retention > 0 {
		for _, key := range dropped.Keys() {
			alone, _ := jwks.NewSet(key)
			added = append(added, &retainedKey{key, len(render.JWKS(alone)), now.Add(retention)})
			growth += added[len(added)-1].size
		}
	}
	switch {
	case len(retained) >= maxRetained && dropped.Len() > 0:
		o.keys = &config.InlineKeys{Err: errTooManyRetained}
	case q.keyBytes+size+growth > maxKeyBytes:
		o.keys = &config.InlineKeys{Err: errTooManyKeys}
	default:
		o.lastGood = keys
		o.size = size
		o.retained = slices.Concat(retained, added)
		o.dropped += dropped.Len()
		if len(refunded) > 0 {
			q.retained = slices.DeleteFunc(q.retained, func(c *retainedKey) bool { return slices.Contains(refunded, c) })
		}
		q.keyBytes = q.keyBytes + growth
		q.retained = append(q.retained, added...)
	}
}

// withdrawAll is past no limit, and frees what the object's retained keys took.
func (q *quota) withdrawAll(o *object) {
	q.retained = slices.DeleteFunc(q.retained, func(c *retainedKey) bool {
		isOwn := slices.Contains(o.retained, c)
		if isOwn {
			q.keyBytes -= c.size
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
