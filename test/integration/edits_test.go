package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestATypoStopsNoRevocationAndIsReported(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	kept := harness.ECKey(t)
	leaked := harness.ECKey(t)
	shared := harness.ECKey(t)
	blue := publishEntry("/blue", harness.KeyFile(t, kept, leaked, shared))
	green := publishEntry("/green", harness.KeyFile(t, shared))
	file := harness.TempFile(t, "fleet.yaml", publishConfiguration(blue, green))
	revoked := harness.TempFile(t, "revoked", nil)
	server := harness.Serve(t, append(openServeFlags(t, ca, publishedHost), "--config="+file, "--revoked-keys-file="+revoked)...)
	client := ca.Client(server.Address)
	check := harness.Command{Args: []string{"keys", "--check", "--admin-address=" + server.AdminAddress}}
	publishRun(t, check, 0, "2 with warnings")

	harness.ReplaceFile(t, file, publishConfiguration(blue+fmt.Sprintf(", revokedKeyIDs: [%q]", leaked.ID), green+", keyRetension: 1h"))
	harness.WaitForKeys(t, client, publishedIssuer+"/"+copiedJWKS, kept, shared)
	awaitText(t, "issuer_discovery_invalid_issuers 1\n", func() string { return server.Admin(t, "/metrics").Body })
	harness.WaitForKeys(t, client, publicIssuer+"/green/"+copiedJWKS, shared)
	publishRun(t, check, 1, "fleet.yaml:5", "keyRetension")
	publishRun(t, harness.Command{Args: []string{"keys", "--admin-address=" + server.AdminAddress}}, 0, "keyRetension")

	t.Log("the fleet's list needs no configuration that can be parsed")
	harness.ReplaceFile(t, file, []byte("issuers: ["))
	harness.ReplaceFile(t, revoked, []byte(shared.ID))
	harness.WaitForKeys(t, client, publishedIssuer+"/"+copiedJWKS, kept)
	harness.WaitForKeys(t, client, publicIssuer+"/green/"+copiedJWKS)

	t.Log("an issuer with no key is down")
	harness.ReplaceFile(t, file, publishConfiguration(blue+fmt.Sprintf(", revokedKeyIDs: [%q]", leaked.ID), green))
	awaitText(t, "issuer_discovery_configuration_applied 1\n", func() string { return server.Admin(t, "/metrics").Body })
	publishRun(t, check, 1, "1 down, 0 degraded")
}

func TestValidateReportsEveryErrorAndWarningWithItsLine(t *testing.T) {
	t.Parallel()
	key := harness.ECKey(t)
	keyFile := harness.KeyFile(t, key)
	contacted := make(chan string, 10)
	ca := harness.NewCA(t)
	noteContact := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { contacted <- r.URL.Path })
	remote := "https://" + publishTLS(t, ca.Issue(t), noteContact)
	fleet := func(entries ...string) string {
		return "--config=" + harness.TempFile(t, "fleet.yaml", publishConfiguration(entries...))
	}
	a := publishEntry("/a", keyFile)
	b := publishEntry("/b", keyFile)
	missing := fleet(a, publishEntry("/b", "missing.pub"), "url: 'https://c.example', sources: [{apiserver: {kubeconfig: gone}}]")
	var many []string
	for n := range 40 {
		many = append(many, publishEntry(fmt.Sprint("/", n), keyFile, "typo: 1"))
	}
	for name, test := range map[string]struct {
		args    []string
		code    int
		phrases []string
	}{
		"a good file": {[]string{fleet(a)}, 0, []string{"valid; issuers: 1, warnings: 0"}},
		"a remote source": {
			[]string{fleet(fmt.Sprintf("url: 'https://a.example', sources: [{jwks: {url: %q, certificateAuthority: %q}}]", remote, ca.File))},
			0,
			nil,
		},
		"one key in two":       {[]string{fleet(a, b)}, 0, []string{"warning: ", "fleet.yaml:5", key.ID}},
		"all keys revoked":     {[]string{fleet(a), publishRevokeFlag(t, key.ID)}, 0, []string{"every key in the key files is revoked"}},
		"missing files":        {[]string{missing}, 2, []string{"fleet.yaml:5", "missing.pub", "fleet.yaml:6", "gone"}},
		"missing, but skipped": {[]string{missing, "--skip-files"}, 0, []string{"issuers: 3"}},
		"one id twice":         {[]string{fleet(a+", id: x", b+", id: x"), "--skip-files"}, 2, []string{"fleet.yaml:5", "claims the id x"}},
		"many mistakes":        {[]string{fleet(many...), "--skip-files"}, 2, []string{"fleet.yaml:4", "fleet.yaml:43"}},
		"flags": {
			[]string{publishedFlag, publishKeyFlag(t, key), "--from-jwks-url=" + remote, "--jwks-certificate-authority=" + ca.File},
			0,
			[]string{"valid"},
		},
		"bad flags": {[]string{"--service-account-issuer=http://a", "--service-account-key-file=gone"}, 2, []string{"https://", "no such file"}},
		"flags beside a file": {
			[]string{fleet(a), "--key-retention=1h", "--kubeconfig=k"}, 2, []string{"set keyRetention for each", "set sources[].apiserver for each"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			state := filepath.Join(t.TempDir(), "state")
			validate := harness.Command{Args: append([]string{"validate", "--state-dir=" + state}, test.args...)}
			result := publishRun(t, validate, test.code, test.phrases...)
			if _, err := os.Stat(state); err == nil || len(contacted) > 0 || strings.Contains(result.Stdout, "valid") != (test.code == 0) {
				t.Errorf("it has made the state (%v), made %d requests, and printed %q", err == nil, len(contacted), result.Stdout)
			}
		})
	}
}
