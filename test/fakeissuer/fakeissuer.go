// Package fakeissuer is an issuer that tests can break, and a signer of tokens that no cluster would issue.
//
// [Start] serves one on loopback. [New] gives one that is its own transport, for testing/synctest.
package fakeissuer

import (
	"crypto"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// Audience is that of [Claims].
const Audience = "reports"

// Object is JSON that a test may fill with anything.
type Object = map[string]any

// State is what an issuer serves.
type State struct {
	Metadata Object
	Keys     []Object
	// Header is added to both documents.
	Header http.Header
	// Discovery and JWKS, if set, answer in place of the documents.
	Discovery, JWKS http.HandlerFunc
}

// Issuer serves a State, and records the requests.
type Issuer struct {
	URL string

	mu       sync.Mutex
	state    State
	requests []*http.Request
}

// New returns a sound issuer of the keys, with a max-age of five minutes.
func New(t testing.TB, url string, keys ...*harness.Key) *Issuer {
	issuer := &Issuer{URL: url, state: State{
		Metadata: Object{
			"issuer":                                url,
			"jwks_uri":                              url + "/openid/v1/jwks",
			"response_types_supported":              []string{"id_token"},
			"subject_types_supported":               []string{"public"},
			"id_token_signing_alg_values_supported": []string{"ES256", "RS256"},
		},
		Header: http.Header{"Cache-Control": {"public, max-age=300"}, "Content-Type": {"application/json"}},
	}}
	issuer.Publish(t, keys...)
	return issuer
}

// Start is New on a loopback port, until the test ends.
func Start(t testing.TB, certificate tls.Certificate, keys ...*harness.Key) *Issuer {
	server := httptest.NewUnstartedServer(nil)
	issuer := New(t, "https://"+server.Listener.Addr().String(), keys...)
	server.Config.Handler = issuer
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return issuer
}

// Change alters what is served.
func (i *Issuer) Change(change func(*State)) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change(&i.state)
}

// Publish replaces the keys.
func (i *Issuer) Publish(t testing.TB, keys ...*harness.Key) {
	published := []Object{}
	for _, key := range keys {
		published = append(published, JWK(t, key.ID, key.Public()))
	}
	i.Change(func(s *State) { s.Keys = published })
}

// Requests returns those so far.
func (i *Issuer) Requests() []*http.Request {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.requests)
}

// Fetches counts the requests for the discovery document, with which each fetch starts.
func (i *Issuer) Fetches() int {
	return len(slices.DeleteFunc(i.Requests(), func(r *http.Request) bool { return !isDiscovery(r) }))
}

func isDiscovery(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/openid-configuration") }

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	i.requests = append(i.requests, r)
	document := Object{"keys": i.state.Keys}
	override := i.state.JWKS
	if isDiscovery(r) {
		document = i.state.Metadata
		override = i.state.Discovery
	}
	body, _ := json.Marshal(document)
	for name, values := range i.state.Header {
		w.Header()[name] = values
	}
	i.mu.Unlock()
	if override != nil {
		override(w, r)
		return
	}
	_, _ = w.Write(body)
}

// RoundTrip answers without a network.
func (i *Issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	i.ServeHTTP(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

// Answer returns a handler with a fixed answer. headers are names and values by turns.
func Answer(code int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

// JWK encodes a key, with its private half if it is given one.
func JWK(t testing.TB, id string, key crypto.PublicKey) Object {
	t.Helper()
	var jwk Object
	data, err := jose.JSONWebKey{Key: key, KeyID: id, Use: "sig"}.MarshalJSON()
	check(t, err)
	check(t, json.Unmarshal(data, &jwk))
	return jwk
}

// Claims returns those of an hour's token for shop/checkout, bound to a pod.
func Claims(issuer string) Object {
	now := time.Now().Unix()
	return Object{
		"iss": issuer, "sub": "system:serviceaccount:shop:checkout", "aud": []string{Audience},
		"iat": now, "nbf": now, "exp": now + 3600, "jti": "0b6e1c52-7a0d-4c3e-9f58-2d41a6b7c8e9",
		"kubernetes.io": Object{
			"namespace":      "shop",
			"serviceaccount": Object{"name": "checkout", "uid": "account-uid"},
			"pod":            Object{"name": "checkout-0", "uid": "pod-uid"},
			"node":           Object{"name": "node-1", "uid": "node-uid"},
		},
	}
}

// ClaimsOf returns a token's claims as changes that replace all of [Claims].
func ClaimsOf(t testing.TB, token string) (claims Object) {
	t.Helper()
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1])
	check(t, err)
	check(t, json.Unmarshal(payload, &claims))
	return claims
}

// Token signs [Claims] after changes, in which nil removes a claim.
func Token(t testing.TB, key *harness.Key, issuer string, changes Object) string {
	t.Helper()
	claims := Claims(issuer)
	for name, value := range changes {
		claims[name] = value
		if value == nil {
			delete(claims, name)
		}
	}
	payload, err := json.Marshal(claims)
	check(t, err)
	public, err := jwks.NewKey("", key.Public())
	check(t, err)
	return Sign(t, jose.SignatureAlgorithm(public.Algorithm()), key.ID, key.Signer, payload)
}

// Sign signs any payload in any way. An empty id is left out.
func Sign(t testing.TB, algorithm jose.SignatureAlgorithm, id string, key crypto.PrivateKey, payload []byte) string {
	t.Helper()
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: jose.JSONWebKey{Key: key, KeyID: id}}, nil)
	check(t, err)
	signed, err := signer.Sign(payload)
	check(t, err)
	token, err := signed.CompactSerialize()
	check(t, err)
	return token
}

// Renamed returns key under another ID.
func Renamed(key *harness.Key, id string) *harness.Key {
	renamed := *key
	renamed.ID = id
	return &renamed
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
