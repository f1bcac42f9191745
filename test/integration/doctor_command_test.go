package integration

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/doctor"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const doctorIsClean = `^0 failures, 0 warnings$`

func doctorAt(t *testing.T, api *harness.APIServer, issuer string, flags ...string) harness.Result {
	t.Helper()
	discoveryURL := api.URL + "/.well-known/openid-configuration"
	return harness.Run(t,
		append([]string{"doctor", issuer, "--certificate-authority", api.CA.File, "--discovery-url", discoveryURL}, flags...)...)
}

func doctorFile(t *testing.T, token string) string {
	return harness.TempFile(t, "token", []byte(token+"\n"))
}

func TestDoctorOnAStockAPIServer(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	token := doctorFile(t, api.Token(t, harness.TokenRequest{}))
	expectPrinted(t, doctorAt(t, api, harness.Issuer), 1, `^FAIL +discovery .*401.*anonymous authentication is off`, `^ +fix: .*AlwaysAllow`)
	expectPrinted(t, doctorAt(t, api, harness.Issuer, "--bearer-token-file", doctorFile(t, api.StrangerToken)), 1,
		`^FAIL +discovery .*403.*user may not`)
	expectPrinted(t, doctorAt(t, api, harness.Issuer, "--bearer-token-file", token, "--token-file", token,
		"--kubeconfig", api.Kubeconfig(t, api.AdminToken)), 0,
		`^warn +requests .*406`, `^warn +requests .*HEAD`, `^ok +token .*signature holds`, `^ok +cluster .*exactly`, `^0 failures, 2 warnings$`)
	expectPrinted(t, doctorAt(t, api, harness.Issuer+".cluster.local", "--bearer-token-file", token), 1,
		`^FAIL +issuer .*the suffix .cluster.local`)
	expectPrinted(t, doctorAt(t, api, harness.Issuer, "--bearer-token-file", token, "--relying-party", "aws,azure"), 1,
		`^FAIL +jwks_uri .*private`, `^FAIL +aws .*sends no credentials`, `^ok +aws .*thumbprint .* [0-9a-f]{40};`, `^FAIL +azure .*only RS256`)
}

func TestDoctorOnAnAPIServerWithAPublicIssuer(t *testing.T) {
	t.Parallel()
	const issuer = "https://oidc.example.com"
	api := harness.StartAPIServer(t, harness.APIServerConfig{Anonymous: true, Issuers: []string{issuer, harness.Issuer}})
	token := doctorFile(t, api.Token(t, harness.TokenRequest{}))
	expectPrinted(t, doctorAt(t, api, issuer), 1, `^FAIL +discovery .*403.*no RBAC binding`)
	expectPrinted(t, doctorAt(t, api, issuer, "--bearer-token-file", token), 1,
		`^FAIL +jwks_uri .*private, but the issuer is public`, `^1 failure,`)
	expectPrinted(t, doctorAt(t, api, harness.Issuer, "--bearer-token-file", token, "--token-file", token,
		"--kubeconfig", api.Kubeconfig(t, api.AdminToken)), 1,
		`^FAIL +issuer `, `^FAIL +token .*\n.*reordered`, `^FAIL +cluster .*differ in the host`)
}

func TestDoctorOnOurOwnServer(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	kubeconfig := api.Kubeconfig(t, api.AdminToken)
	token := doctorFile(t, api.Token(t, harness.TokenRequest{}))
	// examine serves the cluster's issuer with some flags, and runs doctor on it with others.
	examine := func(serve []string, flags ...string) harness.Result {
		address := harness.FreeAddress(t)
		addresses := []string{"--listen-address", address, "--external-address", address, "--service-account-issuer", harness.Issuer}
		harness.Serve(t, slices.Concat(api.CA.Issue(t).Flags(), serve, addresses)...)
		return harness.Run(t,
			append([]string{"doctor", harness.Issuer, "--certificate-authority", api.CA.File, "--token-file", token, "--kubeconfig", kubeconfig,
				"--discovery-url", "https://" + address + "/.well-known/openid-configuration"}, flags...)...)
	}
	expectPrinted(t, examine([]string{"--kubeconfig", kubeconfig, "--authorization-mode=AlwaysAllow"}), 0, doctorIsClean)
	expectPrinted(t, examine([]string{"--kubeconfig", kubeconfig}, "--bearer-token-file", token), 0, doctorIsClean)

	stale := harness.ECKey(t)
	staleFlags := []string{"--service-account-key-file", harness.KeyFile(t, stale), "--authorization-mode=AlwaysAllow"}
	result := examine(staleFlags, "--output", "json")
	expectPrinted(t, result, 1, api.Key.ID+`.* is missing`, stale.ID+`.* is extra`, api.Key.ID+`.* is not published`)
	var report doctor.Report
	err := json.Unmarshal([]byte(result.Stdout), &report)
	if err != nil || report.Failures != 2 || report.Warnings != 1 || report.Issuer != harness.Issuer {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestDoctorAndVerifyPassOnTheDevServer(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, "--dev")
	for command, want := range map[string]string{"doctor": doctorIsClean, "verify": "^valid: "} {
		var args []string
		server.Await(t, "the "+command+" command to be printed", func() error {
			_, rest, _ := strings.Cut(server.Stdout(), " "+command+" ")
			line, _, whole := strings.Cut(rest, "\n")
			args = strings.Fields(command + " " + line)
			if !whole {
				return errors.New("not yet")
			}
			return nil
		})
		expectPrinted(t, harness.Run(t, args...), 0, want)
	}
}

func TestDoctorReportsEveryWrongInputTogether(t *testing.T) {
	t.Parallel()
	expectPrinted(t, harness.Run(t, "doctor"), 2, `ISSUER is required`)
	expectPrinted(t,
		harness.Run(t, "doctor", "oidc.example.com", "--relying-party", "aws,amazon", "--token-file", "absent", "--kubeconfig", "nowhere"), 2,
		`ISSUER: .*https://`, `--relying-party: "amazon" .*aws, azure`, `--token-file: absent`, `nowhere`)
	expectPrinted(t, harness.Run(t, "doctor", "https://"+harness.FreeAddress(t), "--context", "blue"), 2, `no cluster was found`)
}
