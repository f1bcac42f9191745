package integration

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// Some relying parties would refuse each of these keys, and others would accept it.
func TestAKeyWithAFaultyEntryIsNeitherSafeNorGoneNorCalledUnpublished(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	key := harness.RSAKey(t)
	other := harness.RSAKey(t)
	sound := fakeissuer.JWK(t, key.ID, key.Public())
	with := func(changes fakeissuer.Object) func(*fakeissuer.State) {
		return func(s *fakeissuer.State) { maps.Copy(s.Keys[0], changes) }
	}
	for name, c := range map[string]struct {
		fault func(*fakeissuer.State)
		cause string
	}{
		"no kid":     {with(fakeissuer.Object{"kid": ""}), "has no kid"},
		"a padded n": {with(fakeissuer.Object{"n": sound["n"].(string) + "=="}), "padded"},
		"a broken n": {with(fakeissuer.Object{"n": "A A"}), "corrupt"},
		"a bad x5t":  {with(fakeissuer.Object{"x5t": "abc"}), "x5t"},
		"a bad x5c":  {with(fakeissuer.Object{"x5c": []string{"AAAA"}}), "x5c"},
		"an alg":     {with(fakeissuer.Object{"alg": "RSA256"}), "would skip it"},
		"key_ops":    {with(fakeissuer.Object{"key_ops": []string{"sign"}}), "would skip it"},
		"an unlisted algorithm": {
			func(s *fakeissuer.State) { s.Metadata["id_token_signing_alg_values_supported"] = []string{"ES256"} }, "doesn't list",
		},
		"a BOM": {func(s *fakeissuer.State) {
			body, _ := json.Marshal(fakeissuer.Object{"keys": s.Keys})
			s.JWKS = fakeissuer.Answer(http.StatusOK, "\uFEFF"+string(body))
		}, "byte order mark"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			issuer := fakeissuer.Start(t, ca.Issue(t).TLS, key, other)
			trust := "--certificate-authority=" + ca.File
			issuer.Change(c.fault)
			wait := func(want string, flags ...string) {
				t.Helper()
				command := harness.Command{Args: append([]string{"keys", "wait", "--issuer=" + issuer.URL, trust, "--for=0s"}, flags...)}
				command.Start(t).WaitForLog(t, want)
			}
			for _, subject := range []string{"--kid=" + key.ID, "--key-file=" + harness.KeyFile(t, key)} {
				wait(c.cause, subject)
				wait("still publishes the key", subject, "--gone")
			}
			token := doctorFile(t, fakeissuer.Token(t, key, issuer.URL, nil))
			commands := [][]string{
				{"doctor", "--token-file=" + token}, {"verify", token, "--issuer=" + issuer.URL, "--audience=" + fakeissuer.Audience},
			}
			for _, args := range commands {
				if got := harness.Run(t, append(args, trust)...); unpublished.MatchString(got.Stdout) {
					t.Errorf("%s calls a listed key unpublished:\n%s", args[0], got.Stdout)
				}
			}
		})
	}
}

var unpublished = regexp.MustCompile(`" is not published|revoked or removed`)

func TestGoneIsNotSaidBesideAnEntryThatCannotBeRead(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	issuer := fakeissuer.Start(t, ca.Issue(t).TLS)
	issuer.Change(func(s *fakeissuer.State) {
		malformed := `[{"kid":"` + key.ID + `","use":"sig","use":"sig"},`
		s.JWKS = fakeissuer.Answer(http.StatusOK, strings.Replace(string(publishJWKS(t, harness.ECKey(t))), "[", malformed, 1))
	})
	waitGone := []string{
		"keys", "wait", "--gone", "--for=0s", "--issuer=" + issuer.URL, "--certificate-authority=" + ca.File, "--kid=" + key.ID,
	}
	harness.Command{Args: waitGone}.Start(t).WaitForLog(t, "may be the key")
}

func TestGoneIsNotSaidOfAMistypedID(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	issuerURL := fakeissuer.Start(t, ca.Issue(t).TLS, key).URL
	gone := []string{"keys", "wait", "--gone", "--for=0s", "--issuer=" + issuerURL, "--certificate-authority=" + ca.File}
	for _, id := range []string{`"` + key.ID + `"`, key.ID + "\r", key.ID + " "} {
		expectPrinted(t, harness.Run(t, append(gone, "--kid="+id)...), 2, "quotes or white space")
	}
	digest, err := base64.RawURLEncoding.DecodeString(key.ID)
	rbacCheck(t, err)
	harness.Command{Args: append(gone, "--kid="+base64.StdEncoding.EncodeToString(digest))}.Start(t).WaitForLog(t, "still publishes the key")
}
