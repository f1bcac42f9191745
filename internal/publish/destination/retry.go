package destination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

// retryBackoff makes three tries. Google allows one write of an object a second.
var retryBackoff = wait.Backoff{Duration: time.Second, Steps: 3}

// transient marks a failure that is worth a retry, and that the store's client hasn't retried itself.
type transient struct{ error }

func (e transient) Unwrap() error { return e.error }

// download is readBody for an answer, whose connection may drop.
func download(body io.ReadCloser) ([]byte, error) {
	data, err := readBody(body)
	if err != nil {
		return nil, transient{err}
	}
	return data, nil
}

// remote gives a cloud's store its time limit and its retries, and names the object in each error.
// The store returns an object's bytes and its Content-Encoding as they are stored.
type remote struct {
	Address
	store Store
}

func (r remote) Get(ctx context.Context, name string) (found *Object, err error) {
	err = retry(ctx, "reading", r.Locate(name), func(ctx context.Context) (err error) {
		found, err = r.store.Get(ctx, name)
		return err
	})
	if err != nil || found == nil || found.Headers.ContentEncoding == "" {
		return found, err
	}
	// A body that can't be unzipped stays as it is, so that it can still be repaired.
	if plain, err := Unzip(found.Body); err == nil {
		found.Body = plain
	}
	return found, nil
}

// Put keeps its condition in each retry, so it can't undo what another has written meanwhile.
func (r remote) Put(ctx context.Context, name string, o Object, c Condition) error {
	err := retry(ctx, "writing", r.Locate(name), func(ctx context.Context) error { return r.store.Put(ctx, name, o, c) })
	if errors.Is(err, ErrChanged) {
		// The change may be this very write, if it was retried because its answer was lost.
		found, readErr := r.Get(ctx, name)
		if readErr == nil && len(Differences(found, o)) == 0 {
			return nil
		}
	}
	return err
}

// retry repeats a request after a transient failure, within one time limit. Its error starts with what was being done to the target.
func retry(ctx context.Context, doing, target string, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, fetch.Timeout)
	defer cancel()
	var requestErr error
	waitErr := wait.ExponentialBackoffWithContext(ctx, retryBackoff, func(ctx context.Context) (done bool, _ error) {
		requestErr = request(ctx)
		_, isTransient := errors.AsType[transient](requestErr)
		return !isTransient, nil
	})
	err := cmp.Or(requestErr, waitErr)
	// The URL's query may be a credential.
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s %s: no answer within the limit of %s: %w", doing, target, fetch.Timeout, err)
	}
	return fmt.Errorf("%s %s: %w", doing, target, err)
}
