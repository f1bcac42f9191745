package review

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	kind     = "TokenReview"
	apiGroup = "authentication.k8s.io"
	// The two versions have the same fields, in JSON and in protobuf.
	v1      = apiGroup + "/v1"
	v1beta1 = apiGroup + "/v1beta1"
)

// failure is a request that gets no review. It repeats nothing of the request, which may hold a token anywhere.
type failure struct {
	code    int32
	reason  metav1.StatusReason
	message string
}

// tokenReviewVersion returns the API version in what follows a policy's name, or nothing.
func tokenReviewVersion(path string) string {
	switch path {
	case "apis/" + v1 + "/tokenreviews":
		return v1
	case "apis/" + v1beta1 + "/tokenreviews":
		return v1beta1
	}
	return ""
}

// tokenReviewResponse is a TokenReview.
// Kubernetes' own type would leave out "authenticated": false, which shell scripts look for.
type tokenReviewResponse struct {
	metav1.TypeMeta
	Metadata struct{}                         `json:"metadata"`
	Spec     authenticationv1.TokenReviewSpec `json:"spec"`
	Status   struct {
		authenticationv1.TokenReviewStatus
		Authenticated bool `json:"authenticated"`
	} `json:"status"`
}

// serveTokenReview answers as kube-apiserver does, except that the user and groups have the rule's prefix,
// status.error has other words, spec.token isn't sent back, and the answer is JSON even to a request in protobuf.
func (r *Reviewer) serveTokenReview(w http.ResponseWriter, request *http.Request, p *policy, version string) verdict {
	asked, failed := readTokenReview(request)
	if failed != nil {
		failed.write(w)
		return verdict{result: badRequest, reason: errors.New(failed.message)}
	}
	audiences := p.Audiences
	if len(asked.Spec.Audiences) > 0 {
		audiences = intersect(asked.Spec.Audiences, p.Audiences)
	}
	v := r.review(request.Context(), p, asked.Spec.Token, audiences)
	a := tokenReviewResponse{TypeMeta: metav1.TypeMeta{Kind: kind, APIVersion: cmp.Or(asked.APIVersion, version)}}
	a.Spec.Audiences = asked.Spec.Audiences
	switch v.result {
	case allowed:
		a.Status.Authenticated = true
		a.Status.Audiences = v.audiences
		a.Status.User = authenticationv1.UserInfo{
			Username: v.user.Name,
			UID:      v.user.UID,
			Groups:   v.user.Groups,
			Extra:    map[string]authenticationv1.ExtraValue{},
		}
		for name, values := range v.user.Extra {
			a.Status.User.Extra[name] = values
		}
	case unauthenticated, forbidden:
		a.Status.Error = v.reason.Error()
	default:
		w.Header().Set("Retry-After", "1")
		(&failure{http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, v.reason.Error()}).write(w)
		return v
	}
	writeJSON(w, http.StatusCreated, &a)
	return v
}

func (f *failure) write(w http.ResponseWriter) {
	if f.code == http.StatusMethodNotAllowed {
		w.Header().Set("Allow", http.MethodPost)
	}
	writeJSON(w, int(f.code), &metav1.Status{
		TypeMeta: metaKind("Status"), Status: metav1.StatusFailure, Code: f.code, Reason: f.reason, Message: f.message,
	})
}

// writeJSON answers in JSON even to protobuf. Kubernetes' clients go by the answer's Content-Type.
func writeJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // It fails only when the client has gone.
}
