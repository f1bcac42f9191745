package bench

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const anyCaller = `{namespace: "*", serviceAccount: "*", usernamePrefix: ""}`

func policyOf(name string, rules ...string) string {
	return fmt.Sprintf("{name: %s, audiences: [orders], allow: [%s]}", name, strings.Join(rules, ",\n"))
}

func policyFileOf(policies ...string) []byte {
	return []byte("{apiVersion: issuer-discovery/v1, kind: ReviewPolicies, policies: [" + strings.Join(policies, ",\n") + "]}\n")
}

func numbered(count int, item func(n int) string) (items []string) {
	for n := range count {
		items = append(items, item(n))
	}
	return items
}

// policyServer has one issuer, and a policy file to edit.
type policyServer struct {
	*harness.Server
	file   string
	client *http.Client
}

func startPolicyServer(b *testing.B, ca *harness.CA, key *harness.Key, policies ...string) policyServer {
	file := harness.TempFile(b, "policies.yaml", policyFileOf(policies...))
	server := harness.Serve(b, append(serveFlags(b, ca.Issue(b), []*harness.Key{key}),
		"--authorization-mode=AlwaysAllow",
		"--review-address="+harness.FreeAddress(b),
		"--review-policy-file="+file)...)
	client := ca.Client(server.ReviewAddress)
	client.Transport.(*http.Transport).DisableKeepAlives = false
	return policyServer{Server: server, file: file, client: client}
}

func (s policyServer) expect(code int, policy, token string) error {
	return harness.Expect(code, harness.WithToken(s.client, token), "https://"+s.ReviewAddress+"/policies/"+policy+"/auth")
}

// edit leaves only these policies and a new one, and returns how long that took to answer.
func (s policyServer) edit(b *testing.B, marker string, policies ...string) time.Duration {
	content := policyFileOf(append(policies, policyOf(marker, anyCaller))...)
	start := time.Now()
	harness.ReplaceFile(b, s.file, content)
	s.Await(b, "the edit to apply", func() error { return s.expect(http.StatusUnauthorized, marker, "none") })
	return time.Since(start)
}

// BenchmarkPolicies adds many policies or rules in one edit, removes them in a second, and times a third.
func BenchmarkPolicies(b *testing.B) {
	ca := harness.NewCA(b)
	key := harness.ECKey(b)
	rules := func(format string) func(int) []string {
		return func(count int) []string {
			return []string{policyOf("all", numbered(count, func(n int) string { return fmt.Sprintf(format, n) })...)}
		}
	}
	const rule = `{namespace: shop, serviceAccount: checkout, issuer: "https://` + fleetHost
	rows := []string{"what\tcount\tCPU ms to add\tCPU ms to remove\ts until the next edit applies\tresident kB each"}
	var slowest time.Duration
	for _, kind := range []struct {
		name     string
		policies func(count int) []string
	}{
		{"policies of one rule", func(count int) []string {
			return numbered(count, func(n int) string { return policyOf(fmt.Sprint("p", n), anyCaller) })
		}},
		{"rules for a cluster each", rules(rule + `/c%[1]d", usernamePrefix: "c%[1]d:"}`)},
		{"rules for a pattern each", rules(rule + `/n%[1]d/{name}", usernamePrefix: "{name}:n%[1]d:"}`)},
	} {
		for _, count := range []int{500, 5000} {
			server := startPolicyServer(b, ca, key)
			empty := memory(server.Process, "VmRSS")
			atStart := cpuTime(server.Process)
			server.edit(b, "added", kind.policies(count)...)
			added := cpuTime(server.Process)
			each := (memory(server.Process, "VmHWM") - empty) * (1 << 20) / 1000 / float64(count)
			server.edit(b, "removed")
			next := server.edit(b, "next")
			slowest = max(slowest, next)
			rows = append(rows, fmt.Sprintf("%s\t%d\t%d\t%d\t%.2f\t%.1f", kind.name, count,
				(added-atStart).Milliseconds(), (cpuTime(server.Process)-added).Milliseconds(), next.Seconds(), each))
			server.Kill()
		}
	}
	printTable("Edits of the review policies; memory is at its peak, while the file is parsed", rows)
	atMost("seconds that an edit waits after a removal, at worst", slowest.Seconds(), 1)
}

// BenchmarkTokenCache fills the review listener's cache of accepted tokens, with pods' tokens and with the largest that it keeps.
func BenchmarkTokenCache(b *testing.B) {
	const kept, uid = 10_000, "01234567-89ab-cdef-0123-456789abcdef"
	ca := harness.NewCA(b)
	key := harness.ECKey(b)
	rows := []string{"bytes in a token\ttokens\tresident MiB that they add"}
	for _, podName := range []string{"checkout-0", strings.Repeat("x", 2350)} {
		server := startPolicyServer(b, ca, key, policyOf("all", anyCaller))
		empty := memory(server.Process, "VmRSS")
		var token string
		for n := range kept * 3 / 2 {
			token = fakeissuer.Token(b, key, harness.Issuer, fakeissuer.Object{
				"aud": "orders",
				"jti": fmt.Sprintf("%036d", n),
				"kubernetes.io": fakeissuer.Object{
					"namespace":      "shop",
					"serviceaccount": fakeissuer.Object{"name": "checkout", "uid": uid},
					"pod":            fakeissuer.Object{"name": podName, "uid": uid},
					"node":           fakeissuer.Object{"name": "node-1", "uid": uid},
				},
			})
			if err := server.expect(http.StatusOK, "all", token); err != nil {
				b.Fatal(err)
			}
		}
		rows = append(rows, fmt.Sprintf("%d\t%d\t%.0f", len(token), kept, memory(server.Process, "VmHWM")-empty))
		server.Kill()
	}
	printTable("A full token cache", rows)
}
