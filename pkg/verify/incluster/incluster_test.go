package incluster

import (
	"net/http"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestKeysComeFromTheApiserverWithTheCurrentTokenAndCA(t *testing.T) {
	key := harness.ECKey(t)
	ca := harness.NewCA(t)
	apiserver := fakeissuer.Start(t, ca.Issue(t).TLS, key)
	advertised := fakeissuer.Start(t, ca.Issue(t).TLS)
	apiserver.Change(func(s *fakeissuer.State) {
		s.Metadata["issuer"] = advertised.URL
		s.Metadata["jwks_uri"] = advertised.URL + "/keys"
	})
	caFile := harness.TempFile(t, "ca.crt", ca.PEM)
	tokenFile := harness.TempFile(t, "token", []byte("first"))
	issuer, err := issuerAt(t.Context(), apiserver.URL, caFile, tokenFile)
	if err != nil {
		t.Fatal(err)
	}
	check := func() error {
		verifier, err := verify.New(verify.Config{Issuers: []verify.Issuer{issuer}, Audiences: []string{fakeissuer.Audience}})
		if err == nil {
			_, err = verifier.Verify(t.Context(), fakeissuer.Token(t, key, advertised.URL, nil))
		}
		return err
	}

	harness.ReplaceFile(t, tokenFile, []byte("second"))
	if err := check(); err != nil {
		t.Fatal(err)
	}
	var sent []string
	for _, request := range apiserver.Requests() {
		sent = append(sent, request.Header.Get("Authorization"))
		if strings.HasSuffix(request.URL.Path, "configuration") && request.URL.RawQuery != "issuer=first" {
			t.Errorf("%s leaves the choice of issuer to Host", request.URL)
		}
	}
	if got := strings.Join(sent, ","); got != "Bearer first,Bearer second,Bearer second" {
		t.Errorf("the apiserver got %s", got)
	}
	if n := len(advertised.Requests()); n > 0 {
		t.Errorf("the advertised address got %d requests", n)
	}

	harness.ReplaceFile(t, caFile, harness.NewCA(t).PEM)
	if err := check(); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		t.Errorf("with the CA replaced, got %v", err)
	}
}

func TestAFailedSetupNamesTheFix(t *testing.T) {
	ca := harness.NewCA(t)
	apiserver := fakeissuer.Start(t, ca.Issue(t).TLS)
	for code, want := range map[int]string{
		http.StatusForbidden: "system:service-account-issuer-discovery",
		http.StatusNotFound:  "--service-account-issuer is an https URL",
	} {
		apiserver.Change(func(s *fakeissuer.State) { s.Discovery = fakeissuer.Answer(code, "") })
		_, err := issuerAt(t.Context(), apiserver.URL, ca.File, harness.TempFile(t, "token", []byte("token")))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%d: got %v", code, err)
		}
	}
}
