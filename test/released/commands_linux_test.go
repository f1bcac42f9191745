package released

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const asJSON = "--output=json"

func TestReleasedCommandsKeepTheirExitCodesAndJSON(t *testing.T) {
	t.Parallel()
	honour(t, v010, "commands.txt", func(t *testing.T, b build) facts {
		s := newSite(t, harness.SharedAPIServer(t))
		observed := facts{}
		run := func(subject string, args ...string) { observed.add(subject, outcome(s.command(b, args...).Run(t))...) }
		for _, line := range []string{
			"version -o json", "rbac -o json", "rbac --apply -o json", "unknown", "version --unknown", "version -o yaml",
			"doctor", "verify", "keys wait", "publish",
			"publish --config=fleet.yaml --key-retention=1h",
			"publish public --service-account-issuer=" + blue + " --service-account-key-file=missing.pub",
			"publish public --service-account-issuer=http://oidc.example.com --service-account-key-file=blue.pub",
		} {
			run(line, strings.Fields(line)...)
		}

		serve := []string{"serve", "--insecure-http", "--admin-address=" + harness.FreeAddress(t)}
		run("serve, no such file",
			append(serve, "--config=missing.yaml", "--authorization-mode=AlwaysAllow", "--listen-address="+harness.FreeAddress(t))...)
		run("serve, a fleet in RBAC mode", append(serve, "--config=fleet.yaml", "--listen-address="+harness.FreeAddress(t))...)

		publish := slices.Concat([]string{"publish", "public", asJSON}, byFlags.flags)
		run("publish, no copy yet", publish...)
		run("publish --check, a current copy", append(publish, "--check")...)
		run("publish --config", "publish", "--config=fleet.yaml", asJSON)
		fleet := s.serve(t, b, byFile)
		mirror := s.serve(t, b, adopted)
		fleet.awaitKeys(t, byFile, 0)
		s.list(t, 1)
		fleet.awaitKeys(t, byFile, 1)
		run("publish --check, after a rotation", append(publish, "--check")...)
		run("keys, a fleet", "keys", "--admin-address="+fleet.AdminAddress, asJSON)
		run("keys, an unknown issuer", "keys", "--admin-address="+fleet.AdminAddress, "--issuer=https://other.example.com")
		run("serve, a port in use", append(serve, "--authorization-mode=AlwaysAllow", "--listen-address="+fleet.Address)...)

		issuer := "https://" + signerHost
		key := signer.key(1)
		for name, token := range map[string]string{
			"a good token":     fakeissuer.Token(t, key, issuer, nil),
			"an expired token": fakeissuer.Token(t, key, issuer, fakeissuer.Object{"exp": time.Now().Add(-time.Hour).Unix()}),
			"another audience": fakeissuer.Token(t, key, issuer, fakeissuer.Object{"aud": []string{"other"}}),
			"another issuer":   fakeissuer.Token(t, key, blue, nil),
			"an unknown key":   fakeissuer.Token(t, leaked(), issuer, nil),
			"a forged token":   fakeissuer.Token(t, fakeissuer.Renamed(leaked(), key.ID), issuer, nil),
			"no token at all":  "text",
		} {
			s.write(t, "token", token)
			run("verify, "+name, "verify", "token",
				"--issuer="+issuer, "--audience="+fakeissuer.Audience, "--certificate-authority=ca.crt", asJSON)
		}
		doctor := []string{"doctor", issuer, "--certificate-authority=ca.crt", asJSON}
		wait := []string{"keys", "wait", "--issuer=" + issuer, "--certificate-authority=ca.crt", "--for=1ms", asJSON}
		run("doctor, a sound issuer", doctor...)
		run("keys wait, a published key", append(wait, "--kid="+key.ID)...)
		run("keys wait, a missing key", append(wait, "--kid=missing", "--timeout=1s")...)

		s.down.Store(true)
		run("doctor, an issuer that is down", doctor...)
		run("publish, a source that is down", publish...)
		s.write(t, "fleet.yaml", "issuers: [")
		fleet.Await(t, "the edit to be refused", func() error {
			if fleet.status(t).err() == nil {
				return fmt.Errorf("%s reports nothing", fleet.AdminAddress)
			}
			return nil
		})
		observed.add("keys, a refused edit", fmt.Sprint("exit ", s.command(b, "keys", "--admin-address="+fleet.AdminAddress).Run(t).Code))
		mirror.stop(t)
		run("keys, no server", "keys", "--admin-address="+mirror.AdminAddress)
		return observed
	})
}

// outcome returns a command's exit code, and the shape of any JSON that it has printed.
func outcome(got harness.Result) []string {
	observed := []string{fmt.Sprint("exit ", got.Code)}
	if json.Valid([]byte(got.Stdout)) {
		observed = append(observed, shape(got.Stdout)...)
	}
	return observed
}

// enumerated matches the fields whose values a program branches on.
var enumerated = regexp.MustCompile(`(^|\.)(apiVersion|kind|state|check|status|algorithm)$|^reason$`)

// shape returns each field of a JSON document, with its type or its value.
func shape(document string) (fields []string) {
	walkJSON("", []byte(document), func(path, value string) {
		switch {
		case enumerated.MatchString(path) && !strings.Contains(value, " "), strings.ContainsAny(value[:1], "[{tfn"):
			fields = append(fields, path+"="+value)
		case value[0] != '"':
			fields = append(fields, path+":number")
		case new(time.Time).UnmarshalJSON([]byte(value)) == nil:
			fields = append(fields, path+":time")
		default:
			fields = append(fields, path+":string")
		}
	})
	return fields
}
