package rbac

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
)

// documents are the paths that the cluster is asked about.
var documents = [...]string{discovery.ConfigurationPath, discovery.JWKSPath}

// verdict is the cluster's answer about one token.
type verdict struct {
	// rejected means that the token is not valid.
	rejected bool
	allowed  [len(documents)]bool
	// audiences are those of the token's that the cluster accepts.
	audiences []string
}

// reviewer posts the reviews that k8s.io/apiserver's webhook authenticator and authorizer do. Those
// report a rejected token as they do an outage, log every failure, and link in CEL and gRPC.
type reviewer struct {
	authentication, authorization rest.Interface
	audiences                     authenticator.Audiences
}

func newReviewer(cluster *rest.Config, audiences []string) (*reviewer, error) {
	config, client, err := kube.NewClient(cluster, input.MaxDocument)
	if err != nil {
		return nil, err
	}
	// Protobuf takes less of the apiserver's CPU than JSON does, and less of ours.
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	authentication, err := authenticationclient.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	authorization, err := authorizationclient.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	return &reviewer{authentication.RESTClient(), authorization.RESTClient(), slices.Clone(audiences)}, nil
}

// review asks about both documents, since a caller that wants one is about to want the other.
// No token stands for the anonymous user.
func (r *reviewer) review(ctx context.Context, token string) (verdict, error) {
	caller := authenticationv1.UserInfo{Username: user.Anonymous, Groups: []string{user.AllUnauthenticated}}
	var result verdict
	if token != "" {
		var answer authenticationv1.TokenReview
		question := authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: r.audiences}}
		if err := post(ctx, r.authentication, "tokenreviews", &question, &answer); err != nil {
			return verdict{}, err
		}
		// An authenticator that knows nothing of audiences says yes without naming one.
		wrongAudience := len(r.audiences) > 0 && len(r.audiences.Intersect(answer.Status.Audiences)) == 0
		if !answer.Status.Authenticated || wrongAudience {
			return verdict{rejected: true}, nil
		}
		caller = answer.Status.User
		result.audiences = answer.Status.Audiences
	}
	for i, path := range documents {
		allowed, err := r.mayGet(ctx, caller, path)
		if err != nil {
			return verdict{}, err
		}
		result.allowed[i] = allowed
	}
	return result, nil
}

func (r *reviewer) mayGet(ctx context.Context, caller authenticationv1.UserInfo, path string) (bool, error) {
	question := authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:                  caller.Username,
		UID:                   caller.UID,
		Groups:                caller.Groups,
		Extra:                 map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: path},
	}}
	for name, values := range caller.Extra {
		question.Spec.Extra[name] = authorizationv1.ExtraValue(values)
	}
	var answer authorizationv1.SubjectAccessReview
	if err := post(ctx, r.authorization, "subjectaccessreviews", &question, &answer); err != nil {
		return false, err
	}
	status := answer.Status
	if !status.Allowed && !status.Denied && status.EvaluationError != "" {
		return false, errors.New("the cluster's authorizer failed: " + status.EvaluationError)
	}
	return status.Allowed && !status.Denied, nil
}

// post doesn't retry, so that each review is paid for from a budget.
func post(ctx context.Context, client rest.Interface, resource string, question, answer runtime.Object) error {
	err := client.Post().Resource(resource).MaxRetries(0).Body(question).Do(ctx).Into(answer)
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("this server may not create %s; bind its account to the ClusterRole system:auth-delegator: %w", resource, err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the cluster refuses this server's own credentials; renew them: %w", err)
	}
	return fmt.Errorf("creating %s: %w", resource, err)
}

// retryAfter returns how long a cluster that is too busy has asked to be left alone, up to a minute.
func retryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	if apierrors.IsTooManyRequests(err) {
		seconds = max(seconds, 1)
	}
	return time.Duration(min(max(seconds, 0), 60)) * time.Second
}
