//go:build install

// Package install uses the project from outside its checkout, as a stranger would. `make verify-install`
// runs it. go install takes the last commit, so it doesn't see uncommitted changes.
package install

import (
	"flag"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const module = "github.com/issuerdiscovery/issuer-discovery"

var dist = flag.String("dist", "", "the directory that make dist filled")

func TestMain(m *testing.M) { harness.Main(m) }

func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), env...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// asStranger returns the commit, and an environment in which the module's URL is the local repository and
// every other module comes from the local cache.
func asStranger(t *testing.T) (commit string, env []string) {
	root := harness.Root(t)
	return run(t, root, nil, "git", "rev-parse", "HEAD"), []string{
		"GOPRIVATE=" + module, "GOSUMDB=off", "GOPROXY=file://" + run(t, root, nil, "go", "env", "GOMODCACHE") + "/cache/download",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + root + ".insteadOf",
		"GIT_CONFIG_VALUE_0=https://" + module,
	}
}

// cluster is a directory with what a user has: sa.pub, tls.crt and tls.key.
type cluster struct {
	dir, address, issuer, token string
	ca                          *harness.CA
	key                         *harness.Key
}

func newCluster(t *testing.T) cluster {
	c := cluster{dir: t.TempDir(), address: harness.FreeAddress(t), ca: harness.NewCA(t), key: harness.ECKey(t)}
	c.issuer = "https://" + c.address
	certificate := c.ca.Issue(t)
	for name, content := range map[string][]byte{"sa.pub": c.key.PublicPEM, "tls.crt": certificate.CertPEM, "tls.key": certificate.KeyPEM} {
		harness.ReplaceFile(t, filepath.Join(c.dir, name), content)
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: c.key.Signer, KeyID: c.key.ID}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	private := map[string]any{
		"kubernetes.io": map[string]any{"namespace": "shop", "serviceaccount": map[string]string{"name": "cart", "uid": "1"}},
	}
	c.token, err = jwt.Signed(signer).Claims(jwt.Claims{
		Issuer:   c.issuer,
		Subject:  "system:serviceaccount:shop:cart",
		Audience: jwt.Audience{"billing"},
		Expiry:   jwt.NewNumericDate(time.Now().Add(time.Hour)),
	}).Claims(private).Serialize()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c cluster) expectServed(t *testing.T) {
	t.Helper()
	client := c.ca.Client(c.address)
	harness.WaitForKeys(t, client, c.issuer+route.JWKSPath, c.key)
	provider, err := oidc.NewProvider(oidc.ClientContext(t.Context(), client), c.issuer)
	if err == nil {
		_, err = provider.Verifier(&oidc.Config{ClientID: "billing"}).Verify(t.Context(), c.token)
	}
	if err != nil {
		t.Error(err)
	}
}

func expectMainJob(t *testing.T, binary, commit string) {
	c := newCluster(t)
	if version := run(t, c.dir, nil, binary, "version"); !strings.Contains(version, "commit "+commit[:12]) {
		t.Errorf("%q doesn't name the commit %s", version, commit)
	}
	harness.Command{Path: binary, Dir: c.dir, Args: []string{
		"serve", "--service-account-issuer=" + c.issuer, "--service-account-key-file=sa.pub", "--authorization-mode=AlwaysAllow",
		"--listen-address=" + c.address, "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key",
	}}.Listen(t)
	c.expectServed(t)
}

func TestTheArchivesBinaryAndChartWork(t *testing.T) {
	commit, _ := asStranger(t)
	checked := run(t, *dist, nil, "sha256sum", "--check", "SHA256SUMS")
	for _, suffix := range []string{"_linux_amd64.tar.gz", "_darwin_arm64.tar.gz", "_windows_amd64.zip", ".tgz"} {
		if !strings.Contains(checked, suffix+": OK") {
			t.Errorf("no file ends in %s:\n%s", suffix, checked)
		}
	}
	dir := t.TempDir()
	run(t, *dist, nil, "tar", "-xzf", regexp.MustCompile(`\S+_linux_`+runtime.GOARCH+`\.tar\.gz`).FindString(checked), "-C", dir)
	expectMainJob(t, filepath.Join(dir, "issuer-discovery"), commit)
	run(t, dir, nil, "grep", "ExecStart", "systemd/issuer-discovery.service")
	chart := regexp.MustCompile(`\S+\.tgz`).FindString(checked)
	if rendered := run(t, *dist, nil, harness.Tool(t, "helm"), "template", chart); !strings.Contains(rendered, "kind: Deployment") {
		t.Errorf("the packaged chart renders as:\n%s", rendered)
	}
}

func TestGoInstallGivesAWorkingBinary(t *testing.T) {
	commit, env := asStranger(t)
	dir := t.TempDir()
	run(t, dir, append(env, "GOBIN="+dir), "go", "install", module+"/cmd/issuer-discovery@"+commit)
	expectMainJob(t, filepath.Join(dir, "issuer-discovery"), commit)
}

func TestTheManualsProgramsRunInAModuleOfTheirOwn(t *testing.T) {
	commit, env := asStranger(t)
	programs := []string{
		harness.Recipe(t, "docs/embedding.md", "Serve the documents from your own program", "go"),
		harness.Recipe(t, "docs/verify.md", "Verify tokens in Go", "go"),
	}
	c := newCluster(t)
	run(t, c.dir, env, "go", "mod", "init", "scratch")
	run(t, c.dir, env, "go", "get", module+"/pkg/verify@"+commit, module+"/pkg/discovery@"+commit)
	for i, name := range []string{"server", "verifier"} {
		harness.ReplaceFile(t, filepath.Join(c.dir, name+".go"), []byte(programs[i]))
		run(t, c.dir, env, "go", "build", name+".go")
	}
	start := func(name, address string) {
		settings := []string{"ISSUER=" + c.issuer, "ADDRESS=" + address, "SSL_CERT_FILE=" + c.ca.File}
		harness.Command{Path: filepath.Join(c.dir, name), Dir: c.dir, Env: settings}.Start(t)
	}
	start("server", c.address)
	c.expectServed(t)
	service := harness.FreeAddress(t)
	start("verifier", service)
	anonymous := c.ca.Client(service)
	harness.Eventually(t, "the service to ask for a token", func() error {
		return harness.Expect(http.StatusUnauthorized, anonymous, "https://"+service)
	})
	if got := harness.Get(t, harness.WithToken(anonymous, c.token), "https://"+service); got.Body != "hello, cart\n" {
		t.Errorf("the service answered %v", got)
	}
}
