package rbac

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
)

const (
	callerToken   = "the-token-of-a-caller"
	authenticated = `{"status":{"authenticated":true,"user":{"username":"ada","uid":"7","groups":["g"],"extra":{"scope":["a"]}}}}`
	allowed       = `{"status":{"allowed":true}}`
)

// faultyCluster is for the answers that a real apiserver can't be made to give.
func faultyCluster(t *testing.T, handler http.HandlerFunc) *rest.Config {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return &rest.Config{Host: server.URL, BearerToken: "ours", TLSClientConfig: rest.TLSClientConfig{CAData: ca}}
}

func reply(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func reviews(token, access http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/tokenreviews") {
			token(w, r)
		} else {
			access(w, r)
		}
	}
}

func authorizeOnce(t *testing.T, cluster *rest.Config, config GuardConfig) error {
	t.Helper()
	guard, err := NewGuard(cluster, config)
	if err != nil {
		t.Fatal(err)
	}
	return guard.Authorize(request(nearby, "Bearer "+callerToken), discovery.JWKSPath)
}

func TestFaultIsAnOutageThatIsAskedOnceAndLoggedWithoutTheToken(t *testing.T) {
	for cause, fault := range map[string]http.HandlerFunc{
		"error on the server":   reply(500, ""),
		"too many requests":     reply(429, ""),
		"own credentials":       reply(401, ""),
		"system:auth-delegator": reply(403, ""),
		"text/html":             func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Sign in</html>") },
		"unexpected end":        reply(200, `{"status":{"allowed":true`),
		"limit of 1 MiB":        reply(200, strings.Repeat(" ", 1<<20+1)),
		"redirects are not": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		"could not forward": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "could not forward "+callerToken+strings.Repeat(".", 5000), http.StatusBadGateway)
		},
	} {
		for _, step := range []string{"token", "access"} {
			t.Run(cause+"/"+step, func(t *testing.T) {
				var calls atomic.Int64
				counted := func(w http.ResponseWriter, r *http.Request) { calls.Add(1); fault(w, r) }
				handler := reviews(counted, counted)
				if step == "access" {
					handler = reviews(reply(201, authenticated), counted)
				}
				var log bytes.Buffer
				err := authorizeOnce(t, faultyCluster(t, handler), GuardConfig{Logger: slog.New(slog.NewTextHandler(&log, nil))})
				if err == nil || errors.Is(err, discovery.ErrUnauthenticated) || errors.Is(err, discovery.ErrForbidden) {
					t.Errorf("got %v, want an outage", err)
				}
				if calls.Load() != 1 {
					t.Errorf("asked %d times", calls.Load())
				}
				if !strings.Contains(log.String(), cause) || strings.Contains(log.String(), callerToken) || log.Len() > 1000 {
					t.Errorf("logged %s", &log)
				}
			})
		}
	}
}

func TestOnlyAPlainYesLetsACallerIn(t *testing.T) {
	for status, want := range map[string]string{
		`{"allowed":true,"evaluationError":"one of two failed"}`: "",
		`{"allowed":true,"denied":true}`:                         discovery.ErrForbidden.Error(),
		`{}`:                                                     discovery.ErrForbidden.Error(),
		`{"evaluationError":"webhook down"}`:                     "the cluster's authorizer failed: webhook down",
	} {
		got := ""
		cluster := faultyCluster(t, reviews(reply(201, authenticated), reply(201, `{"status":`+status+`}`)))
		if err := authorizeOnce(t, cluster, GuardConfig{}); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gave %q, want %q", status, got, want)
		}
	}
}

func TestAuthenticatorThatIgnoresAudiencesIsNotBelieved(t *testing.T) {
	cluster := faultyCluster(t, reviews(reply(201, authenticated), func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); bytes.Contains(body, []byte("system:anonymous")) {
			reply(201, `{}`)(w, r)
		} else {
			reply(201, allowed)(w, r)
		}
	}))
	if err := authorizeOnce(t, cluster, GuardConfig{Audiences: []string{"discovery"}}); !errors.Is(err, discovery.ErrUnauthenticated) {
		t.Errorf("got %v", err)
	}
}

func TestAuthorizerIsToldAllOfTheCallersIdentity(t *testing.T) {
	asked := make(chan authorizationv1.SubjectAccessReviewSpec, 2)
	cluster := faultyCluster(t, reviews(reply(201, authenticated), func(w http.ResponseWriter, r *http.Request) {
		var review authorizationv1.SubjectAccessReview
		body, _ := io.ReadAll(r.Body)
		_, _, _ = scheme.Codecs.UniversalDeserializer().Decode(body, nil, &review)
		asked <- review.Spec
		reply(201, allowed)(w, r)
	}))
	if err := authorizeOnce(t, cluster, GuardConfig{}); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"/.well-known/openid-configuration", "/openid/v1/jwks"} {
		want := authorizationv1.SubjectAccessReviewSpec{
			User: "ada", UID: "7", Groups: []string{"g"}, Extra: map[string]authorizationv1.ExtraValue{"scope": {"a"}},
			NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: path},
		}
		if got := <-asked; !reflect.DeepEqual(got, want) {
			t.Errorf("asked %v, want %v", &got, &want)
		}
	}
}

func TestNewGuardMakesNoRequestAndRefusesBadInput(t *testing.T) {
	cluster := faultyCluster(t, func(http.ResponseWriter, *http.Request) { t.Error("the cluster was asked") })
	if _, err := NewGuard(cluster, GuardConfig{}); err != nil {
		t.Error(err)
	}
	for cause, c := range map[string]struct {
		cluster   *rest.Config
		audiences []string
	}{
		"address is missing": {nil, nil},
		"with a Host":        {&rest.Config{}, nil},
		"must be https":      {&rest.Config{Host: "http://127.0.0.1:1"}, nil},
		`audience " b"`:      {cluster, []string{"a", " b"}},
		`audience ""`:        {cluster, []string{""}},
	} {
		if _, err := NewGuard(c.cluster, GuardConfig{Audiences: c.audiences}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
}

func TestReconcileEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cluster := faultyCluster(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if _, err := Reconcile(ctx, cluster); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
