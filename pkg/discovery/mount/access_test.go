package mount_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	auditinternal "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit/policy"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericapiserver "k8s.io/apiserver/pkg/server"
	auditfake "k8s.io/apiserver/plugin/pkg/audit/fake"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
)

var routes = []string{
	"/.well-known/openid-configuration",
	"/.well-known/openid-configuration/",
	"/openid/v1/jwks",
	"/openid/v1/jwks/",
	"/clusters/blue/.well-known/openid-configuration",
	"/clusters/blue//.well-known/openid-configuration",
	"/clusters/blue/openid/v1/jwks",
}

func (h host) expect(t *testing.T, code int, method, path, token string) {
	t.Helper()
	if got := h.do(method, path, token); got.Code != code {
		t.Errorf("%s %s as %q: got %d, want %d: %s", method, path, token, got.Code, code, got.Body)
	}
}

func TestByDefaultTheHostDecidesWhoReads(t *testing.T) {
	h := mountedHost(t, gatedConfig(t), nil)
	for _, path := range routes {
		for _, method := range []string{http.MethodGet, http.MethodHead} {
			h.expect(t, http.StatusOK, method, path, "reader")
			h.expect(t, http.StatusForbidden, method, path, "stranger")
			h.expect(t, http.StatusUnauthorized, method, path, "expired")
			h.expect(t, http.StatusUnauthorized, method, path, "")
		}
		h.expect(t, http.StatusForbidden, http.MethodPost, path, "reader")
		h.expect(t, http.StatusMethodNotAllowed, http.MethodPost, path, "admin")
	}
}

func TestLeaveToReadOneDocumentDoesNotCoverTheOther(t *testing.T) {
	h := mountedHost(t, gatedConfig(t), nil)
	h.expect(t, http.StatusOK, http.MethodHead, "/clusters/blue/openid/v1/jwks", "keys-only")
	h.expect(t, http.StatusForbidden, http.MethodGet, "/clusters/blue/.well-known/openid-configuration", "keys-only")
}

// This is why the authorizer is wrapped.
func TestUnmountedTheStockRoleCoversNeitherHEADNorAPathIssuer(t *testing.T) {
	h := newHost(t, gatedConfig(t))
	h.expect(t, http.StatusOK, http.MethodGet, discovery.JWKSPath, "reader")
	h.expect(t, http.StatusForbidden, http.MethodHead, discovery.JWKSPath, "reader")
	h.expect(t, http.StatusForbidden, http.MethodGet, "/clusters/blue"+discovery.JWKSPath, "reader")
}

func TestAllowAllOpensTheRoutesToEveryone(t *testing.T) {
	h := mountedHost(t, gatedConfig(t), discovery.AllowAll)
	for _, path := range routes {
		for _, token := range []string{"", "expired", "stranger"} {
			h.expect(t, http.StatusOK, http.MethodGet, path, token)
			h.expect(t, http.StatusOK, http.MethodHead, path, token)
			h.expect(t, http.StatusNoContent, http.MethodOptions, path, token)
		}
	}
}

func TestAllowAllOpensNothingElse(t *testing.T) {
	h := mountedHost(t, gatedConfig(t), discovery.AllowAll)
	for _, path := range []string{
		"/", "/api", "/apis", "/metrics", "/version", "/healthz", "/openid/v1", "/.well-known/", "/openid/v1/jwks/more",
		"/clusters/blue", "/clusters/red/openid/v1/jwks", "/openid/v1/jwks/../../../metrics", "/metrics/../openid/v1/jwks",
		"/metrics?/openid/v1/jwks", "/api/v1/namespaces/default/pods/web/proxy/openid/v1/jwks",
	} {
		h.expect(t, http.StatusUnauthorized, http.MethodGet, path, "")
		h.expect(t, http.StatusForbidden, http.MethodGet, path, "stranger")
	}
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
		h.expect(t, http.StatusUnauthorized, method, discovery.JWKSPath, "")
		h.expect(t, http.StatusForbidden, method, discovery.JWKSPath, "stranger")
	}
	h.expect(t, http.StatusOK, http.MethodGet, "/version", "admin")
}

func TestOnlyOpenDocumentsMayBeKeptBySharedCaches(t *testing.T) {
	for want, h := range map[string]host{
		"no-cache, private":    newHost(t, gatedConfig(t)),
		"private, max-age=300": mountedHost(t, gatedConfig(t), nil),
		"public, max-age=300":  mountedHost(t, gatedConfig(t), discovery.AllowAll),
	} {
		if got := h.do(http.MethodGet, discovery.JWKSPath, "reader").Header()["Cache-Control"]; !slices.Equal(got, []string{want}) {
			t.Errorf("Cache-Control is %q, want %q", got, want)
		}
	}
}

func TestRequestsAreAuditedUnderTheirCallerAndTheirOwnPath(t *testing.T) {
	const path = "/clusters/blue/openid/v1/jwks"
	for name, test := range map[string]struct {
		access discovery.Authorizer
		want   []string
	}{
		"guarded": {nil, []string{"reader head 200", "stranger head 403", " head 401"}},
		"open":    {discovery.AllowAll, []string{"reader head 200", "stranger head 200", "system:anonymous head 200"}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			config := gatedConfig(t)
			omitted := []auditinternal.Stage{auditinternal.StageRequestReceived}
			config.AuditPolicyRuleEvaluator = policy.NewFakePolicyRuleEvaluator(auditinternal.LevelMetadata, omitted)
			config.AuditBackend = &auditfake.Backend{OnRequest: func(events []*auditinternal.Event) {
				for _, event := range events {
					if event.RequestURI == path {
						got = append(got, fmt.Sprintf("%s %s %d", event.User.Username, event.Verb, event.ResponseStatus.Code))
					}
				}
			}}
			h := mountedHost(t, config, test.access)
			for _, token := range []string{"reader", "stranger", ""} {
				h.do(http.MethodHead, path, token)
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("audited %q, want %q", got, test.want)
			}
		})
	}
}

func TestOpenRoutesCountAgainstTheHostsRateLimit(t *testing.T) {
	config := gatedConfig(t)
	config.MaxRequestsInFlight = 1
	h := mountedHost(t, config, discovery.AllowAll)
	entered := make(chan struct{})
	release := make(chan struct{})
	done := make(chan struct{})
	h.Handler.NonGoRestfulMux.HandleFunc("/slow", func(http.ResponseWriter, *http.Request) {
		close(entered)
		<-release
	})
	go func() {
		defer close(done)
		h.do(http.MethodGet, "/slow", "admin")
	}()
	<-entered
	h.expect(t, http.StatusTooManyRequests, http.MethodGet, discovery.JWKSPath, "")
	close(release)
	<-done
	h.expect(t, http.StatusOK, http.MethodGet, discovery.JWKSPath, "")
}

type notReader struct{}

func (notReader) Authorize(r *http.Request, _ string) error {
	if caller, ok := request.UserFrom(r.Context()); !ok || caller.GetName() == "reader" {
		return discovery.ErrForbidden
	}
	return nil
}

func TestAnotherAccessNarrowsWhatTheHostAllows(t *testing.T) {
	h := mountedHost(t, gatedConfig(t), notReader{})
	h.expect(t, http.StatusOK, http.MethodGet, discovery.JWKSPath, "admin")
	h.expect(t, http.StatusForbidden, http.MethodGet, discovery.JWKSPath, "reader")
	h.expect(t, http.StatusForbidden, http.MethodGet, discovery.JWKSPath, "stranger")
}

// SubjectAccessReview and admission ask the server's authorizer.
func TestOnlyTheChainSeesTheOpenedRoutes(t *testing.T) {
	config := gatedConfig(t)
	var inChain authorizer.Authorizer
	config.BuildHandlerChainFunc = func(inner http.Handler, c *genericapiserver.Config) http.Handler {
		inChain = c.Authorization.Authorizer
		return genericapiserver.DefaultBuildHandlerChain(inner, c)
	}
	h := mountedHost(t, config, discovery.AllowAll)

	for _, path := range []string{discovery.JWKSPath, "/metrics"} {
		read := authorizer.AttributesRecord{User: &user.DefaultInfo{Name: "stranger"}, Verb: "get", Path: path}
		if decision, _, _ := h.Authorizer.Authorize(context.Background(), read); decision == authorizer.DecisionAllow {
			t.Errorf("the server's own authorizer allows %s", path)
		}
		if got, want := inChain.ConditionsAwareAuthorize(context.Background(), read).IsAllow(), strings.HasPrefix(path, "/openid"); got != want {
			t.Errorf("the chain's conditions-aware answer for %s is %t, want %t", path, got, want)
		}
	}
}
