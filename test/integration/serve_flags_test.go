package integration

import (
	"encoding/base64"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	publicIssuer        = "https://oidc.example.com"
	publicConfiguration = publicIssuer + "/.well-known/openid-configuration"
	publicJWKS          = publicIssuer + "/openid/v1/jwks"
)

// publicFlags make serve publish publicIssuer to everyone.
func publicFlags(t *testing.T, ca *harness.CA, more ...string) []string {
	t.Helper()
	return append(append(openServeFlags(t, ca, "oidc.example.com", "old.example.com"), "--service-account-issuer="+publicIssuer), more...)
}

func expectParts(t *testing.T, whole string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(whole, part) {
			t.Errorf("%q is missing from:\n%s", part, whole)
		}
	}
}

func TestBadConfigurationIsExitTwoWithTheCauseAndTheFix(t *testing.T) {
	t.Parallel()
	key := harness.ECKey(t)
	other := harness.ECKey(t)
	keyFile := harness.KeyFile(t, key)
	file := func(content string) string { return harness.TempFile(t, "input", []byte(content)) }
	jwk := func(k *harness.Key) string {
		server := harness.Serve(t, "--insecure-http", "--authorization-mode=AlwaysAllow",
			"--service-account-issuer="+publicIssuer, "--service-account-key-file="+harness.KeyFile(t, k))
		defer server.Kill()
		return file(strings.Replace(harness.Get(t, http.DefaultClient, "http://"+server.Address+"/openid/v1/jwks").Body, k.ID, "twin", 1))
	}
	const token = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJzZWNyZXQifQ.c2VjcmV0"
	good := []string{
		"--insecure-http",
		"--authorization-mode=AlwaysAllow",
		"--service-account-issuer=" + publicIssuer,
		"--service-account-key-file=" + keyFile,
	}
	with := func(more ...string) []string { return append(good[:len(good):len(good)], more...) }
	fleet := file("apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers: [{url: 'https://a.example', sources: [{file: {path: a}}]}]")
	kubeconfig := func(scheme string) string {
		return file("current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\nclusters: [{name: a, cluster: {server: '" + scheme +
			"://127.0.0.1:1'}}]")
	}
	plainHTTP := kubeconfig("http")

	for _, test := range []struct {
		args []string
		want []string
	}{
		{with("--Authorization.Mode=AlwaysAllow"), []string{"unknown flag --Authorization.Mode; did you mean --authorization-mode?"}},
		{with("-dev"), []string{"did you mean --dev?"}},
		{with("--zzz", "value"), []string{"unknown flag --zzz; see issuer-discovery serve --help"}},
		{with("--service-account-issuer=http://a.example"), []string{`--service-account-issuer: "http://a.example"`, "start it with https://"}},
		{with("--service-account-issuer=" + publicIssuer + "/"), []string{"have one discovery URL"}},
		{with("--service-account-jwks-uri=/keys"), []string{"--service-account-jwks-uri: "}},
		{with("--external-address=https://a.example"), []string{"--external-address: ", "leave out the scheme"}},
		{with("--authorization-mode=RBAC"), []string{`--authorization-mode: given twice, as "AlwaysAllow" and "RBAC"`, "no cluster was found"}},
		{with("--log-format=xml"), []string{"use text or json"}},
		{with("--refresh-interval=10"), []string{"write it with a unit"}},
		{
			with("--refresh-interval=0s", "--key-retention=-1s", "--cache-max-age=-1s", "--shutdown-delay=-1s"),
			[]string{"too short", "--key-retention: -1s", "--cache-max-age: -1s", "--shutdown-delay: -1s"},
		},
		{with("--revoked-keys-file="), []string{"--revoked-keys-file: the value is empty"}},
		{with("--revoked-keys-file", "--state-dir=x"), []string{"--revoked-keys-file has no value"}},
		{with("--revoked-keys-file=" + keyFile + ".missing"), []string{"--revoked-keys-file: ", "no such file"}},
		{with("--revoked-keys-file=" + file(string(key.PrivatePEM))), []string{"line 1 has more than one word"}},
		{with("--service-account-key-file=" + filepath.Dir(keyFile)), []string{"is a directory"}},
		{with("--service-account-key-file=*.pub"), []string{"repeat the flag for each file"}},
		{with("--service-account-key-file=" + file("")), []string{"is empty"}},
		{with("--service-account-key-file="+file(""), "--state-dir="+t.TempDir()), []string{"--service-account-key-file: ", "is empty"}},
		{
			with("--service-account-key-file="+jwk(key), "--service-account-key-file="+jwk(other)),
			[]string{`the key ID "twin" names different keys`},
		},
		{with("--service-account-key-file=" + token), []string{"is a token or a key, not a file name"}},
		{with("--service-account-key-file", string(key.PrivatePEM)), []string{"is a token or a key, not a file name"}},
		{with(token), []string{"unexpected argument"}},
		{with("--from-jwks-url=https://user:secret@a.example"), []string{"--from-jwks-url: ", "has a user name or password"}},
		{with("--jwks-certificate-authority=" + keyFile), []string{"holds no PEM certificate", "for 0 --from-jwks-url"}},
		{with("--extra-metadata=issuer=x"), []string{"would replace a standard field"}},
		{
			with("--extra-metadata=a=[b]", "--extra-metadata=c", "--extra-metadata=d=1", "--extra-metadata=d=2"),
			[]string{"starts like JSON", "is not NAME=VALUE", `"d" is given twice`},
		},
		{with("--feature-gates=Other=true"), []string{"--feature-gates: ", "ServiceAccountIssuerDiscovery=true or false"}},
		{
			with("--feature-gates=ServiceAccountIssuerDiscovery=true", "--feature-gates=ServiceAccountIssuerDiscovery=false"),
			[]string{"given twice, as true and false"},
		},
		{with("--extra-metadata=claims_supported=sub,iss"), []string{`"claims_supported" must be a list`}},
		{
			with("--service-account-key-file=" + base64.StdEncoding.EncodeToString([]byte(token))), []string{"is a token or a key, not a file name"},
		},
		{
			with("--service-account-key-file=" + strings.Split(string(key.PrivatePEM), "-----")[2]),
			[]string{"is a token or a key, not a file name"},
		},
		{with("--service-account-key-file=" + strings.Repeat("c2VjcmV0", 40)), []string{"too long for a file name"}},
		{with("--from-apiserver", "--kubeconfig="+plainHTTP), []string{plainHTTP + ": ", "must be https"}},
		{[]string{good[0], "--api-audiences=a, b", "--kubeconfig=" + kubeconfig("https")}, []string{`--api-audiences: the audience " b"`}},
		{with("--listen-address=8443"), []string{"is not [HOST]:PORT"}},
		{with("--listen-address=127.0.0.1:1", "--admin-address=127.0.0.1:1"), []string{"is also --listen-address"}},
		{with("--tls-cert-file=" + keyFile), []string{"--insecure-http: can't be used with a certificate"}},
		{with("--api-audiences=a"), []string{"has no effect"}},
		{with("--kubeconfig=" + keyFile), []string{"nothing here uses a cluster"}},
		{with("--state-namespace=Not_One"), []string{"is not a namespace's name", "no cluster was found"}},
		{with("--config=" + fleet), []string{"--service-account-issuer: can't be used with --config"}},
		{with("--dev"), []string{"--insecure-http: can't be used with --dev"}},
		{good[1:], []string{"--tls-cert-file: is required", "--insecure-http"}},
		{[]string{good[0], good[1], good[3]}, []string{"--service-account-issuer: is required"}},
		{good[:3], []string{"no cluster was found", "--from-apiserver (or name another source"}},
		{[]string{"--insecure-http", "--config=" + fleet}, []string{"needs --authorization-mode=AlwaysAllow"}},
		{[]string{"--dev", "--listen-address=192.0.2.1:8443"}, []string{"is not on loopback"}},
		{
			[]string{"--issuer=x", "--service-account-issuer=a", "--service-account-key-file=none", good[1]},
			[]string{"unknown flag --issuer", `"a" is not an https URL`, "no such file", "--tls-cert-file"},
		},
	} {
		result := harness.Run(t, append([]string{"serve"}, test.args...)...)
		expectParts(t, result.Stderr, test.want...)
		secret := strings.Split(string(key.PrivatePEM), "\n")[1]
		unwanted := regexp.MustCompile(`Usage:|listening|secret@|c2VjcmV0|` + regexp.QuoteMeta(secret))
		if result.Code != 2 || result.Stdout != "" || unwanted.MatchString(result.Stderr) {
			t.Errorf("%.60q: %+v", test.want, result)
		}
	}
}

func TestAnUnknownWordIsExitTwoWithoutHelp(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"completion bsh": `unknown command "bsh"`, "help nope": `unknown command "nope"`, "help keys nope": `unknown command "nope"`,
		"--version": "did you mean issuer-discovery version?",
	} {
		result := harness.Run(t, strings.Fields(args)...)
		expectParts(t, result.Stderr, want)
		if result.Code != 2 || result.Stdout != "" {
			t.Errorf("%s: %+v", args, result)
		}
	}
	for _, args := range []string{"completion bash", "completion", "help", "help keys wait"} {
		if result := harness.Run(t, strings.Fields(args)...); result.Code != 0 || result.Stdout == "" {
			t.Errorf("%s: %+v", args, result)
		}
	}
}

func TestOneSignalEndsVerifyWhileItWaitsOnAPipe(t *testing.T) {
	t.Parallel()
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := exec.Command("mkfifo", pipe).Run(); err != nil {
		t.Skip("no named pipe can be made:", err)
	}
	process := harness.Command{Args: []string{"verify", "--issuer=https://127.0.0.1:1", "--audience=a", pipe}}.Start(t)
	var writer *os.File
	process.Await(t, "the pipe has a reader", func() (err error) {
		writer, err = os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return err
	})
	defer writer.Close()
	process.Signal(t, syscall.SIGTERM)
	if result := process.Wait(t); result.Code == 0 {
		t.Errorf("%+v", result)
	}
}

func TestAPortInUseIsExitOne(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	result := harness.Run(t, "serve", "--dev", "--listen-address=127.0.0.1:0", "--admin-address="+taken.Addr().String())
	expectParts(t, result.Stderr, "--admin-address: ", "choose another address")
	if result.Code != 1 || result.Stdout != "" {
		t.Errorf("%+v", result)
	}
}

func TestIssuerFlagsShapeTheDocuments(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	document := func(issuer, jwksURI, extra string) string {
		return `{"issuer":"` + issuer + `","jwks_uri":"` + jwksURI +
			`","response_types_supported":["id_token"],"subject_types_supported":["public"],"id_token_signing_alg_values_supported":["ES256"]` +
			extra + `}`
	}
	for _, test := range []struct {
		flags                   []string
		url, body, cacheControl string
	}{
		{nil, publicConfiguration, document(publicIssuer, publicJWKS, ""), "public, max-age=300"},
		{[]string{"--cache-max-age=0"}, publicConfiguration, document(publicIssuer, publicJWKS, ""), "public, max-age=0"},
		{
			[]string{"--service-account-jwks-uri=https://cdn.example/k?v=1", "--external-address=a.example"},
			publicConfiguration,
			document(publicIssuer, "https://cdn.example/k?v=1", ""),
			"public, max-age=300",
		},
		{
			[]string{"--external-address=a.example:6443", "--cache-max-age=1h"},
			publicConfiguration,
			document(publicIssuer, "https://a.example:6443/openid/v1/jwks", ""),
			"public, max-age=3600",
		},
		{
			[]string{"--extra-metadata=b=urn:x,y=z", `--extra-metadata=a=["sub"]`},
			publicConfiguration,
			document(publicIssuer, publicJWKS, `,"a":["sub"],"b":"urn:x,y=z"`),
			"public, max-age=300",
		},
		{
			[]string{"--service-account-issuer=https://old.example.com"},
			"https://old.example.com/.well-known/openid-configuration",
			document("https://old.example.com", "https://old.example.com/openid/v1/jwks", ""),
			"public, max-age=300",
		},
		{[]string{"--feature-gates=ServiceAccountIssuerDiscovery=false"}, publicConfiguration, "Not Found\n", "no-store"},
		{[]string{"--feature-gates=ServiceAccountIssuerDiscovery=false"}, publicJWKS, "Not Found\n", "no-store"},
	} {
		server := harness.Serve(t, publicFlags(t, ca, append(test.flags, "--service-account-key-file="+harness.KeyFile(t, key))...)...)
		got := harness.Get(t, ca.Client(server.Address), test.url)
		if got.Body != test.body || got.Header.Get("Cache-Control") != test.cacheControl {
			t.Errorf("%q: got %s with %s, want %s with %s", test.flags, got.Body, got.Header.Get("Cache-Control"), test.body, test.cacheControl)
		}
		server.Kill()
	}
}

func TestDevPrintsCommandsThatWorkAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	temp := filepath.Join(t.TempDir(), "it's here")
	if err := os.Mkdir(temp, 0o700); err != nil {
		t.Fatal(err)
	}
	dev := []string{"serve", "--dev", "--listen-address=:0", "--admin-address=:0"}
	process := harness.Command{Args: dev, Env: []string{"TMPDIR=" + temp}}.Start(t)
	process.Await(t, "the commands are printed", func() error {
		if !strings.Contains(process.Stdout(), " keys ") {
			return os.ErrNotExist
		}
		return nil
	})
	expectParts(t, process.Log(), "level=INFO msg=listening documents=127.0.0.1:")
	commands := regexp.MustCompile(`(?m)^  (.*)$`).FindAllStringSubmatch(process.Stdout(), -1)
	outputs := []string{
		`"jwks_uri"`,
		`"kty":"EC"`,
		"system:serviceaccount:default:demo",
		"signature",
		"X-Auth-Request-User: system:serviceaccount:default:demo",
		"SAFE TO SIGN",
	}
	for i, want := range outputs {
		if _, err := exec.LookPath("curl"); err != nil && strings.HasPrefix(commands[i][1], "curl") && os.Getenv("CI") == "" {
			t.Log("curl isn't installed, so its command isn't run")
			continue
		}
		result := harness.Command{Path: "sh", Args: []string{"-c", commands[i][1]}}.Run(t)
		expectParts(t, strings.ToLower(result.Stdout), strings.ToLower(want))
		if result.Code != 0 {
			t.Errorf("%s: %+v", commands[i][1], result)
		}
	}
	process.Signal(t, syscall.SIGINT)
	result := process.Wait(t)
	if left, _ := os.ReadDir(temp); result.Code != 0 || len(left) > 0 || harness.HasToken(result.Stdout+result.Stderr) {
		t.Errorf("%+v, leaving %v", result, left)
	}
}

func TestVersionNamesTheBuild(t *testing.T) {
	t.Parallel()
	var build struct{ Version, Commit, GoVersion string }
	err := json.Unmarshal([]byte(harness.Run(t, "version", "--output=json").Stdout), &build)
	if err != nil || build.Commit == "" || !strings.HasPrefix(build.GoVersion, "go1.") {
		t.Fatalf("%+v, %v", build, err)
	}
	expectParts(t, harness.Run(t, "version").Stdout, "issuer-discovery "+build.Version, "commit "+build.Commit)
}
