package docs

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// inClone is a shell at the top of the repository. It has the caches of Go, since it can download nothing.
func inClone(t *testing.T) shell {
	t.Helper()
	s := newShell(t, harness.Root(t))
	for _, name := range []string{"HOME", "GOPATH", "GOCACHE", "GOMODCACHE", "GOFLAGS", "GOTOOLCHAIN"} {
		if value, set := os.LookupEnv(name); set {
			s.must(fmt.Sprintf("export %s=%q", name, value))
		}
	}
	return s
}

func TestTheTutorial(t *testing.T) {
	inClone(t).follow("docs/tutorial.md", true)
}

func TestTheReadmesRunCommandPrintsCommandsThatWork(t *testing.T) {
	s := inClone(t)
	commands := regexp.MustCompile(`(?m)^make \w+`).FindAllString(harness.Recipe(t, "README.md", "issuer-discovery", "sh"), -1)
	if ci := read(t, filepath.Join(harness.Root(t), ".ci", "run")); len(commands) != 2 || !strings.Contains(ci, "\n"+commands[1]+"\n") {
		t.Fatalf("want a command that runs the server and one that .ci/run calls, got %q", commands)
	}
	// make passes SIGTERM on to the server.
	server := s.command("exec " + commands[0]).Start(t)
	defer server.Wait(t)
	defer server.Signal(t, syscall.SIGTERM)
	server.Await(t, "the last command to try", func() error {
		if !strings.Contains(server.Stdout(), " keys --admin-address ") {
			return fmt.Errorf("it printed: %s", server.Stdout())
		}
		return harness.Expect(http.StatusOK, http.DefaultClient, "http://127.0.0.1:8081/readyz")
	})
	printed := s.run(strings.Join(regexp.MustCompile(`(?m)^  \S.*`).FindAllString(server.Stdout(), -1), "\n"))
	for _, want := range []string{`"jwks_uri"`, `"kid"`, "valid", "0 failures", "system:serviceaccount:default:", "KEY ID"} {
		if printed.Code != 0 || !strings.Contains(printed.Stdout, want) {
			t.Fatalf("want exit 0 and %s, got %+v", want, printed)
		}
	}
}

// These make the files that the task pages take for granted.
const (
	makeKeys = `for name in sa new blue green; do openssl genrsa -out $name.key 2048; openssl pkey -in $name.key -pubout -out $name.pub; done
		for name in blue green; do token.sh $name.key https://oidc.example.com/$name orders > $name.token; done
		token.sh sa.key https://oidc.example.com orders > token`
	serveOpenly = "issuer-discovery serve --authorization-mode=AlwaysAllow --listen-address=:443 --tls-cert-file=tls.crt " +
		"--tls-private-key-file=tls.key "
	serveOneIssuer = serveOpenly + "--service-account-issuer=https://oidc.example.com --service-account-key-file=sa.pub &"
)

// serveTemplate serves the template of the page's server, with one cluster's ConfigMap.
func serveTemplate(s shell) {
	api := harness.SharedAPIServer(s.t)
	api.ServiceAccount(s.t, "issuers", "default")
	_, err := api.Client.CoreV1().ConfigMaps("issuers").Create(s.t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "blue"},
		Data:       map[string]string{"jwks": string(harness.RSAKey(s.t).PublicPEM)},
	}, metav1.CreateOptions{})
	if err != nil {
		s.t.Fatal(err)
	}
	const values = "authorizationMode: AlwaysAllow\nconfig:\n"
	blocks := harness.Blocks(s.t, "docs/templates.md")
	server := blocks[slices.IndexFunc(blocks, func(b harness.Block) bool { return strings.HasPrefix(b.Text, values) })]
	file := strings.Replace(server.Text, values, "  apiVersion: issuer-discovery/v1\n  kind: Configuration\n", 1)
	configFile := harness.TempFile(s.t, "fleet.yaml", []byte(file))
	s.must(serveOpenly + "--config=" + configFile + " --kubeconfig=" + api.Kubeconfig(s.t, api.AdminToken) + " &")
}

// revokeAndRevert revokes a server's key as the runbook says, and then empties the list again.
func revokeAndRevert(s shell) {
	s.must("touch revoked-keys")
	s.must(strings.Replace(serveOneIssuer, " &", " --revoked-keys-file=revoked-keys --state-dir=state &", 1))
	s.must(`export KID=$(issuer-discovery keys | awk '$2 == "RS256" {print $1}')`)
	s.must(harness.Recipe(s.t, "docs/rotation.md", "A compromised key", "sh"))
	harness.Eventually(s.t, "the revocation", func() error {
		if got := s.run(`issuer-discovery keys --check --revoked="$KID"`); got.Code != 0 {
			return fmt.Errorf("it printed: %s", got.Stdout)
		}
		return nil
	})
	s.must(": > revoked-keys")
}

// makeMirrorKubeconfig starts a cluster with kubeadm's issuer, and follows the steps that come before the page's server.
func makeMirrorKubeconfig(s shell) {
	api := harness.StartAPIServer(s.t, harness.APIServerConfig{Issuers: []string{"https://kubernetes.default.svc.cluster.local"}})
	s.must(fmt.Sprintf("export PATH=$PATH:%q", filepath.Dir(harness.Tool(s.t, "kubectl"))))
	s.must(fmt.Sprintf("cp %q admin.conf", api.Kubeconfig(s.t, api.AdminToken)))
	s.must(harness.Recipe(s.t, "docs/clusters.md", "Make a mirror's kubeconfig", "sh"))
	s.must(harness.Recipe(s.t, "docs/clusters.md", "Write or renew the file", "sh"))
}

// removeBlue serves the fleet of docs/configuration.md, and follows the first two steps of the runbook for its first entry.
func removeBlue(s shell, flags string) {
	s.save("docs/configuration.md")
	s.must(serveOpenly + "--config=fleet.yaml " + flags + " &")
	s.must(harness.Recipe(s.t, "docs/decommission.md", "The runbook", "sh"))
	s.must("sed -i '/id: blue/,/blue.pub/d' fleet.yaml")
}

func TestTheRunbookForDecommissioningEndsWithTheKeysGone(t *testing.T) {
	s := withKeysAndCertificate(t)
	removeBlue(s, "--removal-delay=2s --cache-max-age=1s")
	blocks := harness.Blocks(t, "docs/decommission.md")
	last := slices.IndexFunc(blocks, func(b harness.Block) bool { return strings.Contains(b.Text, "keys wait --gone") })
	got := s.run(blocks[last].Text)
	if got.Code != 0 || !strings.Contains(got.Stdout, "gone: ") {
		t.Errorf("got %+v", got)
	}
}

// withKeysAndCertificate is a shell in a directory with the files that the task pages take for granted.
func withKeysAndCertificate(t *testing.T) shell {
	s := newShell(t, t.TempDir())
	ca := harness.NewCA(t)
	certificate := ca.Issue(t, "oidc.example.com")
	s.must(fmt.Sprintf(`export PATH=%q:%q:$PATH SSL_CERT_FILE=%q CURL_CA_BUNDLE=%[3]q; cp %q tls.crt; cp %q tls.key`,
		filepath.Dir(harness.Binary(t)), filepath.Join(harness.Root(t), "examples"), ca.File, certificate.CertFile, certificate.KeyFile))
	s.must(makeKeys)
	return s
}

func TestEachPageShowsItsCommandsRealOutput(t *testing.T) {
	setUp := map[string]func(shell){
		"docs/reviews.md": func(s shell) { s.save("docs/configuration.md") },
		"docs/verify.md":  func(s shell) { s.must(serveOneIssuer) },
		"docs/history.md": func(s shell) {
			s.must(strings.Replace(serveOneIssuer, " &", " --state-dir=state &", 1))
		},
		"docs/keys.md": revokeAndRevert,
		"docs/vm.md":   func(s shell) { s.must(serveOneIssuer) },
		"docs/alerts.md": func(s shell) {
			s.must(serveOneIssuer)
			s.must("rm sa.pub")
		},
		"docs/recipes.md": func(s shell) {
			s.must("export ISSUER=https://oidc.example.com; token.sh sa.key $ISSUER vault > token")
			s.must(serveOneIssuer)
		},
		"docs/in-cluster.md": func(s shell) {
			api := harness.SharedAPIServer(s.t)
			s.must(serveOpenly + "--kubeconfig=" + api.Kubeconfig(s.t, api.Token(s.t, harness.TokenRequest{})) + " &")
		},
		"docs/clusters.md":     makeMirrorKubeconfig,
		"docs/templates.md":    serveTemplate,
		"docs/decommission.md": func(s shell) { removeBlue(s, "") },
		"docs/token-refused.md": func(s shell) {
			s.must("token.sh new.key https://oidc.example.com orders > token")
			s.must(serveOneIssuer)
		},
		"docs/rotation.md": func(s shell) {
			api := harness.StartAPIServer(s.t, harness.APIServerConfig{})
			api.ServiceAccount(s.t, "default", "default")
			s.must(fmt.Sprintf("cp %q old.pub; cp %q admin.conf", harness.KeyFile(s.t, api.Key), api.Kubeconfig(s.t, api.AdminToken)))
		},
	}
	for _, page := range pages(t) {
		isConsole := func(b harness.Block) bool { return b.Language == "console" }
		if page == "docs/tutorial.md" || !slices.ContainsFunc(harness.Blocks(t, page), isConsole) {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			s := withKeysAndCertificate(t)
			if setUp[page] != nil {
				setUp[page](s)
			}
			s.follow(page, false)
		})
	}
}
