package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

// NewClient returns what client-go's typed clients are made from. They follow no redirect, read at most limit
// bytes of an answer, and return when a request's context ends. It makes no network call.
func NewClient(cluster *rest.Config, limit int64) (*rest.Config, *http.Client, error) {
	config, client, err := NewWatchClient(cluster)
	if err == nil {
		client.Transport = cancelOnContext(limitAnswers(client.Transport, limit))
	}
	return config, client, err
}

// NewWatchClient is NewClient for answers that don't end. It only refuses redirects.
func NewWatchClient(cluster *rest.Config) (*rest.Config, *http.Client, error) {
	if cluster == nil || cluster.Host == "" {
		return nil, nil, errors.New("the cluster's address is missing; give a rest.Config with a Host")
	}
	base, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return nil, nil, err
	}
	if base.Scheme != "https" {
		shown := sanitize.Redact(base.String())
		return nil, nil, fmt.Errorf("the cluster's address %q must be https, or anyone on the way could read tokens and forge answers", shown)
	}
	config := rest.CopyConfig(cluster)
	config.ContentType = runtime.ContentTypeJSON
	config.AcceptContentTypes = runtime.ContentTypeJSON
	config.WarningHandlerWithContext = rest.NoWarnings{}
	// Callers bound their own rate. client-go's limiter is one slow queue, in which the guard's known
	// callers would wait behind a flood.
	config.QPS = -1
	config.RateLimiter = nil
	if config.UserAgent == "" {
		config.UserAgent = "issuer-discovery"
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, nil, err
	}
	return config, &http.Client{Transport: refuseRedirects(transport)}, nil
}

// refuseRedirects refuses a redirect, which client-go would follow with its credentials and the token under review.
func refuseRedirects(next http.RoundTripper) fetch.RoundTripper {
	return func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err == nil && response.StatusCode/100 == 3 {
			_ = response.Body.Close()
			return nil, &fetch.StatusError{Code: response.StatusCode, Header: response.Header}
		}
		return response, err
	}
}

// ErrUnreadable is an answer that is too large, or is cut short.
var ErrUnreadable = errors.New("the response")

// limitAnswers refuses a body past the limit, which client-go would read to its end.
func limitAnswers(next http.RoundTripper, limit int64) fetch.RoundTripper {
	return func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		body, err := input.ReadAll(response.Body, limit)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
		}
		response.Body = io.NopCloser(bytes.NewReader(body))
		return response, nil
	}
}

// maxStuck is how many abandoned requests may still be running before new ones are refused.
const maxStuck = 16

var errStuck = errors.New("earlier requests are still waiting for credentials; check the kubeconfig's exec plugin")

// cancelOnContext returns when a request's context ends, which client-go doesn't while a credential plugin
// runs. The answers of next must need no closing.
func cancelOnContext(next http.RoundTripper) fetch.RoundTripper {
	var stuck atomic.Int32
	return func(request *http.Request) (*http.Response, error) {
		if stuck.Load() >= maxStuck {
			if request.Body != nil {
				_ = request.Body.Close()
			}
			return nil, errStuck
		}
		var response *http.Response
		var err error
		done := make(chan struct{})
		ctx := request.Context()
		go func() {
			defer close(done)
			response, err = next.RoundTrip(request) //nolint:bodyclose // It is the caller's, and in memory.
		}()
		select {
		case <-done:
			return response, err
		case <-ctx.Done():
			stuck.Add(1)
			go func() {
				<-done
				stuck.Add(-1)
			}()
			return nil, context.Cause(ctx)
		}
	}
}
