package destination

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

const retries = 2

// transient marks a failure that is worth a retry, and that the store's client hasn't retried itself.
type transient struct{ error }

func (e transient) Unwrap() error { return e.error }

// download is ReadBody for an answer, whose connection may drop.
func download(body io.ReadCloser) ([]byte, error) {
	data, err := ReadBody(body)
	if err != nil {
		return nil, transient{err}
	}
	return data, nil
}

// remote gives a cloud's store its time limit and its retries, and names the object in each error.
// The store returns an object's bytes and its Content-Encoding as they are stored.
type remote struct {
	Address
	Store
}

func (r remote) Get(ctx context.Context, name string) (found *Object, err error) {
	err = r.try(ctx, "reading", name, func(ctx context.Context) (err error) {
		found, err = r.Store.Get(ctx, name)
		return err
	})
	if err == nil && found != nil && found.Headers.ContentEncoding != "" {
		found.Body = unzip(found.Body)
	}
	return found, err
}

// unzip returns what a relying party would read. A body that isn't gzip stays as it is, so that it can still be repaired.
func unzip(body []byte) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return body
	}
	plain, err := ReadBody(reader)
	if err != nil {
		return body
	}
	return plain
}

// Put keeps its condition in each retry, so it can't undo what another has written meanwhile.
func (r remote) Put(ctx context.Context, name string, o Object, c Condition) error {
	err := r.try(ctx, "writing", name, func(ctx context.Context) error { return r.Store.Put(ctx, name, o, c) })
	if errors.Is(err, ErrChanged) {
		// The change may be this very write, if it was retried because its answer was lost.
		found, readErr := r.Get(ctx, name)
		if readErr == nil && len(Differences(found, o)) == 0 {
			return nil
		}
	}
	return err
}

func (r remote) try(ctx context.Context, doing, name string, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, fetch.Timeout)
	defer cancel()
	err := request(ctx)
	for range retries {
		if _, ok := errors.AsType[transient](err); !ok {
			break
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second): // Google allows one write of an object a second.
			err = request(ctx)
		}
	}
	// The URL's query may be a credential.
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s %s: no answer within the limit of %s: %w", doing, r.Locate(name), fetch.Timeout, err)
	}
	return fmt.Errorf("%s %s: %w", doing, r.Locate(name), err)
}
