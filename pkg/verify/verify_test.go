package verify

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const blue, green = "https://blue.example", "https://green.example"

type object = fakeissuer.Object

func configFor(issuers ...*fakeissuer.Issuer) Config {
	config := Config{Audiences: []string{fakeissuer.Audience}, Logger: slog.New(slog.DiscardHandler)}
	for _, issuer := range issuers {
		config.Issuers = append(config.Issuers, Issuer{URL: issuer.URL, Transport: issuer})
	}
	return config
}

func mustNew(t testing.TB, config Config) *Verifier {
	t.Helper()
	v, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func expect(t *testing.T, v *Verifier, token string, want error) {
	t.Helper()
	if _, err := v.Verify(t.Context(), token); !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func TestVerifyReturnsTheIdentityFreshAndCached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := harness.ECKey(t)
		v := mustNew(t, configFor(fakeissuer.New(t, blue, key)))
		token := fakeissuer.Token(t, key, blue, nil)
		want := Identity{
			Issuer: blue, Namespace: "shop", ServiceAccount: Object{"checkout", "account-uid"},
			Pod: Object{"checkout-0", "pod-uid"}, Node: Object{"node-1", "node-uid"},
			Audiences: []string{"reports"}, Expiry: time.Now().Add(time.Hour).UTC(),
		}
		for range 3 {
			got, err := v.Verify(t.Context(), token)
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v, %v; want %+v", got, err, want)
			}
			got.Audiences[0] = "a caller's change must not reach the cache"
		}
	})
}

func TestEachKubernetesAlgorithmVerifies(t *testing.T) {
	keys := []*harness.Key{harness.RSAKey(t)}
	for _, curve := range []elliptic.Curve{elliptic.P256(), elliptic.P384(), elliptic.P521()} {
		private, _ := ecdsa.GenerateKey(curve, rand.Reader)
		keys = append(keys, &harness.Key{Signer: private, ID: curve.Params().Name})
	}
	v := mustNew(t, configFor(fakeissuer.New(t, blue, keys...)))
	for _, key := range keys {
		expect(t, v, fakeissuer.Token(t, key, blue, nil), nil)
	}
}

func TestAnInvalidTokenGivesItsReasonAndIsNotQuoted(t *testing.T) {
	key := harness.ECKey(t)
	rsaKey := harness.RSAKey(t)
	stranger := harness.ECKey(t)
	v := mustNew(t, configFor(fakeissuer.New(t, blue, key, rsaKey)))
	with := func(changes object) string { return fakeissuer.Token(t, key, blue, changes) }
	payload, _ := json.Marshal(fakeissuer.Claims(blue))
	good := with(nil)
	encode := base64.RawURLEncoding.EncodeToString
	parts := strings.Split(good, ".")
	now := time.Now().Unix()
	account := object{"name": "a", "uid": "b"}

	for name, test := range map[string]struct {
		token string
		want  error
	}{
		"empty":              {"", ErrMalformed},
		"opaque":             {"an-opaque-secret", ErrMalformed},
		"in base64":          {base64.StdEncoding.EncodeToString([]byte(good)), ErrMalformed},
		"too large":          {with(object{"pad": strings.Repeat("x", 64<<10)}), ErrMalformed},
		"JSON serialization": {`{"protected":"` + parts[0] + `","payload":"` + parts[1] + `","signature":"` + parts[2] + `"}`, ErrMalformed},
		"a repeated claim": {
			fakeissuer.Sign(t, jose.ES256, key.ID, key.Signer, append([]byte(`{"iss":"x",`), payload[1:]...)),
			ErrMalformed,
		},
		"exp as text":            {with(object{"exp": "never"}), ErrMalformed},
		"none":                   {encode([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".", ErrAlgorithm},
		"HMAC by the public key": {fakeissuer.Sign(t, jose.HS256, rsaKey.ID, rsaKey.PublicPEM, payload), ErrAlgorithm},
		"RS512":                  {fakeissuer.Sign(t, jose.RS512, rsaKey.ID, rsaKey.Signer, payload), ErrAlgorithm},
		"PS256":                  {fakeissuer.Sign(t, jose.PS256, rsaKey.ID, rsaKey.Signer, payload), ErrAlgorithm},
		"not the key's own":      {fakeissuer.Sign(t, jose.ES256, rsaKey.ID, key.Signer, payload), ErrAlgorithm},
		"another issuer":         {with(object{"iss": green}), ErrIssuer},
		"a trailing slash":       {with(object{"iss": blue + "/"}), ErrIssuer},
		"a token as issuer":      {with(object{"iss": good}), ErrIssuer},
		"ISS in capitals":        {with(object{"iss": nil, "ISS": blue}), ErrIssuer},
		"an unknown key":         {fakeissuer.Token(t, stranger, blue, nil), ErrUnknownKey},
		"no kid":                 {fakeissuer.Token(t, fakeissuer.Renamed(key, ""), blue, nil), ErrUnknownKey},
		"a forged signature":     {fakeissuer.Token(t, fakeissuer.Renamed(stranger, key.ID), blue, nil), ErrSignature},
		"changed claims":         {parts[0] + "." + strings.Split(with(object{"jti": "x"}), ".")[1] + "." + parts[2], ErrSignature},
		"no signature":           {parts[0] + "." + parts[1] + ".", ErrMalformed},
		"no exp":                 {with(object{"exp": nil}), ErrClaims},
		"a person's token":       {with(object{"kubernetes.io": nil}), ErrClaims},
		"no attestation": {with(object{"kubernetes.io": object{
			"namespace": "n", "serviceaccount": account, "mutatingwebhookconfiguration": account,
		}}), ErrClaims},
		"another audience": {with(object{"aud": "vault\x1b[2J"}), ErrAudience},
		"no audience":      {with(object{"aud": nil}), ErrAudience},
		"expired":          {with(object{"exp": now - 120}), ErrExpired},
		"nbf ahead":        {with(object{"nbf": now + 3000}), ErrNotYetValid},
		"iat ahead":        {with(object{"iat": now + 3000, "nbf": nil}), ErrNotYetValid},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, v, good, nil)
			identity, err := v.Verify(t.Context(), test.token)
			refusal, ok := errors.AsType[*Error](err)
			if !ok || !errors.Is(err, test.want) || refusal.Found == "" || refusal.Expected == "" || identity.Issuer != "" {
				t.Fatalf("got %+v and %#v, want %v with both values", identity, err, test.want)
			}
			for part := range strings.SplitSeq(test.token+"."+parts[1][:40]+".\x1b", ".") {
				if part != "" && strings.Contains(err.Error(), part) {
					t.Errorf("the error holds %q: %v", part, err)
				}
			}
		})
	}
}

func TestAFieldThatVerificationDoesNotUseCannotStopIt(t *testing.T) {
	key := harness.ECKey(t)
	issuer := fakeissuer.New(t, blue, key)
	issuer.Change(func(s *fakeissuer.State) {
		s.Metadata["claims_supported"] = "sub,iss"
		s.Metadata["authorization_endpoint"] = 1
	})
	expect(t, mustNew(t, configFor(issuer)), fakeissuer.Token(t, key, blue, nil), nil)
}

func TestTimesAllowAMinuteOfSkewAndBindCachedTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := harness.ECKey(t)
		now := time.Now().Unix()
		v := mustNew(t, configFor(fakeissuer.New(t, blue, key)))
		token := fakeissuer.Token(t, key, blue, object{"nbf": now + 61, "exp": now + 100})
		expect(t, v, token, ErrNotYetValid)
		time.Sleep(time.Second)
		expect(t, v, token, nil)
		time.Sleep(159 * time.Second)
		expect(t, v, token, nil)
		time.Sleep(time.Second)
		expect(t, v, token, ErrExpired)
	})
}

func TestOneIssuersKeyNeverSignsForAnother(t *testing.T) {
	blueKey := harness.ECKey(t)
	greenKey := fakeissuer.Renamed(harness.ECKey(t), blueKey.ID)
	v := mustNew(t, configFor(fakeissuer.New(t, blue, blueKey), fakeissuer.New(t, green, greenKey)))
	for issuer, key := range map[string]*harness.Key{blue: blueKey, green: greenKey} {
		if got, err := v.Verify(t.Context(), fakeissuer.Token(t, key, issuer, nil)); err != nil || got.Issuer != issuer {
			t.Errorf("got %+v, %v; want the issuer %s", got, err, issuer)
		}
	}
	expect(t, v, fakeissuer.Token(t, greenKey, blue, nil), ErrSignature)
	if _, err := v.Authenticator(); err == nil {
		t.Error("two issuers gave an authenticator, whose user names can't tell them apart")
	}
}

func TestATokensIssuerIsNeverFetched(t *testing.T) {
	key := harness.ECKey(t)
	ca := harness.NewCA(t)
	trusted := fakeissuer.Start(t, ca.Issue(t).TLS, key)
	other := fakeissuer.Start(t, ca.Issue(t).TLS, key)
	config := configFor()
	config.Issuers = []Issuer{{URL: trusted.URL, RootCAs: ca.Pool()}}
	v := mustNew(t, config)
	expect(t, v, fakeissuer.Token(t, key, other.URL, nil), ErrIssuer)
	if n := len(other.Requests()) + len(trusted.Requests()); n != 0 {
		t.Errorf("an untrusted token caused %d requests", n)
	}
	expect(t, v, fakeissuer.Token(t, key, trusted.URL, nil), nil)
}

func TestNewReportsEveryMistake(t *testing.T) {
	_, err := New(Config{Audiences: []string{""}, Issuers: []Issuer{
		{URL: blue}, {URL: blue}, {URL: "http://plain.example"}, {URL: green, DiscoveryURL: "green"},
		{URL: green, JWKSURL: "http://green.example"}, {URL: green, BearerTokenFile: "absent"},
	}})
	for _, want := range []string{
		"Config.Audiences", "[1], the issuer \"" + blue + "\" is listed twice",
		"[2], the issuer", "[3], the discovery URL", "[4], the JWKS URL", "[5], the bearer token file",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q: %v", want, err)
		}
	}
	_, err = New(Config{})
	if err == nil || !strings.Contains(err.Error(), "Config.Issuers") || !strings.Contains(err.Error(), "Config.Audiences") {
		t.Errorf("the zero Config gave %v", err)
	}
}

func TestMiddlewareAdmitsOnlyValidBearerTokens(t *testing.T) {
	key := harness.ECKey(t)
	down := fakeissuer.New(t, green, key)
	down.Change(func(s *fakeissuer.State) { s.Discovery = fakeissuer.Answer(500, "") })
	v := mustNew(t, configFor(fakeissuer.New(t, blue, key), down))
	handler := v.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		identity, _ := FromContext(r.Context())
		_, _ = w.Write([]byte(identity.Pod.Name))
	}))
	good := fakeissuer.Token(t, key, blue, nil)
	type answer struct {
		code                        int
		body, challenge, retryAfter string
	}
	untrusted := `Bearer realm="kubernetes", error="invalid_token", error_description="the token's issuer is not trusted"`
	admitted := answer{200, "checkout-0", "", ""}
	missing := answer{401, "one bearer token is required\n", `Bearer realm="kubernetes"`, ""}
	for name, test := range map[string]struct {
		headers []string
		want    answer
	}{
		"valid":          {[]string{"Bearer " + good}, admitted},
		"loosely spelt":  {[]string{"bearer  " + good}, admitted},
		"no header":      {nil, missing},
		"another scheme": {[]string{"Basic " + good}, missing},
		"two headers": {
			[]string{"Bearer " + good, "Bearer " + good},
			answer{401, missing.body, missing.challenge + `, error="invalid_request"`, ""},
		},
		"invalid": {
			[]string{"Bearer " + fakeissuer.Token(t, key, "https://red.example", nil)},
			answer{401, "the token's issuer is not trusted\n", untrusted, ""},
		},
		"issuer down": {
			[]string{"Bearer " + fakeissuer.Token(t, key, green, nil)},
			answer{503, "the issuer's keys are unavailable\n", "", "5"},
		},
	} {
		w := httptest.NewRecorder()
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header["Authorization"] = test.headers
		handler.ServeHTTP(w, r)
		if got := (answer{w.Code, w.Body.String(), w.Header().Get("WWW-Authenticate"), w.Header().Get("Retry-After")}); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
	if _, ok := FromContext(t.Context()); ok {
		t.Error("a context that never passed the middleware has an identity")
	}
}

func TestAuthenticatorGivesKubernetesOwnUserInfo(t *testing.T) {
	key := harness.ECKey(t)
	auth, _ := mustNew(t, configFor(fakeissuer.New(t, blue, key))).Authenticator()
	ref := object{"name": "name", "uid": "uid"}
	groups := []string{"apps"}
	attested := object{"admissionReviewAPIGroups": groups}
	for name, test := range map[string]struct {
		bound object
		want  serviceaccount.ServiceAccountInfo
	}{
		"a secret": {object{"secret": ref, "attestations": attested}, serviceaccount.ServiceAccountInfo{}},
		"an unregistered node": {
			object{"pod": ref, "node": object{"name": "n"}},
			serviceaccount.ServiceAccountInfo{PodName: "name", PodUID: "uid", NodeName: "n"},
		},
		"a validating webhook": {
			object{"validatingwebhookconfiguration": ref, "attestations": attested},
			serviceaccount.ServiceAccountInfo{
				ValidatingWebhookConfigurationName:  "name",
				ValidatingWebhookConfigurationUID:   "uid",
				AttestationAdmissionReviewAPIGroups: groups,
			},
		},
		"a mutating webhook": {
			object{"mutatingwebhookconfiguration": ref, "attestations": attested},
			serviceaccount.ServiceAccountInfo{
				MutatingWebhookConfigurationName:    "name",
				MutatingWebhookConfigurationUID:     "uid",
				AttestationAdmissionReviewAPIGroups: groups,
			},
		},
	} {
		test.bound["namespace"] = "shop"
		test.bound["serviceaccount"] = ref
		test.want.Namespace = "shop"
		test.want.Name = "name"
		test.want.UID = "uid"
		want := test.want.UserInfo().(*user.DefaultInfo)
		want.Groups = append(want.Groups, user.AllAuthenticated)
		got, ok, err := auth.AuthenticateToken(t.Context(), fakeissuer.Token(t, key, blue, object{"kubernetes.io": test.bound, "jti": nil}))
		if !ok || err != nil || !reflect.DeepEqual(got.User, want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, want)
		}
	}
}

func TestAuthenticatorNarrowsAudiencesAndPassesOnOthersTokens(t *testing.T) {
	key := harness.ECKey(t)
	rsaKey := harness.RSAKey(t)
	auth, _ := mustNew(t, configFor(fakeissuer.New(t, blue, key))).Authenticator()
	token := func(audiences ...string) string { return fakeissuer.Token(t, key, blue, object{"aud": audiences}) }
	for name, test := range map[string]struct {
		token           string
		requested, want authenticator.Audiences
		err             error
	}{
		"the configured one":         {token: token("vault", "reports"), want: []string{"reports"}},
		"the requested one":          {token: token("vault", "reports"), requested: []string{"x", "vault"}, want: []string{"vault"}},
		"not the requested one":      {token: token("reports"), requested: []string{"vault"}, err: ErrAudience},
		"requested but unconfigured": {token: token("vault"), requested: []string{"vault"}, err: ErrAudience},
		"another issuer's":           {token: fakeissuer.Token(t, key, green, nil)},
		"another issuer's, in PS256": {token: fakeissuer.Sign(t, jose.PS256, "id", rsaKey.Signer, []byte(`{"iss":"`+green+`"}`))},
		"this issuer's, in PS256": {
			token: fakeissuer.Sign(t, jose.PS256, "id", rsaKey.Signer, []byte(`{"iss":"`+blue+`"}`)),
			err:   ErrAlgorithm,
		},
		"no JWT": {token: "abcdef.0123456789abcdef"},
	} {
		ctx := t.Context()
		if test.requested != nil {
			ctx = authenticator.WithAudiences(ctx, test.requested)
		}
		got, ok, err := auth.AuthenticateToken(ctx, test.token)
		if !errors.Is(err, test.err) || ok != (test.want != nil) || ok && !reflect.DeepEqual(got.Audiences, test.want) {
			t.Errorf("%s: got %+v, %v, %v", name, got, ok, err)
		}
	}
}

// FuzzVerify tries its input as a token, and as the claims of a token that the issuer really signed.
func FuzzVerify(f *testing.F) {
	key := harness.ECKey(f)
	v := mustNew(f, configFor(fakeissuer.New(f, blue, key)))
	auth, _ := v.Authenticator()
	claims, _ := json.Marshal(fakeissuer.Claims(blue))
	f.Add(fakeissuer.Token(f, fakeissuer.Renamed(harness.ECKey(f), key.ID), blue, nil))
	f.Add(string(claims))
	f.Add(`{"iss":"` + blue + `","aud":"reports","exp":1e18,"nbf":null,"kubernetes.io":{"pod":null}}`)
	f.Add("e30.e30.")
	f.Fuzz(func(t *testing.T, input string) {
		_, err := v.Verify(t.Context(), input)
		if _, refused := errors.AsType[*Error](err); !refused {
			t.Fatalf("a token that the issuer never signed gave %v", err)
		}
		if len(input) > 200 && strings.Contains(err.Error(), input) || strings.ContainsAny(err.Error(), "\x1b\r\n") {
			t.Fatalf("the error is not safe to log: %q", err)
		}

		signed := fakeissuer.Sign(t, jose.ES256, key.ID, key.Signer, []byte(input))
		identity, err := v.Verify(t.Context(), signed)
		if _, ok, _ := auth.AuthenticateToken(t.Context(), signed); ok != (err == nil) {
			t.Fatalf("Verify gave %v, but the authenticator %v", err, ok)
		}
		if err == nil && (identity.Issuer != blue || identity.Namespace == "" || identity.ServiceAccount.Name == "" ||
			!authenticator.Audiences(identity.Audiences).Has(fakeissuer.Audience) || time.Since(identity.Expiry) > 2*time.Minute) {
			t.Fatalf("accepted %+v", identity)
		}
	})
}
