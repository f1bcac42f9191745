package integration

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// lookalike is no secret, but messages show it as [redacted].
const lookalike = "LS0tLS1CRUdJT"

func TestFilesAndDirectoriesMayResembleSecrets(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	blue := harness.ECKey(t)
	green := harness.RSAKey(t)
	blueFile := filepath.Join(dir, lookalike+"_blue")
	greenFile := filepath.Join(dir, lookalike+"_green")
	harness.ReplaceFile(t, blueFile, blue.PublicPEM)
	harness.ReplaceFile(t, greenFile, green.PublicPEM)
	flags := []string{
		"--service-account-issuer=" + publicIssuer, "--state-dir=" + filepath.Join(dir, lookalike+"_state"),
		"--service-account-key-file=" + blueFile, "--service-account-key-file=" + greenFile,
	}
	destination := filepath.Join(dir, lookalike+"_out")
	expectPrinted(t, harness.Run(t, append([]string{"publish", destination}, flags...)...), 0, blue.ID, green.ID)

	// The state has each file's keys under a name of its own.
	if err := os.Remove(blueFile); err != nil {
		t.Fatal(err)
	}
	ca := harness.NewCA(t)
	server := harness.Serve(t, append(openServeFlags(t, ca, "oidc.example.com"), flags...)...)
	harness.WaitForKeys(t, ca.Client(server.Address), publicIssuer+"/openid/v1/jwks", blue, green)
}

func TestARelativePublishToThatResemblesASecretStartsAtTheFile(t *testing.T) {
	t.Parallel()
	file := harness.TempFile(t, "fleet.yaml", []byte(`{apiVersion: issuer-discovery/v1, kind: Configuration, issuers: [{
  url: "`+publicIssuer+`", publishTo: `+lookalike+`, sources: [{file: {path: '`+harness.KeyFile(t, harness.ECKey(t))+`'}}]}]}`))
	expectPrinted(t, harness.Command{Dir: t.TempDir(), Args: []string{"publish", "--config=" + file, publishStoreFlag(t)}}.Run(t), 0)
	if _, err := os.Stat(filepath.Join(filepath.Dir(file), lookalike, "openid", "v1", "jwks")); err != nil {
		t.Error(err)
	}
}

func TestATokenFileAndAKeyIDMayResembleSecrets(t *testing.T) {
	t.Parallel()
	expectPrinted(t, harness.Run(t, "verify", harness.TempFile(t, lookalike, nil)), 2, "is empty")
	result := harness.Run(t, "keys", "wait", "--kid="+lookalike)
	if result.Code != 2 || !strings.Contains(result.Stderr, "--issuer") || strings.Contains(result.Stderr, "--kid") {
		t.Errorf("got %+v, want only --issuer to be missing", result)
	}
}

func TestAPastedSecretReachesNeitherTheOutputNorTheDisk(t *testing.T) {
	t.Parallel()
	keys, scanner := privateTestKeys(t)
	key := keys["EC"]
	const token = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJzZWNyZXQifQ.c2VjcmV0c2lnbmF0dXJl"
	scanner = append(scanner, token[strings.LastIndex(token, "."):])
	issuer := "--service-account-issuer=" + publicIssuer
	keyFile := "--service-account-key-file=" + harness.KeyFile(t, key)
	serve := func(flags ...string) []string {
		common := []string{"serve", issuer, "--authorization-mode=AlwaysAllow"}
		loopback := []string{"--listen-address=127.0.0.1:0", "--admin-address=127.0.0.1:0"}
		return slices.Concat(common, loopback, flags)
	}
	forms := privateForms(t, key)
	for form, secret := range map[string]string{
		"token":         token,
		"PEM":           string(key.PrivatePEM),
		"PEM cut short": string(key.PrivatePEM[:120]),
		"JWK":           string(forms["JWK"]),
		"DER in base64": base64.StdEncoding.EncodeToString(forms["PKCS8 DER"]),
	} {
		for place, args := range map[string][]string{
			"key file":    serve("--insecure-http", "--state-dir=state", keyFile, "--service-account-key-file="+secret),
			"state":       serve("--insecure-http", "--state-dir="+secret, keyFile),
			"ACME cache":  serve("--acme-cache-dir="+secret, "--acme-accept-terms", "--acme-directory-url=https://127.0.0.1:1", keyFile),
			"destination": {"publish", issuer, keyFile, "--", secret},
		} {
			t.Run(form+" as "+place, func(t *testing.T) {
				t.Parallel()
				dir := t.TempDir()
				result := harness.Command{Dir: dir, Args: args}.Run(t)
				expectPrinted(t, result, 2, "or a key")
				scanner.expectNone(t, "the output", result.Stdout+result.Stderr)
				if made, _ := os.ReadDir(dir); len(made) > 0 {
					t.Errorf("it made %v", made)
				}
			})
		}
	}
}
