package discovery_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

const (
	issuer    = "https://oidc.example"
	wellKnown = "/.well-known/openid-configuration"
	jwksPath  = "/openid/v1/jwks"
	jwksBody  = `{"keys":[{"use":"sig","kty":"EC","kid":"b","crv":"P-256","alg":"ES256",` +
		`"x":"LB6E030OAzqr23Rm8pa4NqBAHw6DGxnjou1QoTDvXFc","y":"rpTBhYbiPalU9BShyenxJ9sr8NlYrE-_pw1ZIIZPxeI"}]}`
)

var key = testkeys.Named("b", 2)

// response is a whole answer.
type response struct {
	code   int
	header http.Header
	body   string
}

// with sets headers given as "Name: value", and removes those given as "Name".
func (r response) with(headers ...string) response {
	r.header = maps.Clone(r.header)
	for _, header := range headers {
		if name, value, ok := strings.Cut(header, ": "); ok {
			r.header.Set(name, value)
		} else {
			r.header.Del(name)
		}
	}
	return r
}

func (r response) want(t *testing.T, want response) {
	t.Helper()
	if !reflect.DeepEqual(r, want) {
		t.Errorf("\n got %v\nwant %v", r, want)
	}
}

const anyOrigin = "Access-Control-Allow-Origin: *"

func document(body string) response {
	digest := sha256.Sum256([]byte(body))
	return response{http.StatusOK, http.Header{}, body}.with(
		anyOrigin, "Cache-Control: public, max-age=300", "Content-Type: application/json",
		"Content-Length: "+strconv.Itoa(len(body)), `ETag: "`+base64.RawURLEncoding.EncodeToString(digest[:16])+`"`)
}

func keySet(body string) response {
	return document(body).with("Content-Type: application/jwk-set+json", "Vary: Accept")
}

func metadata(issuer, jwksURI, algorithms string) string {
	return `{"issuer":"` + issuer + `","jwks_uri":"` + jwksURI + `","response_types_supported":["id_token"],` +
		`"subject_types_supported":["public"],"id_token_signing_alg_values_supported":[` + algorithms + `]}`
}

func configuration(issuer, jwksURI string) response {
	return document(metadata(issuer, jwksURI, `"ES256"`))
}

func refusal(code int) response {
	return response{code, http.Header{}, http.StatusText(code) + "\n"}.with(
		"Cache-Control: no-store", "Content-Type: text/plain; charset=utf-8", "X-Content-Type-Options: nosniff")
}

// newHandler fills in an issuer and open access, and gives the handler one key.
func newHandler(config discovery.Config) *discovery.Handler {
	if config.Issuers == nil {
		config.Issuers = []string{issuer}
	}
	if config.Access == nil {
		config.Access = discovery.AllowAll
	}
	h := testkeys.Must(discovery.NewHandler(config))
	h.Update(testkeys.Set(key))
	return h
}

func do(h http.Handler, method, target string, headers ...string) response {
	r := httptest.NewRequest(method, target, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return response{w.Code, w.Header(), w.Body.String()}
}

func get(h http.Handler, target string, headers ...string) response {
	return do(h, http.MethodGet, target, headers...)
}

func TestDocumentsOverBothProtocols(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		server := httptest.NewUnstartedServer(newHandler(discovery.Config{}))
		server.EnableHTTP2 = http2
		server.StartTLS()
		defer server.Close()
		for path, want := range map[string]response{wellKnown: configuration(issuer, issuer+jwksPath), "/" + jwksPath: keySet(jwksBody)} {
			for _, method := range []string{http.MethodGet, http.MethodHead} {
				got, err := server.Client().Do(testkeys.Must(http.NewRequest(method, server.URL+path, nil)))
				if err != nil {
					t.Fatal(err)
				}
				response{got.StatusCode, got.Header, string(testkeys.Must(io.ReadAll(got.Body)))}.with("Date").want(t, want)
				got.Body.Close()
				want.body = ""
			}
		}
	}
}

func TestDocumentsAreSortedAndFollowTheKeys(t *testing.T) {
	h := newHandler(discovery.Config{})
	rsa := testkeys.Must(jwks.NewKey("a", testkeys.RSA().Public()))
	h.Update(testkeys.Set(testkeys.Named("c", 3), key, rsa))
	get(h, wellKnown).want(t, document(metadata(issuer, issuer+jwksPath, `"ES256","RS256"`)))
	get(h, jwksPath).want(t, keySet(testkeys.JWKS(rsa, key, testkeys.Named("c", 3))))

	// An error would make relying parties keep a revoked key.
	h.Update(jwks.Set{})
	get(h, wellKnown).want(t, document(metadata(issuer, issuer+jwksPath, "")))
	get(h, jwksPath).want(t, keySet(`{"keys":[]}`))
}

func TestUnavailableUntilTheFirstKeys(t *testing.T) {
	h := testkeys.Must(discovery.NewHandler(discovery.Config{Issuers: []string{issuer}, Access: discovery.AllowAll}))
	for _, path := range []string{wellKnown, jwksPath} {
		get(h, path, "If-None-Match: *").want(t, refusal(http.StatusServiceUnavailable).with(anyOrigin, "Retry-After: 1"))
	}
}

func TestRoutes(t *testing.T) {
	for _, c := range []struct {
		config           discovery.Config
		jwksURI          string
		prefix, override string
	}{
		{config: discovery.Config{Issuers: []string{"https://OIDC.example:8443"}}, jwksURI: "https://OIDC.example:8443" + jwksPath},
		{config: discovery.Config{Issuers: []string{issuer + "/"}}, jwksURI: issuer + jwksPath},
		{config: discovery.Config{Issuers: []string{issuer + "/a/B/"}}, jwksURI: issuer + "/a/B" + jwksPath, prefix: "/a/B"},
		{config: discovery.Config{Issuers: []string{issuer + "/%7Ea"}}, jwksURI: issuer + "/%7Ea" + jwksPath, prefix: "/~a"},
		{
			config:  discovery.Config{Issuers: []string{issuer + "/a"}, ExternalAddress: "[::1]:6443"},
			jwksURI: "https://[::1]:6443" + jwksPath,
			prefix:  "/a",
		},
		{
			config:  discovery.Config{Issuers: []string{issuer}, ExternalAddress: "unused.example", JWKSURI: "https://cdn.example/k/keys.json?v=1"},
			jwksURI: "https://cdn.example/k/keys.json?v=1", override: "/k/keys.json",
		},
	} {
		t.Run(c.jwksURI, func(t *testing.T) {
			h := newHandler(c.config)
			want := configuration(c.config.Issuers[0], c.jwksURI)
			for _, prefix := range []string{"", "/", c.prefix, c.prefix + "/"} {
				for _, end := range []string{"", "/", "?x=1"} {
					get(h, "https://any.example"+prefix+wellKnown+end, "X-Forwarded-Host: other.example").want(t, want)
					get(h, "https://any.example"+prefix+jwksPath+end).want(t, keySet(jwksBody))
				}
			}
			paths := []string{wellKnown, jwksPath, c.prefix + wellKnown, c.prefix + jwksPath}
			if c.override != "" {
				paths = append(paths, c.override)
				get(h, c.override+"/").want(t, keySet(jwksBody))
			}
			slices.Sort(paths)
			if !slices.Equal(h.Paths(), slices.Compact(paths)) {
				t.Errorf("the paths are %v", h.Paths())
			}
			others := []string{"/", "/a", "/k" + jwksPath, "/a/b" + wellKnown, "/x/.." + jwksPath, jwksPath + "/x", strings.ToUpper(jwksPath)}
			for _, path := range others {
				get(h, path).want(t, refusal(http.StatusNotFound))
			}
		})
	}
}

func TestHostPicksBetweenIssuersThatShareAPath(t *testing.T) {
	issuers := []string{
		"https://a.example/x", "https://b.example/x", "https://b.example:8443/x",
		"https://c.example", "https://d.example/y", "https://a.example/x",
	}
	h := newHandler(discovery.Config{Issuers: issuers})
	for target, want := range map[string]int{
		"a.example/x": 0, "other.example/x": 0, "c.example/x": 0,
		"B.Example./x": 1, "b.example:443/x": 1, "b.example:1/x": 1, "b.example:8443/x": 2,
		"a.example": 0, "other.example": 0, "b.example": 0, "c.example:8443": 3, "a.example/y": 4,
	} {
		get(h, "https://"+target+wellKnown).want(t, configuration(issuers[want], issuers[want]+jwksPath))
		get(h, "https://"+target+jwksPath).want(t, keySet(jwksBody))
	}
}

func TestAQueryGetsTheFirstIssuerAtTheRootAndIsNotCached(t *testing.T) {
	const a, b = "https://a.example", "https://b.example"
	h := newHandler(discovery.Config{Issuers: []string{a, b, b + "/x"}})
	get(h, b+wellKnown+"?issuer=first").want(t, configuration(a, a+jwksPath).with("Cache-Control: no-store"))
	get(h, b+wellKnown+"?other").want(t, configuration(b, b+jwksPath))
	get(h, b+"/x"+wellKnown+"?issuer=first").want(t, configuration(b+"/x", b+"/x"+jwksPath))
}

func TestExtraMetadataMustBeAListWhereTheSpecificationSaysSo(t *testing.T) {
	for pair, valid := range map[[2]string]bool{
		{"claims_supported", `"sub,iss"`}: false, {"scopes_supported", "null"}: false, {"grant_types_supported", "[1]"}: false,
		{"claims_supported", "[]"}: true, {"claims_parameter_supported", "true"}: true, {"request_uri_parameter_supported", "false"}: true,
	} {
		extra := map[string]json.RawMessage{pair[0]: []byte(pair[1])}
		_, err := discovery.NewHandler(discovery.Config{Issuers: []string{issuer}, Access: discovery.AllowAll, ExtraMetadata: extra})
		if (err == nil) != valid || !valid && !strings.Contains(err.Error(), `as in ["a","b"]`) {
			t.Errorf("%s gave %v", pair, err)
		}
	}
}

func TestOtherMethods(t *testing.T) {
	const allow = "Allow: GET, HEAD, OPTIONS"
	open := newHandler(discovery.Config{})
	guarded := newHandler(discovery.Config{Access: !discovery.AllowAll})
	for _, path := range []string{wellKnown, jwksPath} {
		for _, method := range []string{"POST", "PUT", "DELETE", "PATCH", "TRACE", "get"} {
			do(open, method, path).want(t, refusal(http.StatusMethodNotAllowed).with(anyOrigin, allow))
		}
		noContent := response{code: http.StatusNoContent, header: http.Header{}}.with(allow)
		do(guarded, http.MethodOptions, path, "Origin: https://app.example").want(t, noContent)
		do(open, http.MethodOptions, path, "Origin: https://app.example").want(t, noContent.with(
			anyOrigin, "Access-Control-Allow-Methods: GET, HEAD, OPTIONS", "Access-Control-Allow-Headers: *, Authorization"))
		get(guarded, path).want(t, refusal(http.StatusForbidden))
	}
}

func TestAcceptPicksTheMediaTypeAndNeverRefuses(t *testing.T) {
	h := newHandler(discovery.Config{})
	for accept, plain := range map[string]bool{
		"": false, "*/*": false, "application/*": false, "text/html": false, ";;,=": false, "application/json;q=0": false,
		"application/json, application/jwk-set+json": false, "application/json, */*;q=0.1": false,
		"application/json": true, "Application/JSON; charset=utf-8": true, "text/html, application/json;q=0.001": true,
		"*/*, application/jwk-set+json; Q=0.000": true, "application/json, */*;q=0": true,
	} {
		want := keySet(jwksBody)
		if plain {
			want = want.with("Content-Type: application/json")
		}
		t.Run(accept, func(t *testing.T) {
			get(h, jwksPath, "Accept: "+accept).want(t, want)
			get(h, wellKnown, "Accept: "+accept).want(t, configuration(issuer, issuer+jwksPath))
		})
	}
	get(h, jwksPath, "Accept: application/json", "Accept: */*").want(t, keySet(jwksBody))
}

func TestIfNoneMatch(t *testing.T) {
	h := newHandler(discovery.Config{})
	for path, full := range map[string]response{wellKnown: configuration(issuer, issuer+jwksPath), jwksPath: keySet(jwksBody)} {
		etag := full.header.Get("ETag")
		notModified := response{code: http.StatusNotModified, header: full.header}.with("Content-Type", "Content-Length")
		for _, tags := range []string{etag, "W/" + etag, "*", `"x", ` + etag + ` ,"y"`} {
			get(h, path, `If-None-Match: "z"`, "If-None-Match: "+tags).want(t, notModified)
			do(h, http.MethodHead, path, "If-None-Match: "+tags).want(t, notModified)
		}
		for _, tags := range []string{"", `"x"`, `"*"`, strings.Trim(etag, `"`), strings.ToLower(etag)} {
			get(h, path, "If-None-Match: "+tags, "Range: bytes=0-1").want(t, full)
		}
	}
}

func TestMaxAge(t *testing.T) {
	for maxAge, want := range map[time.Duration]string{time.Hour: "3600", 1500 * time.Millisecond: "1", -1: "0"} {
		get(newHandler(discovery.Config{MaxAge: maxAge}), jwksPath).want(t, keySet(jwksBody).with("Cache-Control: public, max-age="+want))
	}
}

func TestExtraMetadataFollowsTheStandardFields(t *testing.T) {
	extra := map[string]json.RawMessage{"z": []byte(`[ "sub",` + "\n" + `"iss" ]`), `a"`: []byte(`"x"`)}
	h := newHandler(discovery.Config{ExtraMetadata: extra})
	standard := strings.TrimSuffix(metadata(issuer, issuer+jwksPath, `"ES256"`), "}")
	get(h, wellKnown).want(t, document(standard+`,"a\"":"x","z":["sub","iss"]}`))
}

type authorizer func(*http.Request, string) error

func (f authorizer) Authorize(r *http.Request, path string) error { return f(r, path) }

func TestAuthorizerDecidesByStandardPath(t *testing.T) {
	for verdict, want := range map[error]response{
		nil: keySet(jwksBody).with("Access-Control-Allow-Origin", "Cache-Control: private, max-age=300"),
		fmt.Errorf("secret: %w", discovery.ErrUnauthenticated): refusal(http.StatusUnauthorized).
			with(`WWW-Authenticate: Bearer realm="issuer-discovery"`),
		fmt.Errorf("secret: %w", discovery.ErrForbidden): refusal(http.StatusForbidden),
		errors.New("secret"):                             refusal(http.StatusServiceUnavailable).with("Retry-After: 1"),
	} {
		var asked []string
		access := authorizer(func(_ *http.Request, path string) error {
			asked = append(asked, path)
			return verdict
		})
		h := newHandler(discovery.Config{Issuers: []string{issuer + "/a"}, JWKSURI: issuer + "/keys", Access: access})
		get(h, "/keys").want(t, want)
		got := do(h, http.MethodHead, "/a"+wellKnown+"/", "If-None-Match: *")
		if verdict != nil {
			got.want(t, want)
		}
		if !slices.Equal(asked, []string{jwksPath, wellKnown}) {
			t.Errorf("asked about %v", asked)
		}
	}
}

func TestNewHandlerReportsEveryMistakeAtOnce(t *testing.T) {
	for _, c := range []struct {
		config discovery.Config
		want   []string
	}{
		{discovery.Config{}, []string{"no issuer is given", "Config.Access is nil"}},
		{
			discovery.Config{Issuers: []string{issuer}, JWKSURI: issuer + wellKnown, Access: discovery.AllowAll},
			[]string{"address of a discovery document"},
		},
		{discovery.Config{
			Issuers: []string{"http://a.example", issuer + "?a", issuer, issuer + ":443/"}, JWKSURI: "keys.json", ExternalAddress: issuer,
			ExtraMetadata: map[string]json.RawMessage{"": []byte("1"), "Issuer": []byte("1"), "jwks_uri": []byte("1"), "x": []byte(`1,"issuer":2`)},
			Access:        discovery.AllowAll,
		}, []string{
			`external address "https://oidc.example" is not HOST`, `"http://a.example" is not an https URL`, "has a query", "have one discovery URL",
			`JWKS URI "keys.json"`, "empty name", `"Issuer" would replace`, `"jwks_uri" would replace`, `"x" is not valid JSON`,
		}},
	} {
		_, err := discovery.NewHandler(c.config)
		if lines := strings.Split(fmt.Sprint(err), "\n"); !slices.EqualFunc(lines, c.want, strings.Contains) {
			t.Errorf("got\n%v\nwant lines with %q", err, c.want)
		}
	}
}

func TestWrapPassesOtherRequestsOn(t *testing.T) {
	h := newHandler(discovery.Config{Issuers: []string{issuer + "/a/"}})
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	get(h.Wrap(mux), "/a/"+jwksPath).want(t, keySet(jwksBody))
	get(h.Wrap(mux), "/b"+jwksPath).want(t, response{code: http.StatusTeapot, header: http.Header{}})
}

func TestMiddlewareCanAppendToAnyHeader(t *testing.T) {
	h := newHandler(discovery.Config{})
	for _, path := range []string{wellKnown, jwksPath} {
		one := get(h, path)
		two := get(h, path)
		for name := range one.header {
			one.header.Add(name, "one")
			two.header.Add(name, "two")
			if got := one.header[name]; len(got) != 2 || got[1] != "one" {
				t.Errorf("another response changed %s to %q", name, got)
			}
		}
	}
	get(h, jwksPath).want(t, keySet(jwksBody))

	hosts := []string{"Origin", "untouched"}
	got := get(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Vary"] = hosts[:1]
		w.Header().Set("Cache-Control", "no-cache, private")
		h.ServeHTTP(w, r)
	}), jwksPath)
	want := keySet(jwksBody)
	want.header["Vary"] = []string{"Origin", "Accept"}
	got.want(t, want)
	if hosts[1] != "untouched" {
		t.Error("the handler wrote into the host's slice")
	}
}

func TestBothDocumentsAreSwappedTogether(t *testing.T) {
	// Each set has its own ID, and the algorithm alternates. So if the JWKS is the same before and
	// after a read of the discovery document, all three reads were of one set.
	h := newHandler(discovery.Config{})
	publics := []jwks.Key{key, testkeys.Must(jwks.NewKey("", testkeys.RSA().Public()))}
	done := make(chan struct{})
	var work sync.WaitGroup
	for writer := range 2 {
		work.Go(func() {
			for n := 0; ; n++ {
				select {
				case <-done:
					return
				default:
					h.Update(testkeys.Set(testkeys.Must(jwks.NewKey(fmt.Sprint(writer, "-", n), publics[n%2].Public()))))
				}
			}
		})
	}
	for compared := 0; compared < 2000 && !t.Failed(); {
		before := get(h, jwksPath)
		between := get(h, wellKnown)
		after := get(h, jwksPath)
		before.want(t, keySet(before.body))
		if before.body == after.body {
			algorithm := testkeys.Must(jwks.ParseRemote([]byte(before.body))).Keys.Keys()[0].Algorithm()
			between.want(t, document(metadata(issuer, issuer+jwksPath, `"`+algorithm+`"`)))
			compared++
		}
	}
	close(done)
	work.Wait()
}
