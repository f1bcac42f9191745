package released

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const policies = `apiVersion: issuer-discovery/v1
kind: ReviewPolicies
policies:
- name: orders
  audiences: [` + fakeissuer.Audience + `]
  allow:
  - {issuer: "` + blue + `", namespace: "*", serviceAccount: "*", usernamePrefix: "blue:"}
  - {issuer: "` + green + `", namespace: other, serviceAccount: other, usernamePrefix: "green:"}
`

// serveReviews starts a fleet with the review listener.
func (s *site) serveReviews(t *testing.T, b build, d deployment, flags ...string) replica {
	t.Helper()
	s.configure(t, d)
	s.write(t, "policies.yaml", policies)
	r := s.serve(t, b, d, append(flags, "--review-address="+harness.FreeAddress(t), "--review-policy-file=policies.yaml")...)
	r.awaitKeys(t, d, 0)
	return r
}

func TestReleasedReviewsAnswerAsTheyDid(t *testing.T) {
	t.Parallel()
	honour(t, v020, "reviews.txt", func(t *testing.T, b build) facts {
		s := newSite(t, nil)
		client := s.ca.Client(s.serveReviews(t, b, withIDs).ReviewAddress)
		const policy = "https://reviews.identity.svc/policies/orders"
		observed := facts{}
		for name, token := range map[string]string{
			"an allowed caller":   fakeissuer.Token(t, blueFile.key(0), blue, nil),
			"an additional URL":   fakeissuer.Token(t, blueFile.key(0), formerBlue, nil),
			"no rule":             fakeissuer.Token(t, signer.key(0), green, nil),
			"another's key":       fakeissuer.Token(t, redFile.key(0), blue, nil),
			"a revoked key":       fakeissuer.Token(t, leaked(), blue, nil),
			"another audience":    fakeissuer.Token(t, blueFile.key(0), blue, fakeissuer.Object{"aud": []string{"other"}}),
			"text that isn't one": "text",
		} {
			observed.add("auth, "+name, observeResponse(t, harness.WithToken(client, token), "GET "+policy+"/auth")...)
			for _, version := range []string{"v1", "v1beta1"} {
				observed.add("TokenReview "+version+", "+name, observeTokenReview(t, client, policy, version, token)...)
			}
		}
		allowed := harness.WithToken(client, fakeissuer.Token(t, blueFile.key(0), blue, nil))
		for _, request := range []string{
			"POST " + policy + "/auth/any/path?query",
			"GET " + policy + "/auth X_Auth_Request_User:admin",
			"GET " + policy + "-other/auth",
		} {
			observed.add(request, observeResponse(t, allowed, request)...)
		}
		observed.add("auth, no token", observeResponse(t, client, "GET "+policy+"/auth")...)
		return observed
	})
}

func observeTokenReview(t *testing.T, client *http.Client, policy, version, token string) []string {
	t.Helper()
	group := "authentication.k8s.io/" + version
	review := `{"apiVersion":"` + group + `","kind":"TokenReview","spec":{"token":"` + token + `"}}`
	response, err := client.Post(policy+"/apis/"+group+"/tokenreviews", "application/json", strings.NewReader(review))
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	observed := []string{response.Status}
	walkJSON("", body, func(path, value string) {
		if path == "status.error" {
			observed = append(observed, path+":string")
		} else {
			observed = append(observed, path+"="+value)
		}
	})
	return observed
}
