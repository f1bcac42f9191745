package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestEveryStoreKeepsTheContract(t *testing.T) {
	t.Parallel()
	for name, start := range backends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := start(t)
			website := publishWebsite(t, b.public)
			for name, clause := range map[string]func(*testing.T, backend, *http.Client){
				"the served bytes and headers, once": holdsWhatIsServed,
				"a rotation and a revocation":        followsARotation,
				"a slow source":                      keepsNewerKeysFromASlowSource,
				"a removed issuer":                   keepsARemovedCopyButForRevokedKeys,
				"an ended issuer":                    emptiesAnEndedCopyOnce,
				"a former destination":               keepsAFormerDestinationCurrent,
				"a hand-made keys.json":              keepsTheJWKSThatItFinds,
				"another issuer's copy":              refusesAnotherIssuersCopy,
				"a foreign key":                      reportsAForeignKeyUntilItIsRevoked,
				"a tokenIssuer":                      followsATokenIssuer,
				"another with the tokenIssuer":       sparesAnotherClusterWithTheTokenIssuer,
			} {
				t.Run(name, func(t *testing.T) { clause(t, b, website) })
			}
			if b.front != nil {
				t.Run("a slow write", func(t *testing.T) { keepsNewerKeysFromASlowWrite(t, b, website) })
			}
			if b.refuse != nil {
				t.Run("refusals", func(t *testing.T) { saysWhoseFaultItIs(t, b) })
			}
			if b.putAsGzip != nil {
				t.Run("retries", func(t *testing.T) { survivesOneFault(t, b, website) })
				t.Run("gzip", func(t *testing.T) { repairsAnEncodedObject(t, b, website) })
			}
		})
	}
}

func holdsWhatIsServed(t *testing.T, b backend, website *http.Client) {
	prefix := "/clusters/a+b"
	wrote := "wrote " + copiedJWKS + " (found: missing)\n  wrote " + copiedConfiguration
	if b.isConfigMap {
		prefix = "/a.b"
		wrote = "wrote jwks (found: missing)\n  wrote openid-configuration"
	}
	issuer := publicIssuer + prefix
	hasHeaders := b.front != nil && !b.isConfigMap
	ca := harness.NewCA(t)
	key := publishKeyFlag(t, harness.ECKey(t))
	publishRun(t, b.publish(prefix, key, "--check"), 1, "drifted", "missing")
	publishRun(t, b.publish(prefix, key), 0, wrote)
	server := harness.Serve(t, append(openServeFlags(t, ca, publishedHost), "--service-account-issuer="+issuer, key)...)
	for _, name := range []string{copiedJWKS, copiedConfiguration} {
		got := harness.Get(t, website, issuer+"/"+name)
		want := harness.Get(t, ca.Client(server.Address), issuer+"/"+name)
		headersDiffer := got.Header.Get("Content-Type") != want.Header.Get("Content-Type") ||
			got.Header.Get("Cache-Control") != want.Header.Get("Cache-Control")
		if got.Body != want.Body || hasHeaders && (headersDiffer) {
			t.Errorf("the copy has %+v, and the server %+v", got, want)
		}
	}
	if b.front != nil {
		b.writes.Store(0)
	}
	if hasHeaders {
		publishRun(t, b.publish(prefix, key, "--check", "--cache-max-age=1m"), 1, `Cache-Control "public, max-age=300"`)
	}
	publishRun(t, b.publish(prefix, key), 0, ": current\n")
	publishRun(t, b.publish(prefix, publishKeyFlag(t, harness.ECKey(t)), "--check"), 1, "extra key")
	if b.front != nil && b.writes.Load() != 0 {
		t.Errorf("%d writes were made without need", b.writes.Load())
	}
}

func followsARotation(t *testing.T, b backend, website *http.Client) {
	old := harness.ECKey(t)
	next := harness.ECKey(t)
	keyFile := harness.KeyFile(t, old)
	revoked := harness.TempFile(t, "revoked", nil)
	entry := publishEntry("/blue", keyFile, fmt.Sprintf("publishTo: %q", b.root+"/blue"))
	config := harness.TempFile(t, "issuers.yaml", publishConfiguration(entry))
	args := []string{"publish", "--watch", "--config=" + config, "--revoked-keys-file=" + revoked, publishStoreFlag(t)}
	harness.Command{Args: append(args, b.flags...), Env: b.env}.Listen(t).WaitReady(t)
	token := func(key *harness.Key) string {
		return fakeissuer.Token(t, key, publishedIssuer, fakeissuer.Object{"aud": relyingAudience, "sub": relyingSubject})
	}
	party := discoverWithGoOIDC(t, website, publishedIssuer)
	party.accepts(t, "the old key's token", token(old))

	harness.ReplaceFile(t, keyFile, harness.PublicPEM(old, next))
	harness.WaitForKeys(t, website, publishedIssuer+"/"+copiedJWKS, old, next)
	party.accepts(t, "the new key's token", token(next))

	harness.ReplaceFile(t, revoked, []byte(old.ID+"\n"))
	harness.WaitForKeys(t, website, publishedIssuer+"/"+copiedJWKS, next)
	discoverWithGoOIDC(t, website, publishedIssuer).refuses(t, "the revoked key's token", token(old))
}

// hold returns a function whose first call blocks, and one that runs something meanwhile and then lets it go.
func hold(t *testing.T) (block func(), meanwhile func(func())) {
	var first atomic.Bool
	var release sync.WaitGroup
	release.Add(1)
	return func() {
			if !first.Swap(true) {
				release.Wait()
			}
		}, func(do func()) {
			defer release.Done()
			harness.Eventually(t, "the slow publisher to be held", func() error { return map[bool]error{false: io.ErrNoProgress}[first.Load()] })
			do()
		}
}

func keepsNewerKeysFromASlowSource(t *testing.T, b backend, website *http.Client) {
	old := harness.ECKey(t)
	next := harness.ECKey(t)
	ca := harness.NewCA(t)
	var body, block atomic.Value
	source := publishTLS(t, ca.Issue(t), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		answer := body.Load().([]byte)
		block.Load().(func())()
		_, _ = w.Write(answer)
	}))
	revoked := harness.TempFile(t, "revoked", nil)
	command := b.publish("/source", "--from-jwks-url=https://"+source, "--jwks-certificate-authority="+ca.File, "--revoked-keys-file="+revoked)
	for _, c := range []struct {
		change func()
		code   int
		phrase string
	}{
		{func() { body.Store(publishJWKS(t, next)) }, 0, ": current$"},
		{func() { harness.ReplaceFile(t, revoked, []byte(old.ID)) }, 1, "has changed since this run began"},
	} {
		body.Store(publishJWKS(t, old, next))
		held, meanwhile := hold(t)
		block.Store(held)
		slow := command.Start(t)
		meanwhile(func() {
			c.change()
			publishRun(t, command, 0)
		})
		expectPrinted(t, slow.Wait(t), c.code, c.phrase)
		harness.WaitForKeys(t, website, publicIssuer+"/source/"+copiedJWKS, next)
	}
}

func keepsNewerKeysFromASlowWrite(t *testing.T, b backend, website *http.Client) {
	// The first write would create the JWKS, and the second replace it.
	for range 2 {
		block, meanwhile := hold(t)
		b.setFault(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method != http.MethodGet {
				block()
			}
			return false
		})
		slow := b.publish("/write", publishKeyFlag(t, harness.ECKey(t))).Start(t)
		next := harness.ECKey(t)
		meanwhile(func() { publishRun(t, b.publish("/write", publishKeyFlag(t, next)), 0) })
		expectPrinted(t, slow.Wait(t), 1, "another writer has changed it")
		harness.WaitForKeys(t, website, publicIssuer+"/write/"+copiedJWKS, next)
	}
}

func saysWhoseFaultItIs(t *testing.T, b backend) {
	key := publishKeyFlag(t, harness.ECKey(t))
	phrases := map[string]string{
		"credentials": "the credentials don't work",
		"permission":  "permission is denied",
		"throttling":  "the store is throttling",
	}
	for cause, phrase := range phrases {
		b.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method != http.MethodGet {
				b.refuse(w, cause)
			}
			return r.Method != http.MethodGet
		})
		refusal := "writing " + b.root + "/refused/" + copiedJWKS + ": " + phrase
		if got := publishRun(t, b.publish("/refused", key), 1, refusal); strings.Contains(got.Stderr, copiedConfiguration) {
			t.Errorf("the discovery document was tried without its keys: %s", got.Stderr)
		}
	}
	b.setFault(nil)
	b.root = b.missing
	publishRun(t, b.publish("/blue", key), 1, "there is no such bucket or container")
}

func TestPublishNamesMissingCredentialsAndRepeatsNone(t *testing.T) {
	t.Parallel()
	harness.NeedIsolation(t)
	const secret = "c2VjcmV0"
	identity := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
	}))
	defer identity.Close()
	google := "GOOGLE_APPLICATION_CREDENTIALS=" + harness.TempFile(t, "credentials.json", fmt.Appendf(nil,
		`{"type": "authorized_user", "client_id": "a", "client_secret": %[1]q, "refresh_token": %[1]q, "token_uri": %q}`, secret, identity.URL))
	const azure = "AZURE_STORAGE_CONNECTION_STRING="
	for _, c := range []struct {
		dest, env, phrase string
		code              int
	}{
		{"gs://oidc", google, "invalid_grant", 1},
		{"gs://oidc", "GOOGLE_APPLICATION_CREDENTIALS=/absent", "the credentials don't work", 1},
		{"s3://oidc", "AWS_REGION=us-east-1", "the credentials don't work", 1},
		{"azblob://account/oidc", "AZURE_TOKEN_CREDENTIALS=EnvironmentCredential", "the credentials don't work", 1},
		{"azblob://account/oidc", azure + secret, "is not a connection string", 2},
		{"azblob://other/oidc", azure + azureSettings("http://127.0.0.1:1"), "is for another account", 2},
		{
			"azblob://account/oidc",
			azure + "BlobEndpoint=http://127.0.0.1:1/account;SharedAccessSignature=sv=1&sig=" + secret,
			"connection refused",
			1,
		},
	} {
		command := publishTo(c.dest, publishKeyFlag(t, harness.ECKey(t)))
		command.Env = []string{c.env}
		if got := publishRun(t, command, c.code, c.phrase); strings.Contains(got.Stderr, secret) || strings.Contains(got.Stderr, azureKey) {
			t.Errorf("a credential is repeated: %s", got.Stderr)
		}
	}
}
