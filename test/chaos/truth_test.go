//go:build linux

package chaos

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const audience = "chaos"

// truth is what relying parties are owed, and what they must never be given.
type truth struct {
	mu sync.Mutex
	// tokens has a valid token for each key that an issuer must publish.
	tokens map[signer]string
	// revoked has the order in which keys were revoked, from 1.
	revoked map[string]int
	// origins has the source that each key was made for.
	origins map[string]*source
	// layouts has one for each version of the configuration. No replica runs one before layouts[applied].
	layouts []layout
	applied int
	// deadline is when the write in place that is under way will have taken too long.
	deadline   time.Time
	lateWrites int
}

// signer is a key ID under an issuer's URL.
type signer struct{ url, keyID string }

// layout has the sources whose keys belong under each URL.
type layout map[string][]*source

// moment is a copy of the truth about one URL.
type moment struct {
	url string
	// tokens are by key ID.
	tokens                           map[string]string
	revocations, applied, lateWrites int
	late                             bool
}

func (tr *truth) locked(do func()) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	do()
}

func (tr *truth) now(url string) moment {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	m := moment{
		url:         url,
		tokens:      map[string]string{},
		revocations: len(tr.revoked),
		applied:     tr.applied,
		lateWrites:  tr.lateWrites,
		late:        tr.late(),
	}
	for s, token := range tr.tokens {
		if s.url == url {
			m.tokens[s.keyID] = token
		}
	}
	return m
}

func (tr *truth) isRevoked(key *harness.Key) (revoked bool) {
	tr.locked(func() { revoked = tr.revoked[key.ID] > 0 })
	return revoked
}

// wasRevoked reports whether a key had been revoked by some moment.
func (tr *truth) wasRevoked(keyID string, by moment) (revoked bool) {
	tr.locked(func() { revoked = tr.revoked[keyID] > 0 && tr.revoked[keyID] <= by.revocations })
	return revoked
}

// belong reports whether the keys all belong under a URL in one layout that a replica may have run since some
// moment. So even during an edit, an answer can't mix the keys of the URL's old tenant and its new one.
func (tr *truth) belong(keyIDs []string, since moment) bool {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.ContainsFunc(tr.layouts[since.applied:], func(l layout) bool {
		return !slices.ContainsFunc(keyIDs, func(id string) bool { return !slices.Contains(l[since.url], tr.origins[id]) })
	})
}

func (tr *truth) newKey(t *testing.T, origin *source) *harness.Key {
	key := harness.ECKey(t)
	tr.locked(func() { tr.origins[key.ID] = origin })
	return key
}

// sign keeps a token that there is already, so that it is owed without a break.
func (tr *truth) sign(t *testing.T, key *harness.Key, urls ...string) {
	joseSigner, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: key.Signer, KeyID: key.ID}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, url := range urls {
		claims := jwt.Claims{Issuer: url, Audience: jwt.Audience{audience}, Expiry: jwt.NewNumericDate(time.Now().AddDate(0, 0, 1))}
		token, err := jwt.Signed(joseSigner).Claims(claims).Serialize()
		if err != nil {
			t.Fatal(err)
		}
		tr.locked(func() {
			if s := (signer{url, key.ID}); tr.tokens[s] == "" {
				tr.tokens[s] = token
			}
		})
	}
}

func (tr *truth) expire(key *harness.Key) {
	tr.locked(func() { maps.DeleteFunc(tr.tokens, func(s signer, _ string) bool { return s.keyID == key.ID }) })
}

func (tr *truth) revoke(key *harness.Key) {
	tr.locked(func() { tr.revoked[key.ID] = len(tr.revoked) + 1 })
}

// beginEdit allows the next layout besides the present one. Only tokens that are valid in both stay owed.
func (tr *truth) beginEdit(next layout) {
	tr.locked(func() {
		tr.layouts = append(tr.layouts, next)
		maps.DeleteFunc(tr.tokens, func(s signer, _ string) bool { return !slices.Contains(next[s.url], tr.origins[s.keyID]) })
	})
}

func (tr *truth) endEdit() { tr.locked(func() { tr.applied = len(tr.layouts) - 1 }) }

func (tr *truth) late() bool { return !tr.deadline.IsZero() && time.Now().After(tr.deadline) }

// beginWrite takes the time after which a replica rightly believes a half-written file.
func (tr *truth) beginWrite(limit time.Duration) {
	tr.locked(func() { tr.deadline = time.Now().Add(limit) })
}

func (tr *truth) endWriteInTime() (inTime bool) {
	tr.locked(func() {
		inTime = !tr.late()
		if inTime {
			tr.deadline = time.Time{}
		}
	})
	return inTime
}

func (tr *truth) endLateWrite() {
	tr.locked(func() {
		tr.deadline = time.Time{}
		tr.lateWrites++
	})
}
