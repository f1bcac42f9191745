package rbac

import (
	"crypto"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// maxQueuedToken bounds the queue's memory. A pod's token is about 1 KiB.
const maxQueuedToken = 4 << 10

// triage tells which tokens look valid. That only chooses where a token waits, never what it may read.
type triage struct {
	keys atomic.Pointer[map[string]crypto.PublicKey]
	// audiences are those that the cluster has accepted or was told to. Until one is known, any passes.
	audiences atomic.Pointer[[]string]
}

// Update gives the guard the cluster's keys. It fits [jwks.Keyring.Subscribe].
//
// A token that one of them has signed, that hasn't expired and that is for the right audience then waits
// its turn for up to ten seconds, where another new token is refused after one. The cluster still judges it.
func (g *Guard) Update(keys jwks.Set) {
	public := map[string]crypto.PublicKey{}
	for _, key := range keys.Keys() {
		public[key.ID()] = key.Public()
	}
	g.triage.keys.Store(&public)
}

// account returns the service account of a token that looks valid, and otherwise nothing.
func (t *triage) account(rawToken string) string {
	keys := t.keys.Load()
	audiences := t.audiences.Load()
	if keys == nil || len(rawToken) > maxQueuedToken {
		return ""
	}
	parsed, err := token.Parse(rawToken)
	if err != nil || parsed.Claims.Validate(jwt.Expected{Time: time.Now()}) != nil {
		return ""
	}
	key := (*keys)[parsed.KeyID]
	rightAudience := audiences == nil || slices.ContainsFunc(*audiences, parsed.Claims.Audience.Contains)
	if key == nil || !rightAudience || !parsed.SignedBy(key) {
		return ""
	}
	return parsed.Claims.Subject
}

// learn notes audiences that the cluster accepts. One that a race loses is learnt from a later token.
func (t *triage) learn(audiences []string) {
	const most = 32
	var known []string
	if current := t.audiences.Load(); current != nil {
		known = *current
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(known, audiences))))
	if len(all) > len(known) && len(known) < most {
		t.audiences.Store(&all)
	}
}
