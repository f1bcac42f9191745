package integration

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestAPastedTokenVerifiesOrTheMessageSaysWhatIsWrongWithTheText(t *testing.T) {
	t.Parallel()
	key := harness.RSAKey(t)
	// A saved JWKS may have keys of other types, as a served one may.
	token := fakeissuer.Token(t, key, publicIssuer, nil)
	saved := harness.TempFile(t, "jwks.json", []byte(strings.Replace(string(publishJWKS(t, key)), "[", `[{"kty":"FOO"},`, 1)))
	wrap := func(text, with string) string { return regexp.MustCompile(".{76}").ReplaceAllString(text, "${0}"+with) }
	for text, want := range map[string]string{
		token + "%":                 "^valid",
		token + "%\nuser@host ~ % ": "^valid",
		"$ kubectl create token app\n" + token + "\n$ ": "^valid",
		"TOKEN=" + token:                "^valid",
		`export TOKEN="` + token + `";`: "^valid",
		token + `\n`:                    "^valid",
		`{"token":"` + token + `"}`:     "^valid",
		wrap(token, "\r\n"):             "^valid",
		wrap(token, " "):                "^valid",
		wrap(token, `\n`):               "^valid",
		wrap(base64.StdEncoding.EncodeToString([]byte(token+"\n")), "\n"): "^valid",
		"TOKEN=" + base64.StdEncoding.EncodeToString([]byte(token)):       "^valid",
		token[:len(token)-171]:  "cut short",
		token + "root@host:~# ": "stray letters",
		token[:len(token)-1]:    "cut short",
		token[:len(token)-4]:    "cut short",
		token[:len(token)-342]:  "cut short",
		token[:300]:             "cut short",
	} {
		args := []string{"verify", "--issuer=" + publicIssuer, "--audience=reports", "--jwks-file=" + saved}
		got := harness.Command{Stdin: text, Args: args}.Run(t)
		expectPrinted(t, got, map[bool]int{false: 1}[want == "^valid"], want)
	}
}

func TestTheOperatorSeesWhoAsksAndWhatCannotWork(t *testing.T) {
	t.Parallel()
	const old, unexpanded = "https://old.example.com", publicIssuer + "/${CLUSTER}"
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	server := harness.Serve(t, append(openServeFlags(t, ca, publishedHost, "127.0.0.1"), "--access-log", publishKeyFlag(t, key),
		"--service-account-issuer="+publicIssuer, "--service-account-issuer="+old, "--service-account-issuer="+unexpanded)...)
	issuer := func() status.Issuer {
		var report status.Report
		rbacCheck(t, json.Unmarshal([]byte(server.Admin(t, "/status").Body), &report))
		return report.Issuers[0]
	}
	token := fakeissuer.Token(t, key, publicIssuer, nil)
	client := harness.WithToken(ca.Client(server.Address), token)
	harness.Get(t, client, publicIssuer+"/%1b%5b2J/"+token)
	if got := issuer(); !got.LastRequest.IsZero() {
		t.Errorf("a 404 counts as use: %+v", got)
	}
	harness.Get(t, client, publicIssuer+"/openid/v1/jwks?signature=hunter2")
	got := issuer()
	if time.Since(got.LastRequest) > time.Hour || got.Requests[0].LastRequest.IsZero() || !got.Requests[1].LastRequest.IsZero() ||
		!got.Keys[0].MayBeOlder {
		t.Errorf("%+v", got)
	}
	expectPrinted(t, harness.Run(t, "keys", "--admin-address="+server.AdminAddress), 0,
		`Last request for `+old+`: none`, `Last request for `+publicIssuer+`: \d+s ago`,
		key.ID+`.*\+ ago +unknown$`, "may be signing already", "not expanded")
	server.WaitForLog(t, `"host":"oidc.example.com","path":"/openid/v1/jwks","status":200`)
	expectParts(t, server.Log(), `"status":404`, "not expanded", `serves that host","host":"old.example.com"`)
	if regexp.MustCompile(`eyJ|hunter2|\x1b|serves that host","host":"oidc`).MatchString(server.Log()) {
		t.Errorf("the log has too much:\n%s", server.Log())
	}

	expectPrinted(t, harness.Command{Stdin: token, Args: []string{
		"verify",
		"--issuer=" + publicIssuer,
		"--audience=reports",
		"--jwks-url=https://" + server.Address + "/openid/v1/jwks",
		"--certificate-authority=" + ca.File,
	}}.Run(t), 0, "^valid")
	for _, args := range [][]string{{"validate"}, {"publish", t.TempDir()}} {
		expectPrinted(t, harness.Run(t, append(args, "--service-account-issuer="+unexpanded, publishKeyFlag(t, key))...), 0,
			"warning: .*not expanded")
	}
}

func TestAtATerminalDoctorHasColourAndKeysFits(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	address := harness.FreeAddress(t)
	keyFlag := publishKeyFlag(t, harness.ECKey(t), harness.RSAKey(t))
	server := harness.Serve(t,
		append(openServeFlags(t, ca), "--listen-address="+address, "--service-account-issuer=https://"+address, keyFlag)...)
	if runtime.GOOS != "linux" {
		harness.Unavailable(t, "script takes other flags here")
	}
	atTerminal := func(command string) string {
		return harness.Command{Path: harness.Program(t, "script"), Args: []string{"-qec", command, os.DevNull}}.Run(t).Stdout
	}
	doctor := harness.Binary(t) + " doctor https://" + address + " --certificate-authority " + ca.File
	plain := atTerminal("NO_COLOR=1 " + doctor)
	if !strings.Contains(atTerminal(doctor), "\x1b[32mok") || strings.Contains(plain, "\x1b") || !strings.Contains(plain, "0 failures") {
		t.Errorf("with colour:\n%s\nand without:\n%s", atTerminal(doctor), plain)
	}
	table := atTerminal(harness.Binary(t) + " keys --admin-address " + server.AdminAddress)
	expectParts(t, table, "SAFE TO SIGN\r\n", "\n    ")
	for line := range strings.SplitSeq(table, "\r\n") {
		if utf8.RuneCountInString(line) > 100 {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestAMirrorWarnsWhenItsOwnTokensKeyIsNotListed(t *testing.T) {
	t.Parallel()
	// Nothing checks that the signing key is listed. The proxy stands for a provider that accepts its tokens anyway.
	api := harness.SharedAPIServer(t)
	proxy := proxyTo(t, api.URL, false)
	proxy.Transport = api.HTTPClient(api.AdminToken).Transport
	address := publishTLS(t, api.CA.Issue(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Authorization")
		proxy.ServeHTTP(w, r)
	}))
	for key, warns := range map[*harness.Key]bool{api.Key: false, harness.ECKey(t): true} {
		kubeconfigFile := api.KubeconfigFor(t, address, fakeissuer.Token(t, key, harness.Issuer, nil))
		got := harness.Run(t, "publish", t.TempDir(), "--from-apiserver", "--kubeconfig="+kubeconfigFile)
		if got.Code != 0 || strings.Contains(got.Stderr, "own token is signed with the key") != warns {
			t.Errorf("want a warning: %t; got %+v", warns, got)
		}
	}
}

func TestAKubeconfigWithTheOIDCAuthProviderRenewsAndSavesItsToken(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	renewed := api.Token(t, harness.TokenRequest{})
	provider := publishTLS(t, api.CA.Issue(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"token_endpoint": "https://%s/token", "access_token": "a", "refresh_token": "second", "id_token": %q}`, r.Host, renewed)
	}))
	const withAuthProvider = `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
clusters: [{name: c, cluster: {server: %q, certificate-authority: %q}}],
users: [{name: u, user: {auth-provider: {name: oidc, config: {idp-issuer-url: "https://%s", ` +
		`idp-certificate-authority: %[2]q, client-id: a, refresh-token: first}}}}]}`
	kubeconfig := harness.TempFile(t, "kubeconfig", fmt.Appendf(nil, withAuthProvider, api.URL, api.CA.File, provider))
	expectPrinted(t, harness.Run(t, "publish", t.TempDir(), "--from-apiserver", "--kubeconfig="+kubeconfig), 0, "added key "+api.Key.ID)
	saved, err := os.ReadFile(kubeconfig)
	if err != nil || !strings.Contains(string(saved), "refresh-token: second") {
		t.Errorf("the new refresh token isn't saved (%v)", err)
	}
}
