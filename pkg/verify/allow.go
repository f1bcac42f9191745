package verify

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

// Any stands for every namespace or every service account in a [Caller].
const Any = "*"

// Caller is a service account that may call.
type Caller struct {
	// Issuer is the URL of its cluster's issuer. It may be left out only if the verifier trusts no other.
	Issuer string
	// Namespace and ServiceAccount are names, or [Any].
	Namespace      string
	ServiceAccount string
}

func (c Caller) matches(identity Identity) bool {
	inCluster := c.Issuer == "" || c.Issuer == identity.Issuer
	inNamespace := c.Namespace == Any || c.Namespace == identity.Namespace
	return inCluster && inNamespace && (c.ServiceAccount == Any || c.ServiceAccount == identity.ServiceAccount.Name)
}

// Allow passes on only the requests that carry a valid bearer token of one of the callers. It answers 403 to any other
// service account, and otherwise as [Verifier.Middleware] does. next gets the caller from [FromContext].
//
// It is an error if there is no caller, or if one could match no token or those of several clusters.
func (v *Verifier) Allow(callers []Caller, next http.Handler) (http.Handler, error) {
	if len(callers) == 0 {
		return nil, errors.New("no caller is allowed; list at least one")
	}
	for n, caller := range callers {
		if err := v.checkCaller(caller); err != nil {
			return nil, fmt.Errorf("callers[%d] %w", n, err)
		}
	}
	callers = slices.Clone(callers)
	return v.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		identity, _ := FromContext(r.Context())
		if !slices.ContainsFunc(callers, func(caller Caller) bool { return caller.matches(identity) }) {
			http.Error(w, identity.Namespace+"/"+identity.ServiceAccount.Name+" is not allowed", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})), nil
}

func (v *Verifier) checkCaller(caller Caller) error {
	switch {
	case caller.Issuer == "" && len(v.issuers) > 1:
		return fmt.Errorf("has no Issuer, and each cluster has its own accounts; give one of %s", v.trusted)
	case caller.Issuer != "" && v.issuers[caller.Issuer] == nil:
		return fmt.Errorf("has the Issuer %s, which is not trusted; give one of %s", token.Quote(caller.Issuer), v.trusted)
	case caller.Namespace != Any && !token.IsNamespace(caller.Namespace):
		return fmt.Errorf("has the Namespace %s; give one namespace's name, or verify.Any", token.Quote(caller.Namespace))
	case caller.ServiceAccount != Any && !token.IsServiceAccount(caller.ServiceAccount):
		return fmt.Errorf("has the ServiceAccount %s; give one account's name, or verify.Any", token.Quote(caller.ServiceAccount))
	}
	return nil
}
