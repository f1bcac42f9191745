package publish

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// maxObjectSize is more than the most keys that an issuer may have take up.
const maxObjectSize = 8 << 20

// store holds one copy. Names are slash-separated, and have passed validName.
type store interface {
	// get returns nil for an object that is missing, and no body for one that is too large to be ours.
	get(ctx context.Context, name string) (*object, error)
	// put fails with errChanged unless the condition holds.
	put(ctx context.Context, name string, o object, c condition) error
}

// object is a document in a copy.
type object struct {
	body []byte
	// headers is nil where the store keeps none.
	headers *headers
	// version is the store's name for what was read, such as an ETag.
	version string
}

type headers struct {
	contentType, cacheControl, contentEncoding string
	// dropped is set if cacheControl is what the object was written with, and the store doesn't send it.
	dropped bool
}

// condition is what a write expects to replace. The zero value replaces anything.
type condition struct {
	absent  bool
	version string
}

// unchanged is the condition that an object is as it was read.
func unchanged(found *object) condition {
	if found == nil {
		return condition{absent: true}
	}
	return condition{version: found.version}
}

// readBody returns nothing for a body that is too large to be ours.
func readBody(body io.ReadCloser) ([]byte, error) {
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxObjectSize+1))
	if len(data) > maxObjectSize {
		return nil, err
	}
	return data, err
}

// Whose fault a failure is. A store's error starts with one of these, if it can tell.
var (
	errCredentials = errors.New("the credentials don't work")
	errPermission  = errors.New("permission is denied")
	// errDenied is for a read that may have been refused only because the object is missing.
	errDenied      = errors.New("access is denied")
	errNoBucket    = errors.New("there is no such bucket or container")
	errThrottled   = errors.New("the store is throttling requests")
	errUnavailable = errors.New("the store has failed")
	errChanged     = errors.New("another writer has changed it since it was read")
)

// Fixes that are the same for every store.
const (
	slowDown   = "try again later, or raise --refresh-interval"
	tryAgain   = "try again later"
	oneWriter  = "run publish again, and give each destination one writer"
	makeBucket = "create the bucket, or correct its name"
)

// refusal leaves out request IDs, so that a lasting fault stays one message.
func refusal(cause error, detail, fix string) error {
	return fmt.Errorf("%w: %.400q; %s", cause, detail, fix)
}
