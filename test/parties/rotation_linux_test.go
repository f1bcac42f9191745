// Package parties takes real relying parties through a rotation, and holds a table in the docs to what they do.
package parties

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const audience, subject = "vault", "system:serviceaccount:prod:app"

func TestMain(m *testing.M) {
	harness.Isolate()
	harness.Main(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// issuer is the built binary, with its JWKS where clients look that read no discovery document.
type issuer struct {
	ca                    *harness.CA
	url, jwksURL, keyFile string
	old, next, unknown    *harness.Key
}

func startIssuer(t *testing.T, flags ...string) *issuer {
	address := harness.FreeAddress(t)
	i := &issuer{ca: harness.NewCA(t), url: "https://" + address, old: harness.RSAKey(t), next: harness.RSAKey(t), unknown: harness.RSAKey(t)}
	i.jwksURL = i.url + "/.well-known/jwks.json"
	i.keyFile = harness.KeyFile(t, i.old)
	harness.Serve(t, append(append(i.ca.Issue(t).Flags(), "--authorization-mode=AlwaysAllow", "--listen-address="+address,
		"--service-account-issuer="+i.url, "--service-account-jwks-uri="+i.jwksURL, "--service-account-key-file="+i.keyFile), flags...)...)
	return i
}

func (i *issuer) publish(t *testing.T, keys ...*harness.Key) {
	t.Helper()
	harness.ReplaceFile(t, i.keyFile, harness.PublicPEM(keys...))
	harness.WaitForKeys(t, i.ca.ClientFor(nil), i.jwksURL, keys...)
}

// token is a new one each time, so that no cache of tokens answers for it.
func (i *issuer) token(t *testing.T, key *harness.Key) string {
	return fakeissuer.Token(t, key, i.url, fakeissuer.Object{
		"aud": []string{audience},
		"sub": subject,
		"jti": rand.Text(),
		"exp": time.Now().Add(24 * time.Hour).Unix(),
	})
}

// party is a running relying party.
type party struct {
	verify func(token string) error
	// advance moves its clock on. It is nil for a party whose clock is the real one.
	advance func(time.Duration)
}

// steps are the times after a change at which a party is asked.
var steps = []time.Duration{0, 30 * time.Second, time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, time.Hour}

// firstStep says when a condition first holds, or nothing.
func (p party) firstStep(holds func() bool) string {
	if holds() {
		return "at once"
	}
	for n := 1; n < len(steps) && p.advance != nil; n++ {
		p.advance(steps[n] - steps[n-1] + time.Second)
		if holds() {
			return "within " + strings.NewReplacer("1h0m0s", "1 h", "m0s", " min", "s", " s").Replace(steps[n].String())
		}
	}
	return ""
}

// rotate returns when the party takes a new key and lets go of a removed one. Each change follows one of its fetches.
func (i *issuer) rotate(t *testing.T, p party, publish func(...*harness.Key)) (added, removed string) {
	accepts := func(key *harness.Key) bool { return p.verify(i.token(t, key)) == nil }
	harness.Eventually(t, "the first key to be accepted", func() error { return p.verify(i.token(t, i.old)) })
	publish(i.old, i.next)
	added = p.firstStep(func() bool { return accepts(i.next) })
	if added == "" {
		added = "once `max-age` has nearly passed"
		harness.Eventually(t, "the new key to be accepted", func() error { return p.verify(i.token(t, i.next)) })
	}
	check(t, p.verify(i.token(t, i.old)))
	publish(i.next)
	removed = p.firstStep(func() bool { return !accepts(i.old) })
	if removed == "" {
		removed = "only after a token with an unknown key"
		harness.Eventually(t, "an unknown key to cause a fetch", func() error {
			if accepts(i.unknown) || accepts(i.old) {
				return fmt.Errorf("the key %s, or an unknown one, is accepted", i.old.ID)
			}
			return nil
		})
	}
	check(t, p.verify(i.token(t, i.next)))
	if accepts(fakeissuer.Renamed(i.unknown, i.next.ID)) {
		t.Error("a forged token is accepted")
	}
	return added, removed
}

func expectDocumented(t *testing.T, name, added, removed string) {
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "recipes.md"))
	check(t, err)
	if row := fmt.Sprintf("| %s | %s | %s |", name, added, removed); !strings.Contains(string(page), row) {
		t.Errorf("docs/recipes.md needs the row\n%s", row)
	}
}

func TestProgramsFollowARotationAsTheDocsSay(t *testing.T) {
	for name, start := range map[string]func(*testing.T, *issuer) party{
		"Vault 2.0": startVault, "kube-apiserver 1.37": startAPIServer, "mod_auth_openidc 2.4": startApache, "PyJWT 2.15": startPyJWT,
		"jose 6": startNode("jose"), "openid-client 6, with jose": startNode("openid-client"), "jwks-rsa 4": startNode("jwks-rsa"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Only kube-apiserver among these goes by it, and waits until 30 s before its end.
			i := startIssuer(t, "--cache-max-age=50s")
			added, removed := i.rotate(t, start(t, i), func(keys ...*harness.Key) { i.publish(t, keys...) })
			expectDocumented(t, name, added, removed)
		})
	}
}

func TestGoLibrariesFollowARotationAsTheDocsSay(t *testing.T) {
	for name, start := range map[string]func(*testing.T, *issuer) func(string) error{"go-oidc 3": startGoOIDC, "lestrrat-go/jwx 3": startJWX} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The server has the real clock, so it is changed and waited for from outside the bubble.
			i := startIssuer(t)
			now := time.Now()
			changes := make(chan []*harness.Key)
			changed := make(chan struct{})
			defer close(changes)
			go func() {
				defer close(changed)
				for keys := range changes {
					i.publish(t, keys...)
					changed <- struct{}{}
				}
			}()
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(now))
				added, removed := i.rotate(t, party{start(t, i), time.Sleep}, func(keys ...*harness.Key) {
					changes <- keys
					<-changed
				})
				expectDocumented(t, name, added, removed)
			})
		})
	}
}
