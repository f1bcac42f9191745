package token

import (
	"errors"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
)

// admissionGroups is the attestation that a token bound to a webhook configuration must carry.
const admissionGroups = "admissionReviewAPIGroups"

// checkClaims makes the checks that depend on the token alone, so a token that is in the cache has passed them.
func checkClaims(claims *Claims) error {
	private := &claims.Kubernetes
	switch {
	case claims.Expiry == nil:
		return &Refusal{ErrClaims, `no "exp"`, "an expiry time"}
	case private.Namespace == "" || private.ServiceAccount.Name == "" || private.ServiceAccount.UID == "":
		return &Refusal{ErrClaims, `no service account under "kubernetes.io"`, "its namespace, name and UID"}
	case !IsNamespace(private.Namespace) || !IsServiceAccount(private.ServiceAccount.Name):
		// A cluster's owner can sign anything, such as a name with a colon or a comma in it.
		account := Quote(private.Namespace + "/" + private.ServiceAccount.Name)
		return &Refusal{ErrClaims, "the service account " + account, "names that Kubernetes allows"}
	case boundToWebhook(claims) && len(private.Attestations[admissionGroups]) == 0:
		return &Refusal{ErrClaims, "a webhook configuration alone", "the attestation " + admissionGroups + " with it"}
	}
	return nil
}

func checkAudience(claims *Claims, audiences []string) error {
	if !slices.ContainsFunc(audiences, claims.Audience.Contains) {
		return &Refusal{ErrAudience, Quote(claims.Audience...), Quote(audiences...)}
	}
	return nil
}

func boundToWebhook(claims *Claims) bool {
	return claims.Kubernetes.ValidatingWebhook.Name != "" || claims.Kubernetes.MutatingWebhook.Name != ""
}

// checkTimes allows the minute of clock skew that kube-apiserver does.
func checkTimes(claims *Claims, now time.Time) error {
	err := claims.Validate(jwt.Expected{Time: now})
	if err == nil {
		return nil
	}
	current := timestamp.Format(now) + ", the time now"
	switch {
	case errors.Is(err, jwt.ErrExpired):
		return &Refusal{ErrExpired, "an expiry at " + timestamp.Format(claims.Expiry.Time()), "one after " + current}
	case errors.Is(err, jwt.ErrNotValidYet):
		return &Refusal{ErrNotYetValid, "a start at " + timestamp.Format(claims.NotBefore.Time()), "one before " + current}
	default:
		return &Refusal{ErrNotYetValid, "an issue time of " + timestamp.Format(claims.IssuedAt.Time()), "one before " + current}
	}
}

// IsNamespace reports whether Kubernetes allows a namespace that name.
func IsNamespace(name string) bool { return len(content.IsDNS1123Label(name)) == 0 }

// IsServiceAccount reports whether Kubernetes allows a service account that name.
func IsServiceAccount(name string) bool { return len(content.IsDNS1123Subdomain(name)) == 0 }

// User returns whose the claims are, as a TokenReview does. It spells out Kubernetes' names,
// because the package that has them imports all of k8s.io/api.
func User(claims *Claims) *user.DefaultInfo {
	private := &claims.Kubernetes
	extra := map[string][]string{}
	add := func(object Reference, nameKey, uidKey string) {
		if object.Name != "" {
			extra[nameKey] = []string{object.Name}
		}
		// A pod's token names a node that isn't registered without a UID.
		if object.Name != "" && object.UID != "" {
			extra[uidKey] = []string{object.UID}
		}
	}
	const domain = "authentication.kubernetes.io/"
	add(private.Pod, domain+"pod-name", domain+"pod-uid")
	add(private.Node, domain+"node-name", domain+"node-uid")
	add(private.ValidatingWebhook, domain+"validatingwebhookconfiguration-name", domain+"validatingwebhookconfiguration-uid")
	add(private.MutatingWebhook, domain+"mutatingwebhookconfiguration-name", domain+"mutatingwebhookconfiguration-uid")
	if claims.ID != "" {
		extra[user.CredentialIDKey] = []string{"JTI=" + claims.ID}
	}
	if boundToWebhook(claims) {
		extra["attestation.authentication.kubernetes.io/"+admissionGroups] = slices.Clone(private.Attestations[admissionGroups])
	}
	if len(extra) == 0 {
		extra = nil
	}
	return &user.DefaultInfo{
		Name:   "system:serviceaccount:" + private.Namespace + ":" + private.ServiceAccount.Name,
		UID:    private.ServiceAccount.UID,
		Groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + private.Namespace, user.AllAuthenticated},
		Extra:  extra,
	}
}
