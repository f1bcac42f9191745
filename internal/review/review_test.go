package review

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

const (
	blue    = "https://a.example/blue"
	oldBlue = "https://old.example"
	green   = "https://a.example/green"
	keyless = "https://a.example/keyless"
	absent  = "https://a.example/absent"

	auth         = "/policies/orders/auth"
	tokenReviews = "/policies/orders/apis/authentication.k8s.io/v1/tokenreviews"
)

type object = fakeissuer.Object

// world has the policy orders, for shop/checkout of blue, and the policy open, for all of green.
type world struct {
	*Reviewer
	t                 testing.TB
	blueKey, greenKey *harness.Key
	signers           []fleet.Signer
	templates         []*config.Issuer
	policies          []config.Policy
	log               bytes.Buffer
}

func setOf(key *harness.Key) jwks.Set {
	return testkeys.Set(testkeys.Must(jwks.NewKey(key.ID, key.Public())))
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, blueKey: harness.ECKey(t), greenKey: harness.ECKey(t)}
	w.signers = []fleet.Signer{
		{URLs: []issuerurl.Address{blue, oldBlue}, Keys: setOf(w.blueKey), Ready: true},
		{URLs: []issuerurl.Address{green}, Keys: setOf(w.greenKey), Ready: true},
		{URLs: []issuerurl.Address{keyless}},
	}
	w.policies = []config.Policy{
		{Name: "orders", Audiences: []string{fakeissuer.Audience, "second"}, Allow: []config.PolicyRule{
			{Issuer: blue, Namespace: "shop", ServiceAccount: "checkout", UsernamePrefix: "blue:"},
			{Issuer: keyless, Namespace: config.Any, ServiceAccount: config.Any, UsernamePrefix: "keyless:"},
			{Issuer: absent, Namespace: config.Any, ServiceAccount: config.Any, UsernamePrefix: "absent:", Place: "p.yaml:9"},
		}},
		{Name: "open", Audiences: []string{fakeissuer.Audience}, Allow: []config.PolicyRule{
			{Issuer: green, Namespace: config.Any, ServiceAccount: config.Any},
		}},
	}
	w.Reviewer = New(w, slog.New(slog.NewTextHandler(&w.log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	w.Apply(w.policies, nil)
	return w
}

func (w *world) Signer(iss issuerurl.Iss, _ string) (fleet.Signer, bool) {
	for _, signer := range w.signers {
		if slices.Contains(signer.URLs, iss.Address()) {
			return signer, true
		}
	}
	return fleet.Signer{}, false
}

func (w *world) FirstURL(url issuerurl.Address) issuerurl.Address {
	if signer, found := w.Signer(url.Iss(), ""); found {
		return signer.URLs[0]
	}
	return ""
}

func (w *world) Templates() []*config.Issuer { return w.templates }

func (w *world) token(changes object) string { return fakeissuer.Token(w.t, w.blueKey, blue, changes) }

func account(namespace, name string) object {
	return object{"kubernetes.io": object{"namespace": namespace, "serviceaccount": object{"name": name, "uid": "u"}}}
}

// send takes pairs of a header's name and its value.
func (w *world) send(method, target, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, target, strings.NewReader(body))
	response := httptest.NewRecorder()
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Add(pair[0], pair[1])
	}
	w.ServeHTTP(response, request)
	if all := fmt.Sprint(response.Header(), response.Body, w.log.String()); harness.HasToken(all) {
		w.t.Errorf("a token is repeated: %s", all)
	}
	return response
}

func (w *world) ask(token string) int {
	return w.send(http.MethodGet, auth, "", "Authorization", "Bearer "+token).Code
}

func (w *world) post(path, body string) (answer authenticationv1.TokenReview, code int) {
	response := w.send(http.MethodPost, path, body)
	if response.Code == http.StatusCreated {
		if err := json.Unmarshal(response.Body.Bytes(), &answer); err != nil {
			w.t.Fatal(err)
		}
	}
	return answer, response.Code
}

func TestAnAllowedCallerGetsAllFiveHeaders(t *testing.T) {
	w := newWorld(t)
	want := http.Header{
		"Cache-Control":         {"no-store"},
		"X-Auth-Request-User":   {"blue:system:serviceaccount:shop:checkout"},
		"X-Auth-Request-Groups": {"blue:system:serviceaccounts,blue:system:serviceaccounts:shop,blue:system:authenticated"},
		"X-Auth-Request-Issuer": {blue}, "X-Auth-Request-Namespace": {"shop"}, "X-Auth-Request-Service-Account": {"checkout"},
	}
	for _, token := range []string{w.token(nil), w.token(object{"iss": oldBlue})} {
		got := w.send(http.MethodDelete, auth+"/orders/7?a=b", "", "Authorization", "bearer  "+token, "X-Auth-Request-User", "admin")
		if got.Code != http.StatusOK || !reflect.DeepEqual(got.Header(), want) {
			t.Errorf("got %d, %v", got.Code, got.Header())
		}
	}
	if got := testutil.ToFloat64(w.reviews.WithLabelValues("orders", "allowed")); got != 2 {
		t.Errorf("%v were counted", got)
	}
}

func TestBothRoutesGiveOneVerdict(t *testing.T) {
	w := newWorld(t)
	for name, c := range map[string]struct {
		token  string
		code   int
		reason string
	}{
		"good":                      {w.token(nil), 200, ""},
		"another namespace":         {w.token(account("other", "checkout")), 403, "no rule"},
		"another account":           {w.token(account("shop", "other")), 403, "no rule"},
		"an issuer of no rule":      {fakeissuer.Token(t, w.greenKey, green, nil), 403, "no rule"},
		"another tenant's key":      {fakeissuer.Token(t, w.greenKey, blue, nil), 401, "not published"},
		"that key under blue's ID":  {fakeissuer.Token(t, fakeissuer.Renamed(w.greenKey, w.blueKey.ID), blue, nil), 401, "signature"},
		"a rule's absent issuer":    {w.token(object{"iss": absent}), 401, "issuer"},
		"the issuer with a slash":   {w.token(object{"iss": blue + "/"}), 401, "issuer"},
		"no issuer":                 {w.token(object{"iss": nil}), 401, "issuer"},
		"expired":                   {w.token(object{"exp": 1}), 401, "expired"},
		"another audience":          {w.token(object{"aud": "vault"}), 401, "audience"},
		"a group in the namespace":  {w.token(account("shop,system:masters", "checkout")), 401, "claim"},
		"a header in the account":   {w.token(account("shop", "checkout\r\nX-Admin: 1")), 401, "claim"},
		"larger than the limit":     {w.token(object{"pad": strings.Repeat("x", 50<<10)}), 401, "malformed"},
		"an issuer that has no key": {w.token(object{"iss": keyless}), 503, ""},
	} {
		got := w.send(http.MethodGet, auth, "", "Authorization", "Bearer "+c.token)
		named := got.Header().Get("X-Auth-Request-User") != ""
		if got.Code != c.code || !strings.Contains(got.Body.String(), c.reason) || named != (c.code == 200) {
			t.Errorf("%s: auth gives %d, %v, %s", name, got.Code, got.Header(), got.Body)
		}
		if c.code == 401 && !strings.HasPrefix(got.Header().Get("WWW-Authenticate"), realm+`, error="invalid_token", error_description="`) {
			t.Errorf("%s: the challenge is %q", name, got.Header().Get("WWW-Authenticate"))
		}
		answer, code := w.post(tokenReviews, `{"spec": {"token": "`+c.token+`"}}`)
		named = answer.Status.User.Username != ""
		rightVerdict := answer.Status.Authenticated == (c.code == 200) && named == (c.code == 200)
		if (code == 503) != (c.code == 503) || !rightVerdict || !strings.Contains(answer.Status.Error, c.reason) {
			t.Errorf("%s: a TokenReview gives %d, %+v", name, code, answer.Status)
		}
	}
}

func TestNothingThatAClientSendsChoosesAPolicyOrAnIdentity(t *testing.T) {
	w := newWorld(t)
	ofGreen := "Bearer " + fakeissuer.Token(t, w.greenKey, green, nil)
	good := "Bearer " + w.token(nil)
	for target, want := range map[string]int{
		"/policies/open/auth":                                200,
		"https://host/policies/open/auth":                    200,
		auth + "/../../open/auth":                            403,
		auth + "/%2e%2e/%2e%2e/open/auth":                    403,
		auth + "//policies/open/auth":                        403,
		auth + "?policy=open":                                403,
		auth + "/http://host/policies/open/auth":             403,
		auth + "?http://host/policies/open/auth":             403,
		auth + "/apis/authentication.k8s.io/v1/tokenreviews": 403,
		"/policies/%6fpen/auth":                              404,
		"//policies/open/auth":                               404,
		"/policies/open/authx":                               404,
		"/policies/none/auth":                                404,
		"/policies/open":                                     404,
		"/":                                                  404,
	} {
		if got := w.send(http.MethodGet, target, "", "Authorization", ofGreen, "X-Forwarded-Uri", "/policies/open/auth"); got.Code != want {
			t.Errorf("%s gives %d, want %d", target, got.Code, want)
		}
	}
	for _, c := range []struct {
		headers []string
		code    int
	}{
		{nil, 401},
		{[]string{"Authorization", "Basic YTpi"}, 401},
		{[]string{"Authorization", "Bearer"}, 401},
		{[]string{"Authorization", good, "Authorization", good}, 401},
		{[]string{"Authorization", good + ", " + good}, 401},
		{[]string{"Authorization", good, "X_Auth_Request_User", "admin"}, 403},
		{[]string{"Authorization", good, "x-auth-request.service_account", "admin"}, 403},
		{[]string{"Authorization", good, "X_Other", "a"}, 200},
	} {
		if got := w.send(http.MethodGet, auth, "", c.headers...); got.Code != c.code {
			t.Errorf("%.30q gives %d, want %d", c.headers, got.Code, c.code)
		}
	}
}

func TestAYesEndsWithItsTokenItsKeyOrItsRule(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*world)
		code   int
	}{
		"the token expires":     {func(*world) { time.Sleep(time.Hour + 61*time.Second) }, 401},
		"the key is revoked":    {func(w *world) { w.signers[0].Keys = jwks.Set{} }, 401},
		"its ID is reused":      {func(w *world) { w.signers[0].Keys = setOf(fakeissuer.Renamed(w.greenKey, w.blueKey.ID)) }, 401},
		"the issuer is removed": {func(w *world) { w.signers = w.signers[1:] }, 401},
		"the rule is removed":   {func(w *world) { w.policies[0].Allow = w.policies[0].Allow[1:]; w.Apply(w.policies, nil) }, 403},
		"the audience changes":  {func(w *world) { w.policies[0].Audiences = []string{"second"}; w.Apply(w.policies, nil) }, 401},
		"the lifetime is cut":   {func(w *world) { w.policies[0].MaxTokenLifetime = time.Minute; w.Apply(w.policies, nil) }, 401},
		"the policy is removed": {func(w *world) { w.Apply(w.policies[1:], nil) }, 404},
		"so, beside a typo":     {func(w *world) { w.Apply(w.policies[1:], errors.New("a typo")) }, 404},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			token := w.token(nil)
			before := w.ask(token)
			c.change(w)
			if before != 200 || w.ask(token) != c.code {
				t.Errorf("%s: %d, and then %d", name, before, w.ask(token))
			}
		})
	}
}

func TestRequestedAudiencesNarrowThePolicysAndNeverWidenThem(t *testing.T) {
	w := newWorld(t)
	token := w.token(object{"aud": []string{"vault", "second", fakeissuer.Audience}})
	for asked, want := range map[string][]string{
		"":                  {fakeissuer.Audience, "second"},
		`"second"`:          {"second"},
		`"vault", "second"`: {"second"},
		`"vault"`:           nil,
		"null":              nil,
	} {
		got, _ := w.post(tokenReviews, `{"spec": {"token": "`+token+`", "audiences": [`+asked+`]}}`)
		if got.Status.Authenticated != (want != nil) || !slices.Equal(got.Status.Audiences, want) {
			t.Errorf("[%s] gives %+v", asked, got.Status)
		}
	}
}

func TestATokenReviewIsAnsweredInItsVersionOrRefused(t *testing.T) {
	const strict = "?fieldValidation=Strict"
	w := newWorld(t)
	spec := `"spec": {"token": "` + w.token(nil) + `"}}`
	beta := strings.Replace(tokenReviews, "v1", "v1beta1", 1)
	for _, c := range []struct {
		path, body, version string
		code                int
	}{
		{tokenReviews, "{" + spec, v1, 201},
		{beta, "{" + spec, v1beta1, 201},
		{tokenReviews + "?timeout=30s", `{"apiVersion": "` + v1beta1 + `", "kind": "TokenReview", ` + spec, v1beta1, 201},
		{tokenReviews, `{"kind": "SubjectAccessReview", ` + spec, "", 400},
		{tokenReviews, `{"apiVersion": "v2", ` + spec, "", 400},
		{tokenReviews, `{"spec": {"token": "x", "audiences": [` + strings.Repeat(`"",`, maxAudiences) + `"a"]}}`, "", 400},
		{tokenReviews, `{"spec": {"token": "x", "audiences": [` + strings.Repeat(`null,`, 2*maxAudiences) + `"a"]}}`, "", 400},
		{tokenReviews, `{"spec": {}}`, "", 400},
		{tokenReviews, `{"spec": {"token": "x", "audience": ["a"]}}`, v1, 201},
		{tokenReviews + strict, `{"spec": {"token": "x", "audience": ["a"]}}`, "", 400},
		{tokenReviews + strict, `{"spec": {"token": "x", "token": "y"}}`, "", 400},
		{tokenReviews + strict, `{"kind": "TokenReview", "metadata": {"name": "a"}, "status": {"user": {}}, ` + spec, v1, 201},
		{tokenReviews, w.token(nil), "", 400},
		{tokenReviews, "{" + strings.Repeat(" ", maxBodySize) + spec, "", 413},
	} {
		if got, code := w.post(c.path, c.body); code != c.code || got.APIVersion != c.version {
			t.Errorf("%.60s gives %d, %+v", c.body, code, got)
		}
	}
	withStatus := `{"spec": {"token": "x"}, "status": {"authenticated": true, "user": {"username": "admin"}}}`
	if got, _ := w.post(tokenReviews, withStatus); got.Status.Authenticated || got.Status.User.Username != "" {
		t.Errorf("the request's own status came back: %+v", got)
	}
	for code, got := range map[int]*httptest.ResponseRecorder{
		405: w.send(http.MethodGet, tokenReviews, ""),
		415: w.send(http.MethodPost, tokenReviews, "{"+spec, "Content-Type", "text/plain"),
		400: w.send(http.MethodPost, tokenReviews, "{"+spec, "Authorization", "a", "Authorization", "b"),
	} {
		if got.Code != code || !strings.Contains(got.Body.String(), `"kind":"Status"`) {
			t.Errorf("got %d, %s; want %d", got.Code, got.Body, code)
		}
	}
}

func TestDiscoveryIsNoReviewAndNeverPassesForAYes(t *testing.T) {
	w := newWorld(t)
	for _, path := range []string{"version", "version/", "apis?timeout=32s", "apis/" + apiGroup, "apis/" + v1 + "/", "openapi/v2"} {
		for target, want := range map[string]int{"/policies/orders/": 203, "/policies/none/": 404, "/": 404, auth + "/../": 401} {
			if got := w.send(http.MethodGet, target+path, ""); got.Code != want {
				t.Errorf("%s gives %d, want %d", target+path, got.Code, want)
			}
		}
		if p, _ := w.serve(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/policies/orders/"+path, nil)); p != nil {
			t.Errorf("%s counts as a review", path)
		}
	}
}

func TestWhatIsNotAskedForIsNotDecoded(t *testing.T) {
	body := []byte(`{"metadata": {"managedFields": [` + strings.Repeat("{},", 10_000) + `{}]}, ` +
		`"spec": {"audiences": [` + strings.Repeat(`"abc",`, 5_000) + `""]}}`)
	allocations := testing.AllocsPerRun(1, func() { _ = new(tokenReviewRequest).decode(body, "application/json") })
	if allocations > 4*maxAudiences {
		t.Errorf("%v allocations", allocations)
	}
}

func TestTheStatusNamesARuleThatAllowsNobodyAndABadEdit(t *testing.T) {
	w := newWorld(t)
	w.policies[0].Allow = append(w.policies[0].Allow, config.PolicyRule{Issuer: oldBlue, UsernamePrefix: "old:", Place: "p.yaml:10"})
	w.Apply(w.policies, errors.New("a typo"))
	var report status.Report
	w.Describe(&report)
	if len(report.Warnings) != 2 || len(report.Problems) != 1 {
		t.Fatalf("the warnings are %q, and the problems %q", report.Warnings, report.Problems)
	}
	warned := strings.HasPrefix(report.Warnings[0], "p.yaml:9: allows nobody") && strings.Contains(report.Warnings[1], "name only one")
	if !warned || !strings.Contains(report.Problems[0], "a typo") {
		t.Errorf("%+v", report)
	}
}

// The client has a token that only the policy open accepts, and chooses all that follows the proxy's own path.
func FuzzNoRequestLeavesItsPolicy(f *testing.F) {
	w := newWorld(f)
	token := fakeissuer.Token(f, w.greenKey, green, nil)
	f.Add("auth/../../open/auth", "", []byte{})
	f.Add("auth?/policies/open/auth", "", []byte{})
	f.Add("apis/"+v1+"/tokenreviews", "application/json",
		[]byte(`{"spec": {"token": "TOKEN", "audiences": ["reports"]}, "status": {"authenticated": true}}`))
	f.Add("apis/"+v1beta1+"/tokenreviews", "application/vnd.kubernetes.protobuf", []byte("k8s\x00\x0a\x00\x12\x05\x12\x03\x0a\x01x"))
	f.Fuzz(func(t *testing.T, rest, contentType string, body []byte) {
		body = bytes.ReplaceAll(body, []byte("TOKEN"), []byte(token))
		request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(fmt.Sprintf(
			"POST /policies/orders/%s HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s",
			rest, token, contentType, len(body), body))))
		if err != nil {
			return
		}
		response := httptest.NewRecorder()
		w.log.Reset()
		w.ServeHTTP(response, request)
		var answer authenticationv1.TokenReview
		if response.Code == http.StatusCreated && json.Unmarshal(response.Body.Bytes(), &answer) != nil || answer.Status.Authenticated ||
			!slices.Contains([]int{201, 400, 401, 403, 404, 413, 415}, response.Code) || response.Header().Get("X-Auth-Request-User") != "" {
			t.Errorf("got %d, %v, %s", response.Code, response.Header(), response.Body)
		}
	})
}

func TestARemovedPolicyLeavesNoMetricsAndOthersKeepTheirs(t *testing.T) {
	w := newWorld(t)
	w.ask(w.token(nil))
	both := testutil.CollectAndCount(w.reviews)
	w.Apply(w.policies[:1], nil)
	if got := testutil.CollectAndCount(w.reviews); got != both/2 {
		t.Errorf("%d of %d series are left", got, both)
	}
	if got := testutil.ToFloat64(w.reviews.WithLabelValues("orders", "allowed")); got != 1 {
		t.Errorf("%v were counted", got)
	}
}

func TestANewKeyUnderAnOldIDIsTheOnlyOneThatVerifies(t *testing.T) {
	w := newWorld(t)
	old := w.blueKey
	w.ask(w.token(nil))
	w.blueKey = fakeissuer.Renamed(harness.ECKey(t), old.ID)
	w.signers[0].Keys = setOf(w.blueKey)
	if got := w.ask(fakeissuer.Token(t, old, blue, nil)); got != http.StatusUnauthorized {
		t.Errorf("the old key's token got %d", got)
	}
	if got := w.ask(w.token(nil)); got != http.StatusOK {
		t.Errorf("the new key's token got %d", got)
	}
}
