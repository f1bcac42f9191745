package integration

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestTheSystemdUnitIsValidAndHardened(t *testing.T) {
	t.Parallel()
	content, err := os.ReadFile(filepath.Join(harness.Root(t), "deploy/systemd/issuer-discovery.service"))
	rbacCheck(t, err)
	installed := strings.Replace(string(content), "/usr/local/bin/issuer-discovery", harness.Binary(t), 1)
	unit := harness.TempFile(t, "issuer-discovery.service", []byte(installed))
	dropIn := harness.Recipe(t, "docs/vm.md", "Secret files", "ini")
	publishWrite(t, unit+".d", "secrets.conf", []byte(dropIn))
	analyze := harness.Program(t, "systemd-analyze")
	verify := harness.Command{Path: analyze, Args: []string{"verify", unit}}
	if got := verify.Run(t); got.Code != 0 || strings.Contains(got.Stderr, "issuer-discovery") {
		t.Errorf("%+v", got)
	}
	// An exposure above 2.0 of 10 fails.
	if got := (harness.Command{Path: analyze, Args: []string{"security", "--offline=true", "--threshold=20", unit}}).Run(t); got.Code != 0 {
		t.Errorf("%+v", got)
	}
}

// No systemd runs it. setpriv gives the unit's command line a user and capabilities like those that the unit asks for.
func TestTheUnitsCommandBindsPort443WithoutRoot(t *testing.T) {
	t.Parallel()
	harness.NeedIsolation(t)
	if os.Getuid() != 0 {
		harness.Unavailable(t, "only root can become another user")
	}
	content, err := os.ReadFile(filepath.Join(harness.Root(t), "deploy/systemd/issuer-discovery.service"))
	rbacCheck(t, err)
	_, command, _ := strings.Cut(string(content), "ExecStart=/usr/local/bin/")
	command, _, _ = strings.Cut(command, "\n")
	// A test's own directories are closed to other users.
	dir, err := os.MkdirTemp("", "unit")
	rbacCheck(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	key := harness.ECKey(t)
	flags := harness.Recipe(t, "docs/vm.md", "Install it", "ini", "/etc/issuer-discovery/", "", "/var/lib/issuer-discovery", dir)
	process := harness.Command{
		Path:  "sh",
		Dir:   dir,
		Stdin: string(key.PublicPEM),
		Args: []string{"-ec", "cat >sa.pub; touch revoked-keys; cp " + harness.Binary(t) + " .; chown -R 61234 .\n" + flags +
			"STATE_DIRECTORY=$PWD; exec setpriv --reuid=61234 --regid=61234 --clear-groups --no-new-privs --bounding-set=-all,+net_bind_service " +
			"--inh-caps=+net_bind_service --ambient-caps=+net_bind_service ./" + command + " --admin-address=" + harness.FreeAddress(t) +
			" --acme-directory-url=https://127.0.0.1:1"},
	}.Start(t)
	for _, phrase := range []string{":443 admin=", key.ID, "the ACME CA can't be used"} {
		process.WaitForLog(t, phrase)
	}
}

// setpriv stands in for SupplementaryGroups=, and a number for the group's name.
func TestTheRecipeForSecretFilesDeliversARenewedCertificate(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		harness.Unavailable(t, "only root can become another user")
	}
	dir, err := os.MkdirTemp("", "unit")
	rbacCheck(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	const group = "61235"
	harness.Recipe(t, "docs/vm.md", "Secret files", "ini", "SupplementaryGroups=oidc-secrets", "")
	live := t.TempDir()
	recipe := harness.Recipe(t, "docs/vm.md", "Secret files", "sh",
		"sudo ", "", "oidc-secrets", group, "/etc/issuer-discovery", dir, "/etc/letsencrypt/live/oidc.example.com", live)
	shell := func(dir, script string) {
		expectPrinted(t, harness.Command{Path: "sh", Dir: dir, Args: []string{"-ec", script}}.Run(t), 0)
	}
	renew := func() *harness.CA {
		ca := harness.NewCA(t)
		pair := ca.Issue(t)
		shell(live, "cat "+ca.File+" "+pair.CertFile+" >fullchain.pem; cp "+pair.KeyFile+" privkey.pem")
		shell(t.TempDir(), recipe)
		return ca
	}
	shell(dir, "cp "+harness.Binary(t)+" .; install -m 0644 "+harness.KeyFile(t, harness.ECKey(t))+" sa.pub; chmod 0755 . issuer-discovery")
	address := harness.FreeAddress(t)
	serve := func(groups string) harness.Command {
		return harness.Command{Path: "setpriv", Dir: dir, Args: []string{
			"--reuid=61234", "--regid=61234", groups, "./issuer-discovery", "serve", "--authorization-mode=AlwaysAllow",
			"--listen-address=" + address, "--admin-address=" + harness.FreeAddress(t), "--service-account-issuer=https://" + address,
			"--service-account-key-file=sa.pub", "--tls-cert-file=fullchain.pem", "--tls-private-key-file=privkey.pem",
		}}
	}
	first := renew()
	expectPrinted(t, serve("--clear-groups").Run(t), 2, "privkey.pem: permission denied")
	server := serve("--groups=" + group).Start(t)
	awaitCertificateOf := func(ca *harness.CA) {
		server.Await(t, "the certificate", func() error {
			return harness.Expect(http.StatusOK, ca.ClientFor(nil), "https://"+address+"/openid/v1/jwks")
		})
	}
	awaitCertificateOf(first)
	awaitCertificateOf(renew())
}
