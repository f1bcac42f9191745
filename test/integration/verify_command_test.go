package integration

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// expectPrinted takes regular expressions, each of which must match within a line of either output.
func expectPrinted(t *testing.T, got harness.Result, code int, patterns ...string) {
	t.Helper()
	missing := slices.DeleteFunc(patterns, func(pattern string) bool {
		return regexp.MustCompile("(?m)" + pattern).MatchString(got.Stdout + got.Stderr)
	})
	if got.Code != code || len(missing) > 0 || harness.HasToken(got.Stdout+got.Stderr) || strings.Contains(got.Stdout+got.Stderr, "\x1b") {
		t.Errorf("want exit %d with %q, and no token or escape; got exit %d:\n%s%s", code, missing, got.Code, got.Stdout, got.Stderr)
	}
}

func TestVerifyCommand(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	issuer := fakeissuer.Start(t, ca.Issue(t).TLS, key)
	token := func(changes fakeissuer.Object) string { return fakeissuer.Token(t, key, issuer.URL, changes) }
	run := func(t *testing.T, stdin string, args ...string) harness.Result {
		common := []string{"verify", "--issuer", issuer.URL, "--audience", "reports", "--certificate-authority", ca.File}
		return harness.Command{Stdin: stdin, Args: append(common, args...)}.Run(t)
	}
	expires := time.Now().Add(2 * time.Hour).UTC()
	good := token(fakeissuer.Object{"exp": expires.Unix()})

	t.Run("says who a token is, however it is given", func(t *testing.T) {
		for _, got := range []harness.Result{
			run(t, "Bearer "+good+"\r\n"), run(t, good, "-"), run(t, "", harness.TempFile(t, "token", []byte(good+"\n"))),
		} {
			expectPrinted(t, got, 0, `^valid: system:serviceaccount:shop:checkout$`, `^  pod +checkout-0 \(pod-uid\)$`,
				`^  node +node-1`, `^  expires +`+expires.Format(time.RFC3339)+` \(in `)
		}
		expectPrinted(t, run(t, token(fakeissuer.Object{"aud": []string{"reports", "\x1b[2J"}})), 0, `reports, \\x1b\[2J`)
	})

	t.Run("gives one reason with both values", func(t *testing.T) {
		expectPrinted(t, run(t, token(fakeissuer.Object{"aud": "vault"})), 1,
			`^invalid: the token is for another audience\n  found     "vault"\n  expected  "reports"\n\z`)
		expectPrinted(t, run(t, token(fakeissuer.Object{"iss": issuer.URL + "/"})), 1, `found +"`+issuer.URL+`/"`, `differ in a trailing slash`)
		expectPrinted(t, run(t, token(fakeissuer.Object{"iss": "kubernetes/serviceaccount"})), 1, `legacy token`)
		expectPrinted(t, run(t, token(fakeissuer.Object{"exp": 86400})), 1, `found +an expiry at 1970-01-02T00:00:00Z`)
		expectPrinted(t, run(t, fakeissuer.Token(t, harness.ECKey(t), issuer.URL, nil)), 1, `not published`, `expected +"`+key.ID)
		expectPrinted(t, run(t, good[:200]), 1, `^invalid: the token is malformed`)
	})

	t.Run("prints JSON", func(t *testing.T) {
		type object = fakeissuer.Object
		for stdin, want := range map[string]object{
			good: {
				"valid": true, "user": "system:serviceaccount:shop:checkout", "issuer": issuer.URL, "namespace": "shop",
				"serviceAccount": object{"name": "checkout", "uid": "account-uid"}, "pod": object{"name": "checkout-0", "uid": "pod-uid"},
				"node": object{"name": "node-1", "uid": "node-uid"}, "audiences": []any{"reports"}, "expiry": expires.Format(time.RFC3339),
			},
			token(object{"aud": "vault"}): {
				"valid":    false,
				"reason":   "audience",
				"message":  "the token is for another audience",
				"found":    `"vault"`,
				"expected": `"reports"`,
			},
		} {
			var got object
			result := run(t, stdin, "--output", "json")
			err := json.Unmarshal([]byte(result.Stdout), &got)
			if err != nil || !reflect.DeepEqual(got, want) || (result.Code == 0) != want["valid"] {
				t.Errorf("got %+v, want %v", result, want)
			}
		}
	})

	t.Run("takes wrong input as exit 2", func(t *testing.T) {
		expectPrinted(t,
			harness.Run(t, "verify", "--discovery-url", "http://x", "--certificate-authority", "absent", "--bearer-token-file", good, "nowhere"), 2,
			`--issuer is required`, `--audience is required`, `--discovery-url: "http://x"`, `--certificate-authority: absent`,
			`--bearer-token-file: the value is a token`, `nowhere: no such file`)
		expectPrinted(t, run(t, "", good), 2, `a token, not a file name`)
		expectPrinted(t, run(t, "\n"), 2, `standard input: is empty`)
		expectPrinted(t, run(t, good+"\n"+good), 2, `more than one token`)
		expectPrinted(t, run(t, strings.Repeat("x", 65<<10)), 2, `limit of 64 KiB`)
	})
}

func TestVerifyCommandReachesAStockAPIServer(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	command := harness.Command{Stdin: api.Token(t, harness.TokenRequest{Audiences: []string{"reports"}}), Args: []string{
		"verify", "--issuer", harness.Issuer, "--audience", "reports", "--discovery-url", api.URL + "/.well-known/openid-configuration",
	}}
	expectPrinted(t, command.Run(t), 1, `^not verified: .*certificate`)
	command.Args = append(command.Args, "--certificate-authority", api.CA.File)
	expectPrinted(t, command.Run(t), 1, `^not verified: .*401 Unauthorized`)
	command.Args = append(command.Args, "--bearer-token-file", harness.TempFile(t, "token", []byte(api.Token(t, harness.TokenRequest{}))))
	expectPrinted(t, command.Run(t), 0, `^valid: system:serviceaccount:default:workload$`)
}
