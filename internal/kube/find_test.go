package kube

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	secret = "s3cr3t-0paque-t0ken"
	volume = "/var/run/secrets/kubernetes.io/serviceaccount/"
)

// TestMain lets the test binary play a credential plugin, which leaves a file to show that it ran.
func TestMain(m *testing.M) {
	if trace := os.Getenv("PLAY_CREDENTIAL_PLUGIN"); trace != "" {
		_ = os.WriteFile(trace, nil, 0o600)
		fmt.Println(`{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"from-plugin"}}`)
		return
	}
	m.Run()
}

func kubeconfig(name string) string {
	return strings.ReplaceAll(`apiVersion: v1
kind: Config
current-context: NAME
contexts:
- {name: NAME, context: {cluster: NAME, user: NAME}}
clusters:
- {name: NAME, cluster: {server: "https://NAME.example"}}
users:
- {name: NAME, user: {token: `+secret+`}}
`, "NAME", name)
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	return write(t, filepath.Join(t.TempDir(), "config"), content)
}

func list(paths ...string) string { return strings.Join(paths, string(os.PathListSeparator)) }

// fakeMachine is a host whose only files outside the home directory are those given.
func fakeMachine(t *testing.T, env, files map[string]string) machine {
	home := t.TempDir()
	return machine{
		goos:   "linux",
		getenv: func(name string) string { return env[name] },
		home:   func() (string, error) { return home, nil },
		readFile: func(path string, _ int64) ([]byte, error) {
			if content, ok := files[path]; ok {
				return []byte(content), nil
			}
			return nil, fmt.Errorf("%s: %w", path, os.ErrNotExist)
		},
	}
}

// echoServer answers with the request's Authorization header. It returns its URL and CA.
func echoServer(t *testing.T) (string, string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	}))
	t.Cleanup(server.Close)
	return server.URL, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func podFiles(t *testing.T, directory string) map[string]string {
	_, ca := echoServer(t)
	return map[string]string{directory + "token": secret, directory + "ca.crt": ca}
}

func wantHost(t *testing.T, m machine, options Options, host string) {
	t.Helper()
	config, err := m.find(options)
	if err != nil {
		t.Fatal(err)
	}
	if config.Host != host {
		t.Errorf("found %s, want %s", config.Host, host)
	}
}

func wantError(t *testing.T, m machine, options Options, parts ...string) {
	t.Helper()
	config, err := m.find(options)
	if err == nil {
		t.Fatalf("found %s, want an error", config.Host)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, err)
		}
	}
	if strings.Contains(err.Error(), secret) {
		t.Errorf("the error quotes the token: %v", err)
	}
}

func TestPlacesAreTriedInOrder(t *testing.T) {
	env := map[string]string{"KUBECONFIG": tempFile(t, kubeconfig("variable"))}
	files := podFiles(t, volume)
	m := fakeMachine(t, env, files)
	home, _ := m.home()
	write(t, filepath.Join(home, ".kube", "config"), kubeconfig("home"))

	wantHost(t, m, Options{Kubeconfig: tempFile(t, kubeconfig("flag"))}, "https://flag.example")
	wantHost(t, m, Options{}, "https://variable.example")
	clear(env)
	wantHost(t, m, Options{}, "https://kubernetes.default.svc:443")
	// A pod has no contexts, so its cluster can't be the one that was asked for.
	wantHost(t, m, Options{Context: "home"}, "https://home.example")
	clear(files)
	wantHost(t, m, Options{}, "https://home.example")
}

func TestNoClusterListsEachPlace(t *testing.T) {
	m := fakeMachine(t, map[string]string{"KUBERNETES_SERVICE_HOST": "192.0.2.1", "KUBERNETES_SERVICE_PORT": "443"}, nil)
	home, _ := m.home()
	wantError(t, m, Options{}, "--kubeconfig: not given", "KUBECONFIG: not set",
		"no token is mounted at "+volume+"token", filepath.Join(home, ".kube", "config")+" doesn't exist")
}

func TestListsMergeAsInKubectl(t *testing.T) {
	first := tempFile(t, "current-context: blue\nclusters:\n- {name: blue, cluster: {server: 'https://first.example'}}\n")
	files := list(first, "", tempFile(t, kubeconfig("green")), tempFile(t, kubeconfig("blue")))
	wantHost(t, fakeMachine(t, nil, nil), Options{Kubeconfig: files}, "https://first.example")
	wantHost(t, fakeMachine(t, map[string]string{"KUBECONFIG": files}, nil), Options{Context: "green"}, "https://green.example")
}

func TestMissingFileFailsTheFlagAndIsSkippedInTheVariable(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	files := list(missing, tempFile(t, kubeconfig("blue")))
	wantError(t, fakeMachine(t, nil, nil), Options{Kubeconfig: files}, missing, "check the path")
	wantHost(t, fakeMachine(t, map[string]string{"KUBECONFIG": files}, nil), Options{}, "https://blue.example")
}

func TestVariableThatYieldsNothingDoesNotFallThrough(t *testing.T) {
	for value, cause := range map[string]string{
		filepath.Join(t.TempDir(), "missing"): "no file exists",
		tempFile(t, ""):                       "has no context",
		list("", ""):                          "names no file",
		t.TempDir():                           "is a directory",
	} {
		wantError(t, fakeMachine(t, map[string]string{"KUBECONFIG": value}, podFiles(t, volume)), Options{}, "KUBECONFIG: ", cause)
	}
}

func TestKubeconfigIsReadAsPeopleSaveIt(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(kubeconfig("blue")))
	if err != nil {
		t.Fatal(err)
	}
	for format, content := range map[string]string{"YAML": kubeconfig("blue"), "JSON": string(asJSON)} {
		crlf := strings.ReplaceAll(content, "\n", "\r\n")
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(crlf)
		for name, saved := range map[string]string{"CRLF": crlf, "BOM": "\ufeff" + content, "UTF-16LE": little, "UTF-16BE": big} {
			t.Run(format+" "+name, func(t *testing.T) {
				wantHost(t, fakeMachine(t, nil, nil), Options{Kubeconfig: tempFile(t, saved)}, "https://blue.example")
			})
		}
	}
}

func TestBadKubeconfigNamesTheCauseAndNoCredential(t *testing.T) {
	good := kubeconfig("blue")
	edit := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	_, certificate := echoServer(t)
	unmarked, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(good)
	for name, c := range map[string]struct{ content, cause string }{
		"repeated user":      {good + "- {name: blue, user: {token: " + secret + "}}\n", `duplicate name "blue"`},
		"tab":                {good + "\tx: y\n", "yaml: line 10"},
		"token as an anchor": {edit(secret, "*"+secret), "not a valid kubeconfig"},
		"token as a key":     {edit(secret, "{{"+secret+"}}"), "not a valid kubeconfig"},
		"token alone":        {secret, "not a valid kubeconfig"},
		"bad base64":         {edit("token:", "client-key-data:"), "illegal base64"},
		"token as a path":    {edit("token:", "tokenFile:"), "tokenFile names no readable file"},
		"key as a path":      {edit("token:", "client-certificate-data: AAAA, client-key:"), "client-key names no readable file"},
		"unmarked UTF-16":    {unmarked, "byte order mark"},
		"another kind":       {edit("kind: Config", "kind: Secret"), `no kind "Secret"`},
		"no current context": {edit("current-context: blue", ""), `choose a context from ["blue"]`},
		"unknown context":    {edit("current-context: blue", "current-context: red"), `no context "red"`},
		"unknown cluster":    {edit("cluster: blue", "cluster: red"), `cluster "red"`},
		"unknown user":       {edit("user: blue", "user: red"), `user "red"`},
		"garbage for a CA":   {edit("server:", "certificate-authority-data: Z2FyYmFnZQ==, server:"), "unable to load root certificates"},
		"auth-provider":      {edit("token: "+secret, "auth-provider: {name: gcp}"), `auth-provider "gcp" is not supported`},
		"another's key": {
			edit("token:", fmt.Sprintf("client-certificate: %q, client-key: %q, token:",
				tempFile(t, certificate), tempFile(t, string(harness.RSAKey(t).PrivatePEM)))),
			"does not match",
		},
		"plain HTTP": {edit("https:", "http:"), "must be https"},
		"no server":  {edit(`server: "https://blue.example"`, ""), "no server"},
	} {
		t.Run(name, func(t *testing.T) {
			path := tempFile(t, c.content)
			wantError(t, fakeMachine(t, nil, nil), Options{Kubeconfig: path}, path, c.cause)
		})
	}
}

func TestContentInPlaceOfAPathIsNotEchoed(t *testing.T) {
	content := kubeconfig("blue")
	for _, value := range []string{
		content,
		strings.ReplaceAll(content, "\n", " "),
		base64.StdEncoding.EncodeToString([]byte(content)),
		`{"token":"` + secret + `"}`,
	} {
		wantError(t, fakeMachine(t, map[string]string{"KUBECONFIG": value}, nil), Options{}, "not a file name")
	}
}

func TestAKubeconfigIsReadWhateverItsNameResembles(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"eyJhbGciOiJSUzI1NiJ9.production.yaml", "{blue}.yaml"} {
		write(t, name, kubeconfig("blue"))
		wantHost(t, fakeMachine(t, nil, nil), Options{Kubeconfig: name}, "https://blue.example")
		withMissing := map[string]string{"KUBECONFIG": list(name+".missing", name)}
		wantHost(t, fakeMachine(t, withMissing, nil), Options{}, "https://blue.example")
	}
}

func TestExecPluginRunsAtTheFirstRequestAndNotBefore(t *testing.T) {
	url, ca := echoServer(t)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	directory := t.TempDir()
	trace := filepath.Join(directory, "ran")
	write(t, filepath.Join(directory, "ca.crt"), ca)
	plugin := fmt.Sprintf("exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: %q, "+
		"env: [{name: PLAY_CREDENTIAL_PLUGIN, value: %q}]}", self, trace)
	// The CA's path is relative to the kubeconfig.
	server := fmt.Sprintf("%q, certificate-authority: ca.crt", url)
	content := strings.NewReplacer("token: "+secret, plugin, `"https://blue.example"`, server).Replace(kubeconfig("blue"))

	config, err := Find(Options{Kubeconfig: write(t, filepath.Join(directory, "config"), content)})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(trace); err == nil {
		t.Error("Find ran the plugin")
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		t.Fatal(err)
	}
	if got := credentialSent(t, client, config.Host); got != "Bearer from-plugin" {
		t.Errorf("the server got %q", got)
	}
}

func TestAnIndentedCertificateInAKubeconfigsBundleIsTrusted(t *testing.T) {
	url, ca := echoServer(t)
	directory := t.TempDir()
	write(t, filepath.Join(directory, "ca.crt"), "\uFEFF  "+strings.ReplaceAll(ca, "\n", "\n  "))
	content := strings.Replace(kubeconfig("blue"), `"https://blue.example"`, fmt.Sprintf("%q, certificate-authority: ca.crt", url), 1)
	config, err := Find(Options{Kubeconfig: write(t, filepath.Join(directory, "config"), content)})
	if err != nil {
		t.Fatal(err)
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		t.Fatal(err)
	}
	if got := credentialSent(t, client, config.Host); got != "Bearer "+secret {
		t.Errorf("the server got %q", got)
	}
}

func TestADamagedCertificateInAKubeconfigsBundleIsAnErrorOnlyIfKubectlWouldFailToo(t *testing.T) {
	_, ca := echoServer(t)
	withBundle := func(bundle string) string {
		field := fmt.Sprintf("certificate-authority: %q, server:", tempFile(t, bundle))
		return tempFile(t, strings.Replace(kubeconfig("blue"), "server:", field, 1))
	}
	if _, err := Find(Options{Kubeconfig: withBundle(ca + ca[:200])}); err != nil {
		t.Errorf("beside a good certificate: %v", err)
	}
	path := withBundle(ca[:200])
	wantError(t, fakeMachine(t, nil, nil), Options{Kubeconfig: path}, path, "certificate-authority: certificate 1, at line")
}

func credentialSent(t *testing.T, client *http.Client, url string) string {
	t.Helper()
	response, err := client.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestPodAddress(t *testing.T) {
	files := podFiles(t, volume)
	pod := func(host, port string) machine {
		return fakeMachine(t, map[string]string{"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}, files)
	}
	for _, c := range []struct{ host, port, want string }{
		{"", "", "kubernetes.default.svc:443"},
		{"", "6443", "kubernetes.default.svc:6443"},
		{"192.0.2.1", "", "192.0.2.1:443"},
		{"API.example.", "6443", "API.example.:6443"},
		{"2001:db8::1", "443", "[2001:db8::1]:443"},
		{"[2001:db8::1]", "443", "[2001:db8::1]:443"},
	} {
		wantHost(t, pod(c.host, c.port), Options{}, "https://"+c.want)
	}
	wantError(t, pod("https://api.example", "70000"), Options{},
		`KUBERNETES_SERVICE_HOST: "https://api.example"`, `KUBERNETES_SERVICE_PORT: "70000"`)
	wantError(t, pod("api.example:6443", ""), Options{}, "leave out any scheme or port")
}

func TestBrokenVolumeDoesNotFallThroughToHome(t *testing.T) {
	ca := podFiles(t, volume)[volume+"ca.crt"]
	for cause, files := range map[string]map[string]string{
		"token is empty":              {volume + "token": "\n", volume + "ca.crt": ca},
		"ca.crt: file does not exist": {volume + "token": secret},
		"certificate 1, at line":      {volume + "token": secret, volume + "ca.crt": ca[:200]},
		"holds no PEM certificate":    {volume + "token": secret, volume + "ca.crt": "<html>"},
	} {
		m := fakeMachine(t, nil, files)
		home, _ := m.home()
		write(t, filepath.Join(home, ".kube", "config"), kubeconfig("home"))
		wantError(t, m, Options{}, cause)
	}
}

func TestWindowsPodNamesTheDrive(t *testing.T) {
	for root, env := range map[string]map[string]string{
		`C:`:     nil,
		`E:`:     {"SystemDrive": "E:"},
		`C:\hpc`: {"SystemDrive": "E:", "CONTAINER_SANDBOX_MOUNT_POINT": `C:\hpc\`},
	} {
		directory := root + `\var\run\secrets\kubernetes.io\serviceaccount\`
		m := fakeMachine(t, env, podFiles(t, directory))
		m.goos = "windows"
		config, err := m.find(Options{})
		if err != nil {
			t.Fatal(err)
		}
		if config.BearerTokenFile != directory+"token" || config.CAFile != directory+"ca.crt" {
			t.Errorf("the files are %s and %s, want them in %s", config.BearerTokenFile, config.CAFile, directory)
		}
	}
}

type echoTransport struct{}

func (echoTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(r.Header.Get("Authorization")))}, nil
}

func TestReplacedTokenIsUsedWithinAMinute(t *testing.T) {
	root := t.TempDir()
	for path, content := range podFiles(t, volume) {
		write(t, filepath.Join(root, path), content)
	}
	m := fakeMachine(t, nil, nil)
	m.readFile = func(path string, limit int64) ([]byte, error) {
		return input.ReadFile(filepath.Join(root, path), limit)
	}
	config, err := m.inCluster()
	if err != nil {
		t.Fatal(err)
	}
	config.BearerTokenFile = filepath.Join(root, config.BearerTokenFile)

	synctest.Test(t, func(t *testing.T) {
		transport, err := rest.HTTPWrappersForConfig(config, echoTransport{})
		if err != nil {
			t.Fatal(err)
		}
		client := &http.Client{Transport: transport}
		if got := credentialSent(t, client, config.Host); got != "Bearer "+secret {
			t.Errorf("at first the server got %q", got)
		}
		write(t, config.BearerTokenFile, "replaced\n")
		time.Sleep(time.Minute)
		if got := credentialSent(t, client, config.Host); got != "Bearer replaced" {
			t.Errorf("a minute later the server got %q", got)
		}
	})
}
