package integration

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify/verifytest"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const tenYears = 87600 * time.Hour

func (c verifiedCluster) boundsTheLifetime(t *testing.T) {
	reports := []string{fakeissuer.Audience}
	lasting := c.Token(t, harness.TokenRequest{ServiceAccount: "departed", Audiences: reports, Lifetime: tenYears})
	rbacCheck(t, c.Client.CoreV1().ServiceAccounts("default").Delete(t.Context(), "departed", metav1.DeleteOptions{}))
	if _, err := c.verifier(t).Verify(t.Context(), lasting); !errors.Is(err, verify.ErrLifetime) {
		t.Errorf("a deleted account's ten-year token gave %v", err)
	}

	// The kubelet asks for 3607 s, which is the apiserver's sign to stretch the token.
	stretched := c.Token(t, harness.TokenRequest{Pod: "stretched", Lifetime: 3607 * time.Second})
	if parsed, _ := token.Parse(stretched); time.Until(parsed.Claims.Expiry.Time()) < 300*24*time.Hour {
		t.Fatal("the apiserver didn't stretch the pod's token")
	}
	keys := "--jwks-file=" + harness.KeyFile(t, c.rsaKey)
	run := func(rawToken, audience string, flags ...string) harness.Result {
		args := append([]string{"verify", keys, "--issuer=" + harness.Issuer, "--audience=" + audience}, flags...)
		return harness.Command{Stdin: rawToken, Args: args}.Run(t)
	}
	expectPrinted(t, run(stretched, harness.Issuer), 0, "^valid")
	expectPrinted(t, run(lasting, reports[0]), 1, "found +a lifetime of 87600h$", "expected +24h at most", "--max-token-lifetime")
	expectPrinted(t, run(lasting, reports[0], "--output=json"), 1, `"reason": "lifetime"`)
	expectPrinted(t, run(lasting, reports[0], "--max-token-lifetime=87600h"), 0, "^valid")
	expectPrinted(t, run(lasting, reports[0], "--max-token-lifetime=0"), 2, "no token would pass")
}

// shapeOf returns a token's header and claims as they are encoded, with a mark for each value that differs from one
// token to the next. Times are given from the time of issue.
func shapeOf(t *testing.T, rawToken string) string {
	t.Helper()
	parsed, err := token.Parse(rawToken)
	rbacCheck(t, err)
	var shape string
	for _, part := range strings.Split(rawToken, ".")[:2] {
		decoded, err := base64.RawURLEncoding.DecodeString(part)
		rbacCheck(t, err)
		shape += string(decoded)
	}
	issued := int64(*parsed.Claims.IssuedAt)
	expiry := int64(*parsed.Claims.Expiry)
	marks := strings.NewReplacer(parsed.KeyID, "KID", parsed.Algorithm, "ALG",
		fmt.Sprint(issued), "0", fmt.Sprint(expiry), fmt.Sprint(expiry-issued))
	return marks.Replace(regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`).ReplaceAllString(shape, "UUID"))
}

func (c verifiedCluster) hasVerifytestsClaims(t *testing.T) {
	made := verifytest.NewIssuer(harness.Issuer)
	for _, request := range []harness.TokenRequest{
		{Audiences: []string{"reports"}},
		{Audiences: []string{"reports", "vault"}, Lifetime: 20 * time.Minute},
		{Audiences: []string{"reports"}, Pod: "unscheduled"},
		{Audiences: []string{"reports"}, Pod: "scheduled", Node: "node-7"},
		{Audiences: []string{"reports"}, Node: "node-7"},
	} {
		request.Namespace = "twins"
		request.ServiceAccount = "checkout"
		got := shapeOf(t, made.Token(verifytest.TokenRequest{
			Namespace:      request.Namespace,
			ServiceAccount: request.ServiceAccount,
			Audiences:      request.Audiences,
			Pod:            request.Pod,
			Node:           request.Node,
			Lifetime:       request.Lifetime,
		}))
		if want := shapeOf(t, c.Token(t, request)); got != want {
			t.Errorf("%+v:\n got %s\nwant %s", request, got, want)
		}
	}
}
