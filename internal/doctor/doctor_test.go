package doctor

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

type object = fakeissuer.Object

// public is an issuer's name on the internet. A dialer takes it to loopback.
const public = "https://oidc.example.com"

// patient is a sound issuer of one key, for a test to break.
type patient struct {
	*fakeissuer.State
	t       *testing.T
	url     string // On loopback.
	ca      *harness.CA
	key     *harness.Key
	config  relyingparty.Config
	options Options
}

func (p *patient) parties(names ...string) {
	for _, name := range names {
		party, err := FindParty(name)
		if err != nil {
			p.t.Fatal(err)
		}
		p.options.Parties = append(p.options.Parties, party)
	}
}

func (p *patient) token(changes object) {
	p.options.Token = fakeissuer.Token(p.t, p.key, p.config.Issuer, changes)
}

func (p *patient) bearer() {
	p.config.BearerTokenFile = harness.TempFile(p.t, "token", []byte("secret"))
}

func (p *patient) add(key *harness.Key) {
	p.Keys = append(p.Keys, fakeissuer.JWK(p.t, key.ID, key.Public()))
}

func (p *patient) addMany(n int, key *harness.Key) {
	for i := range n {
		p.add(fakeissuer.Renamed(key, fmt.Sprint(i)))
	}
}

// onLoopback makes the issuer a private one.
func (p *patient) onLoopback() {
	p.config.Issuer = p.url
	p.config.Transport = nil
	p.Metadata["issuer"] = p.url
	p.Metadata["jwks_uri"] = p.url + "/keys"
}

// keysWhen answers with the keys, or if allowed says no, with a status.
func (p *patient) keysWhen(allowed func(*http.Request) bool, status int) {
	sound := fakeissuer.New(p.t, public, p.key)
	p.JWKS = func(w http.ResponseWriter, r *http.Request) {
		if allowed(r) {
			sound.ServeHTTP(w, r)
		} else {
			w.WriteHeader(status)
		}
	}
}

type cluster struct {
	jwks.Reading
	err error
}

func (cluster) Name() string                                           { return "cluster" }
func (c cluster) Read(context.Context, jwks.Set) (jwks.Reading, error) { return c.Reading, c.err }

func (p *patient) cluster(keys ...*harness.Key) *cluster {
	var listed []jwks.Key
	for _, key := range keys {
		converted, _ := jwks.NewKey(key.ID, key.Public())
		listed = append(listed, converted)
	}
	c := &cluster{Reading: jwks.Reading{Issuer: public}}
	c.Keys, _ = jwks.NewSet(listed...)
	p.options.Cluster = c
	return c
}

func examine(t *testing.T, harm func(*patient)) Report {
	p := &patient{t: t, ca: harness.NewCA(t), key: harness.ECKey(t)}
	issuer := fakeissuer.Start(t, p.ca.Issue(t, "127.0.0.1", "*.example.com").TLS, p.key)
	transport := fetch.Transport(p.ca.Pool())
	transport.Proxy = nil
	transport.DialContext = harness.Hosts{"*": strings.TrimPrefix(issuer.URL, "https://")}.DialContext
	p.url = issuer.URL
	p.config = relyingparty.Config{Issuer: public, Roots: p.ca.Pool(), Transport: transport}
	issuer.Change(func(state *fakeissuer.State) {
		p.State = state
		p.Metadata["issuer"] = public
		p.Metadata["jwks_uri"] = public + "/keys"
		harm(p)
	})
	var err error
	p.options.Client, err = relyingparty.New(p.config)
	if err != nil {
		t.Fatal(err)
	}
	return Examine(t.Context(), p.options)
}

// expectFindings takes "STATUS CHECK: text of the detail or the fix". Every fault must be among them.
func expectFindings(t *testing.T, report Report, want ...string) {
	t.Helper()
	matches := func(finding Finding, want string) bool {
		head, text, _ := strings.Cut(want, ": ")
		return head == string(finding.Status)+" "+finding.Check && strings.Contains(finding.Detail+" "+finding.Fix, text)
	}
	counts := map[Status]int{}
	for _, finding := range report.Findings {
		counts[finding.Status]++
		fault := finding.Status == Fail || finding.Status == Warn
		if fault && !slices.ContainsFunc(want, func(w string) bool { return matches(finding, w) }) {
			t.Errorf("unexpected: %+v", finding)
		}
		unprintable := strings.ContainsFunc(finding.Detail, func(r rune) bool { return !unicode.IsPrint(r) })
		if fault != (finding.Fix != "") || len(finding.Detail) > 4000 || unprintable {
			t.Errorf("has no fix, or is unfit to print: %q", finding)
		}
	}
	for _, w := range want {
		if !slices.ContainsFunc(report.Findings, func(finding Finding) bool { return matches(finding, w) }) {
			t.Errorf("missing %q from %+v", w, report.Findings)
		}
	}
	if report.Failures != counts[Fail] || report.Warnings != counts[Warn] {
		t.Errorf("the summary is %q for %v", report.Summary(), counts)
	}
}

type ailment struct {
	name string
	harm func(*patient)
	want []string
}

func row(name string, harm func(*patient), want ...string) ailment { return ailment{name, harm, want} }

func runTable(t *testing.T, table ...ailment) {
	t.Parallel()
	for _, test := range table {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			expectFindings(t, examine(t, test.harm), test.want...)
		})
	}
}

func TestEachFaultOfTheDocumentsHasItsFinding(t *testing.T) {
	answer := fakeissuer.Answer
	discovery := func(handler http.HandlerFunc) func(*patient) { return func(p *patient) { p.Discovery = handler } }
	metadata := func(name, value string) func(*patient) { return func(p *patient) { p.Metadata[name] = value } }
	header := func(name, value string) func(*patient) { return func(p *patient) { p.Header.Set(name, value) } }
	runTable(t,
		row("sound", func(*patient) {},
			"ok connection: ", "ok certificate: ", "ok discovery: without credentials", "ok issuer: ", "ok metadata: authorization_endpoint",
			"ok jwks_uri: ", "ok jwks: ", "ok key 1: ES256", "ok keys: 1 key", "ok replicas: ",
			"ok media type: ", "ok requests: ", "ok caching: 25m"),
		row("nothing listens", func(p *patient) { p.config = relyingparty.Config{Issuer: "https://" + harness.FreeAddress(p.t)} },
			"fail connection: server is up"),
		row("no such name", func(p *patient) {
			p.config.Transport = fetch.RoundTripper(func(*http.Request) (*http.Response, error) { return nil, &net.DNSError{Err: "no such host"} })
		}, "fail connection: DNS record"),
		row("plain HTTP", func(p *patient) {
			server := httptest.NewServer(nil)
			p.t.Cleanup(server.Close)
			p.config = relyingparty.Config{Issuer: "https://" + server.Listener.Addr().String()}
		}, "fail connection: doesn't speak TLS"),
		row("401", discovery(answer(401, "")), "fail discovery: anonymous authentication is off"),
		row("401 in RBAC mode", discovery(answer(401, "", "WWW-Authenticate", `Bearer realm="issuer-discovery"`)),
			"fail discovery: is in RBAC mode"),
		row("text for a list", metadata("claims_supported", "sub,iss"), `warn metadata: "claims_supported" is not a list`, "ok keys: "),
		row("a number for a URL", func(p *patient) { p.Metadata["authorization_endpoint"] = 1 },
			"warn metadata: authorization_endpoint", "ok keys: "),
		row("an issuer that alternates", func(p *patient) {
			var turn atomic.Int32
			replicas := []*fakeissuer.Issuer{fakeissuer.New(p.t, "https://old.example.com"), fakeissuer.New(p.t, public)}
			p.Discovery = func(w http.ResponseWriter, r *http.Request) { replicas[turn.Add(1)%2].ServeHTTP(w, r) }
		}, `fail replicas: names the issuer "https://old.example.com"`),
		row("403", func(p *patient) {
			p.Discovery = answer(403, "")
			p.JWKS = answer(403, "")
		}, "fail discovery: no RBAC binding"),
		row("401 with a token", func(p *patient) {
			p.Discovery = answer(401, "")
			p.bearer()
		}, "fail discovery: doesn't accept the bearer token"),
		row("403 with a token", func(p *patient) {
			p.Discovery = answer(403, "")
			p.JWKS = answer(403, "")
			p.bearer()
		}, "fail discovery: rbac --apply"),
		row("a private bucket", func(p *patient) { p.JWKS = answer(403, "", "x-amz-request-id", "1") }, "fail jwks: the bucket is private"),
		row("keys on a host that gets no token", func(p *patient) {
			p.JWKS = answer(401, "")
			p.Metadata["jwks_uri"] = p.url + "/keys"
			p.bearer()
		}, "fail jwks_uri: private", "fail jwks: goes only to"),
		row("404", func(p *patient) {
			p.Discovery = answer(404, "")
			p.JWKS = answer(404, "")
		}, "fail discovery: host and path"),
		row("404, beside the keys", discovery(answer(404, "")), "fail discovery: the host hides .well-known"),
		row("403, beside the keys", discovery(answer(403, "")), "fail discovery: the host hides .well-known"),
		row("404, beside a default page", func(p *patient) {
			p.Discovery = answer(404, "")
			p.JWKS = answer(200, "<html>")
		}, "fail discovery: host and path"),
		row("Brotli", func(p *patient) { p.JWKS = answer(200, "\x1b\x0a", "Content-Encoding", "br") }, `fail jwks: Content-Encoding "br"`),
		row("503", discovery(answer(503, "")), "fail discovery: 503 Service Unavailable"),
		row("a redirect", discovery(answer(301, "", "Location", "/new\u202e?secret")), `fail discovery: a redirect to /new\u202e that`),
		row("too large", discovery(answer(200, strings.Repeat(" ", 1<<20+1))), "fail discovery: limit of 1 MiB"),
		row("a login page", discovery(answer(200, "<html>")), "fail metadata: is HTML"),
		row("a byte order mark", func(p *patient) { p.JWKS = answer(200, "\ufeff"+`{"keys":[]}`) },
			"fail jwks: byte order mark", "fail keys: no usable key"),
		row("a slash", metadata("issuer", public+"/"), "fail issuer: differ in a trailing slash", "ok keys: "),
		row("a port", metadata("issuer", public+":443"), "fail issuer: differ in the port"),
		row("case", metadata("issuer", "https://OIDC.example.com"), "fail issuer: differ in letter case"),
		row("a hostile issuer", metadata("issuer", "\x1b[2J\n"+strings.Repeat("x", 1e5)), `fail issuer: \x1b[2J\n`),
		row("a missing field", func(p *patient) { delete(p.Metadata, "subject_types_supported") }, "warn metadata: subject_types_supported"),
		row("an unlisted algorithm", func(p *patient) { p.Metadata["id_token_signing_alg_values_supported"] = []string{"RS256"} },
			"fail metadata: ES256"),
		row("no jwks_uri", metadata("jwks_uri", ""), "fail jwks_uri: is missing"),
		row("an http jwks_uri", metadata("jwks_uri", "http://127.0.0.1/keys"), "fail jwks_uri: not an https URL"),
		row("a private jwks_uri", func(p *patient) { p.Metadata["jwks_uri"] = p.url + "/keys" }, "fail jwks_uri: the issuer is public"),
		row("a jwks_uri that resolves privately", func(p *patient) {
			p.config.DiscoveryURL = "https://api.example.com/.well-known/openid-configuration"
			p.Metadata["jwks_uri"] = "https://api.example.com/keys"
			direct := p.config.Transport
			p.config.Transport = fetch.RoundTripper(func(r *http.Request) (*http.Response, error) {
				if trace := httptrace.ContextClientTrace(r.Context()); trace != nil {
					trace.DNSStart(httptrace.DNSStartInfo{Host: r.URL.Hostname()})
					trace.DNSDone(httptrace.DNSDoneInfo{Addrs: []net.IPAddr{{IP: net.IPv4(127, 0, 0, 1)}}})
				}
				return direct.RoundTrip(r)
			})
		}, "fail jwks_uri: resolves here to the private address 127.0.0.1"),
		row("all private", (*patient).onLoopback, "ok jwks_uri: private too"),
		row("media types", header("Content-Type", "binary/octet-stream"), "warn media type: the discovery document", "warn media type: the JWKS"),
		row("406", func(p *patient) {
			p.keysWhen(func(r *http.Request) bool { return r.Header.Get("Accept") != "application/json" }, 406)
		}, "warn requests: 406"),
		row("no HEAD", func(p *patient) { p.keysWhen(func(r *http.Request) bool { return r.Method == http.MethodGet }, 405) },
			"warn requests: HEAD"),
		row("no max-age", header("Cache-Control", "public"), "warn caching: no max-age"),
		row("no-store", header("Cache-Control", "no-store"), "warn caching: may not be cached"),
		row("a long s-maxage", header("Cache-Control", "max-age=300, s-maxage=86400"), "warn caching: s-maxage of 24h"),
		row("a long max-age", header("Cache-Control", "max-age=86400"), "warn caching: 24h"),
		row("a stale cache", header("Age", "900"), "warn caching: stale copy"),
	)
}

func TestEachFaultOfTheKeysHasItsFinding(t *testing.T) {
	rsaKey := fakeissuer.Renamed(harness.RSAKey(t), "rsa")
	modulus := rsaKey.Public().(*rsa.PublicKey).N.Bytes()
	second := func(name, value string) func(*patient) {
		return func(p *patient) {
			p.add(rsaKey)
			p.Keys[1][name] = value
		}
	}
	runTable(t,
		row("no JWKS", func(p *patient) { p.Keys = nil }, `fail keys: "keys" list`),
		row("none", func(p *patient) { p.Keys = []object{} }, "fail keys: no usable key"),
		row("no kid", second("kid", ""), "fail key 2: no kid"),
		row("a duplicate kid", func(p *patient) { p.add(fakeissuer.Renamed(rsaKey, p.key.ID)) }, "fail key 2: key 1 has it too"),
		row("a hostile kid", second("kid", "\x1b]0;x\a"), `ok key 2: \x1b]0;x\a`),
		row("private members", func(p *patient) { p.Keys[0] = fakeissuer.JWK(p.t, "id", p.key.Signer) }, "fail key 1: private members d,"),
		row("a symmetric key", func(p *patient) { p.Keys = append(p.Keys, fakeissuer.JWK(p.t, "id", []byte("secret"))) },
			"fail key 2: private members k", "warn key 2: oct"),
		row("base64 padding", second("n", base64.URLEncoding.EncodeToString(modulus)), "fail key 2: padded or standard base64"),
		row("a zero byte", second("n", base64.RawURLEncoding.EncodeToString(append([]byte{0}, modulus...))), "warn key 2: zero byte"),
		row("a cut modulus", second("n", "AQAB"), "fail key 2: 17 bits"),
		row("another RSA algorithm", second("alg", "PS256"), "warn key 2: PS256"),
		row("the parser's words follow the key's ID", second("n", ""), `fail key 2: "rsa" is a corrupt RSA key`),
		row("the wrong alg", func(p *patient) { p.Keys[0]["alg"] = "ES384" }, "fail key 1: ES384"),
		row("for encryption, without a kid", func(p *patient) {
			second("use", "enc")(p)
			delete(p.Keys[1], "kid")
		}, "warn key 2: skip it"),
		row("for wrapping keys", func(p *patient) {
			p.add(rsaKey)
			p.Keys[1]["key_ops"] = []string{"wrapKey"}
		}, "warn key 2: skip it"),
		row("replicas with two keys under one kid", func(p *patient) {
			var turn atomic.Int32
			replicas := []*fakeissuer.Issuer{fakeissuer.New(p.t, public, fakeissuer.Renamed(p.key, "rsa")), fakeissuer.New(p.t, public, rsaKey)}
			p.JWKS = func(w http.ResponseWriter, r *http.Request) { replicas[turn.Add(1)%2].ServeHTTP(w, r) }
		}, `fail replicas: list ["rsa"] with the same key`),
		row("for encryption", second("use", "enc"), "warn key 2: skip it"),
		row("Ed25519", func(p *patient) {
			_, private, _ := ed25519.GenerateKey(rand.Reader)
			p.add(&harness.Key{Signer: private, ID: "id"})
		}, "warn key 2: OKP"),
		row("short RSA", func(p *patient) {
			private, _ := rsa.GenerateKey(rand.Reader, 1024)
			p.add(&harness.Key{Signer: private, ID: "id"})
			p.parties("jose")
		}, "warn key 2: 1024 bits", "fail jose: 2048"),
		row("100", func(p *patient) { p.addMany(99, p.key) }, "ok keys: 100 keys"),
		row("101", func(p *patient) { p.addMany(100, p.key) }, "warn keys: 101 keys"),
		row("1001", func(p *patient) { p.addMany(1000, p.key) }, "fail keys: limit of 1000"),
		row("replicas that differ", func(p *patient) {
			var turn atomic.Int32
			replicas := []*fakeissuer.Issuer{fakeissuer.New(p.t, public, p.key), fakeissuer.New(p.t, public, p.key, rsaKey)}
			p.JWKS = func(w http.ResponseWriter, r *http.Request) { replicas[turn.Add(1)%2].ServeHTTP(w, r) }
		}, `fail replicas: list ["rsa"]`),
		row("a replica that is down", func(p *patient) {
			var turn atomic.Int32
			p.keysWhen(func(*http.Request) bool { return turn.Add(1) != 3 }, 502)
		}, "warn replicas: 502"),
	)
}

func TestATokenAndAClusterAreComparedWithWhatIsPublished(t *testing.T) {
	other := fakeissuer.Renamed(harness.ECKey(t), "other")
	now := time.Now().Unix()
	withToken := func(changes object) func(*patient) { return func(p *patient) { p.token(changes) } }
	runTable(t,
		row("a good token", withToken(nil), "ok token: signature holds"),
		row("no JWT", func(p *patient) { p.options.Token = "opaque" }, "fail token: dots"),
		row("a changed issuer", withToken(object{"iss": "https://old.example.com"}), "fail token: changed or reordered"),
		row("a legacy token", withToken(object{"iss": token.LegacyIssuer, "exp": nil}), "fail token: legacy", "fail token: no expiry"),
		row("expired", withToken(object{"exp": now - 120}), "fail token: expired"),
		row("early", withToken(object{"nbf": now + 3000}), "fail token: not valid yet"),
		row("unpublished", func(p *patient) {
			p.key = other
			p.token(nil)
		}, `fail token: "other" is not published`),
		row("no kid", func(p *patient) {
			p.key = fakeissuer.Renamed(p.key, "")
			p.token(nil)
		}, "fail token: no kid"),
		row("forged", func(p *patient) {
			p.key = fakeissuer.Renamed(other, p.key.ID)
			p.token(nil)
		}, "fail token: signature doesn't hold"),
		row("no keys to compare", func(p *patient) {
			p.options.Audience = fakeissuer.Audience
			p.JWKS = fakeissuer.Answer(404, "")
			p.token(nil)
			p.cluster(p.key)
			p.parties("aws")
		}, "fail jwks: 404", "skip token: ", "skip cluster: ", "skip aws: "),
		row("the same keys", func(p *patient) { p.cluster(p.key) }, "ok cluster: exactly the published"),
		row("a missing key", func(p *patient) { p.cluster(p.key, other) }, `fail cluster: "other" is missing`),
		row("an extra key", func(p *patient) {
			p.cluster(p.key)
			p.add(other)
		}, `warn cluster: "other" is extra`),
		row("a renamed key", func(p *patient) { p.cluster(fakeissuer.Renamed(p.key, "eks")) },
			`fail cluster: "eks", but that key is published under the ID`),
		row("a replaced key", func(p *patient) { p.cluster(fakeissuer.Renamed(other, p.key.ID)) }, "fail cluster: a different key"),
		row("a disputed key", func(p *patient) { p.cluster(p.key).Disputed = []string{p.key.ID} }, "warn cluster: only some of its replicas"),
		row("another issuer", func(p *patient) { p.cluster(p.key).Issuer = public + "/" }, "fail cluster: a trailing slash"),
		row("a cluster that is down", func(p *patient) { p.cluster().err = errors.New("refused") }, "fail cluster: refused"),
	)
}

func TestARelyingPartysLimitsAreApplied(t *testing.T) {
	rsaKey := harness.RSAKey(t)
	onlyRSA := func(p *patient) {
		p.key = rsaKey
		p.Keys = nil
		p.add(rsaKey)
	}
	const (
		azureCA = "warn azure: public CA"
		gcpCA   = "warn gcp: public CA"
		sample  = "warn aws: --extra-metadata"
	)
	runTable(t,
		row("libraries", func(p *patient) { p.parties("kubernetes", "Envoy", "jose", "go-oidc", "vault", "pyjwt", "dotnet") },
			"ok envoy: 10 minutes"),
		row("aws's sample", func(p *patient) {
			p.Metadata["authorization_endpoint"] = "urn:x"
			p.Metadata["claims_supported"] = []string{"sub"}
			p.parties("aws")
		}, "ok aws: within the known limits"),
		row("aws's reported limits", func(p *patient) {
			p.addMany(100, p.key)
			p.Keys[0]["key_ops"] = []string{"verify"}
			p.Header.Set("Cache-Control", "max-age=0")
			p.parties("aws")
		}, sample, "warn keys: ", "warn caching: ", "warn aws: 101 keys", "warn aws: key_ops", "warn aws: under load"),
		row("a private issuer", func(p *patient) {
			p.onLoopback()
			p.parties("aws")
		}, sample, "fail jwks_uri: AWS IAM's reach", "fail aws: the issuer is private", "warn aws: port"),
		row("a discovery URL", func(p *patient) {
			p.config.DiscoveryURL = public + "/x/.well-known/openid-configuration"
			p.parties("gcp")
		}, gcpCA, "warn gcp: was not checked"),
		row("azure without RSA", func(p *patient) { p.parties("azure") }, azureCA, "fail azure: every key is for ES256"),
		row("azure with some RSA", func(p *patient) {
			p.add(rsaKey)
			p.parties("azure")
		}, azureCA, "warn azure: a key is for ES256"),
		row("azure and an EC token", func(p *patient) {
			p.add(rsaKey)
			p.token(nil)
			p.parties("azure")
		}, azureCA, "warn azure: usually wants", "fail azure: the token is signed with ES256"),
		row("azure's numbers", func(p *patient) {
			p.options.Audience = "a"
			onlyRSA(p)
			p.config.Issuer += strings.Repeat("/x", 300)
			p.Metadata["issuer"] = p.config.Issuer
			p.addMany(100, rsaKey)
			p.token(object{"aud": []string{"a", "b"}})
			p.parties("azure")
		}, azureCA, "warn keys: ", "fail azure: takes 600", "fail azure: first 100", "fail azure: 2 audiences"),
		row("an unknown key type", func(p *patient) {
			p.Keys = append(p.Keys, object{"kid": "id", "kty": "AKP"})
			p.parties("kubernetes")
		}, "warn key 2: AKP", "fail kubernetes: whole set"),
		row("credentials that it can't send", func(p *patient) {
			p.onLoopback()
			p.bearer()
			p.keysWhen(func(r *http.Request) bool { return r.Header.Get("Authorization") != "" }, 401)
			p.parties("kubernetes", "vault", "istio", "envoy", "go-oidc")
		}, "fail kubernetes: sends no credentials", "fail vault: sends no", "fail istio: sends no", "fail envoy: sends no"),
		row("large and slow", func(p *patient) {
			var waited atomic.Bool
			direct := p.config.Transport
			p.config.Transport = fetch.RoundTripper(func(r *http.Request) (*http.Response, error) {
				if !waited.Swap(true) {
					time.Sleep(501 * time.Millisecond)
				}
				return direct.RoundTrip(r)
			})
			p.Keys[0]["note"] = strings.Repeat("x", 51_200)
			p.parties("nimbus")
		}, "fail nimbus: 51200", "warn nimbus: gives up after 500ms"),
	)
}

func TestPrivateHostsAreToldFromPublicOnes(t *testing.T) {
	for want, hosts := range map[bool]string{
		true: "10.0.0.1 172.20.0.1 100.64.0.1 127.0.0.1 fd00::1 fe80::1%eth0 ::ffff:192.168.0.1 0.0.0.0 " +
			"kubernetes kubernetes.default kubernetes.default.svc a.svc.Cluster.Local. ip-10-0-0-1.ec2.internal",
		false: "203.0.113.1 2001:db8::1 oidc.example.com svc.example.com internal.example.com",
	} {
		for host := range strings.FieldsSeq(hosts) {
			if issuerurl.IsPrivate(host) != want {
				t.Errorf("%s: private is %v", host, !want)
			}
		}
	}
}
