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

const reviewPolicies = `{apiVersion: issuer-discovery/v1, kind: ReviewPolicies,
policies: [{name: all, audiences: [orders], allow: [{namespace: "*", serviceAccount: "*", usernamePrefix: ""}]}]}`

// reviewScript posts the tokens of a file in turn, and counts an answer that isn't a yes as an error. A second file
// keeps its place from one round to the next.
const reviewScript = `
local tokens, place, n = %q, %q, 0
local requests = {}
init = function()
  for token in io.lines(tokens) do
    requests[#requests + 1] = wrk.format("POST", nil, nil, ` +
	`'{"apiVersion":"authentication.k8s.io/v1","kind":"TokenReview","spec":{"audiences":["orders"],"token":"' .. token .. '"}}')
  end
  n = io.open(place):read("*n")
end
request = function()
  n = n + 1
  if n %% 64 == 0 then local f = io.open(place, "w") f:write(n + 64) f:close() end
  return requests[n %% #requests + 1]
end
response = function(_, _, body) if not body:find('"authenticated":true', 1, true) then os.exit(1) end end`

// BenchmarkReviews compares TokenReviews of pod-bound RS256 tokens with kube-apiserver's.
func BenchmarkReviews(b *testing.B) {
	// A token comes round again only after both servers have forgotten it: we keep 10,000, and kube-apiserver 10 s.
	const distinct = 20_000
	key := harness.RSAKey(b)
	api := harness.StartAPIServer(b, harness.APIServerConfig{SigningKey: key})
	claims := fakeissuer.ClaimsOf(b, api.Token(b, harness.TokenRequest{Audiences: []string{"orders"}, Pod: "checkout-0", Node: "node-1"}))
	tokens := make([]string, distinct)
	for n := range tokens {
		claims["jti"] = fmt.Sprintf("%036d", n)
		tokens[n] = fakeissuer.Token(b, key, harness.Issuer, claims)
	}
	// A revocation is for good, so each round has a key of its own to revoke.
	keys := []*harness.Key{key}
	for range *rounds {
		keys = append(keys, harness.ECKey(b))
	}
	revoked := harness.TempFile(b, "revoked", nil)
	server := harness.Serve(b, append(serveFlags(b, api.CA.Issue(b), keys), "--authorization-mode=AlwaysAllow", "--revoked-keys-file="+revoked,
		"--review-address="+harness.FreeAddress(b), "--review-policy-file="+harness.TempFile(b, "policies.yaml", []byte(reviewPolicies)))...)
	policy := "https://" + server.ReviewAddress + "/policies/all"
	delegate := api.Delegate(b)

	speedup := func(title string, tokens []string) float64 {
		file := harness.TempFile(b, "tokens", []byte(strings.Join(tokens, "\n")))
		reviewer := func(name string, process *harness.Process, url string) *target {
			return &target{
				name: name, process: process, url: url + "/apis/authentication.k8s.io/v1/tokenreviews",
				headers: []string{"Authorization: Bearer " + delegate, "Content-Type: application/json"},
				script:  fmt.Sprintf(reviewScript, file, harness.TempFile(b, "place", []byte("0"))),
			}
		}
		ours := reviewer("issuer-discovery", server.Process, policy)
		stock := reviewer("kube-apiserver", api.Process, api.URL)
		compare(b, title, ours, stock)
		return ratio(stock.cpu, ours.cpu)
	}
	atLeast("new tokens, reviews per core over kube-apiserver's", speedup("TokenReviews of tokens not seen before", tokens), 5)
	fmt.Printf("a repeated token, reviews per core over kube-apiserver's: %.2f\n", speedup("TokenReviews of one token", tokens[:1]))

	var slowest time.Duration
	for _, spare := range keys[1:] {
		client := harness.WithToken(api.CA.Client(server.ReviewAddress), fakeissuer.Token(b, spare, harness.Issuer, claims))
		server.Await(b, "the key to be accepted", func() error { return harness.Expect(http.StatusOK, client, policy+"/auth") })
		start := time.Now()
		harness.ReplaceFile(b, revoked, []byte(spare.ID+"\n"))
		server.Await(b, "the list to apply", func() error { return harness.Expect(http.StatusUnauthorized, client, policy+"/auth") })
		slowest = max(slowest, time.Since(start))
	}
	atMost("seconds from a revocation's write to a refusal, at worst", slowest.Seconds(), 1)
}
