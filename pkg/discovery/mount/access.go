package mount

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
)

// hostHasDecided is the handler's Access behind the server's filters.
type hostHasDecided struct{}

func (hostHasDecided) Authorize(*http.Request, string) error { return nil }

// isRead reports whether verb, a lower-case method, is one that the handler answers.
func isRead(verb string) bool {
	return slices.Contains([]string{"get", "head", "options"}, verb)
}

// openAuthenticator lets a request for a document go on as anonymous when the server can't name its
// caller, even where anonymous authentication is off.
type openAuthenticator struct {
	host    authenticator.Request
	handler *discovery.Handler
}

func (a openAuthenticator) AuthenticateRequest(r *http.Request) (*authenticator.Response, bool, error) {
	response, ok, err := a.host.AuthenticateRequest(r)
	if ok && err == nil {
		return response, true, nil
	}
	if _, ours := a.handler.Match(r.URL.Path); !ours || !isRead(strings.ToLower(r.Method)) {
		return response, ok, err
	}
	audiences, _ := authenticator.AudiencesFrom(r.Context())
	return &authenticator.Response{
		User:      &user.DefaultInfo{Name: user.Anonymous, Groups: []string{user.AllUnauthenticated}},
		Audiences: audiences,
	}, true, nil
}

// routeAuthorizer turns any read of a document into the question that the stock role answers:
// get, on the standard path.
type routeAuthorizer struct {
	authorizer.Authorizer
	handler *discovery.Handler
	open    bool
}

func (a routeAuthorizer) document(attributes authorizer.Attributes) (path string, ok bool) {
	if attributes.IsResourceRequest() || !isRead(attributes.GetVerb()) {
		return "", false
	}
	return a.handler.Match(attributes.GetPath())
}

func (a routeAuthorizer) Authorize(ctx context.Context, attributes authorizer.Attributes) (authorizer.Decision, string, error) {
	path, ours := a.document(attributes)
	switch {
	case !ours:
		return a.Authorizer.Authorize(ctx, attributes)
	case a.open:
		return authorizer.DecisionAllow, "issuer discovery is open to everyone", nil
	}
	return a.Authorizer.Authorize(ctx, authorizer.AttributesRecord{User: attributes.GetUser(), Verb: "get", Path: path})
}

func (a routeAuthorizer) ConditionsAwareAuthorize(
	ctx context.Context, attributes authorizer.Attributes,
) authorizer.ConditionsAwareDecision {
	if _, ours := a.document(attributes); ours {
		return authorizer.ConditionsAwareDecisionFromParts(a.Authorize(ctx, attributes))
	}
	return a.Authorizer.ConditionsAwareAuthorize(ctx, attributes)
}
