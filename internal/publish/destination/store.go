package destination

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
)

// MaxObjectSize is more than the most keys that an issuer may have take up.
const MaxObjectSize = 8 << 20

// Store holds one copy. Names are slash-separated, and have passed ValidName.
type Store interface {
	// Get returns nil for an object that is missing, and no body for one that is too large to be ours.
	Get(ctx context.Context, name string) (*Object, error)
	// Put fails with ErrChanged unless the condition holds.
	Put(ctx context.Context, name string, o Object, c Condition) error
}

// Object is a document in a copy.
type Object struct {
	Body []byte
	// Headers is nil where the store keeps none.
	Headers *Headers
	// Version is the store's name for what was read, such as an ETag.
	Version string
}

// Headers are those that an object is served with.
type Headers struct {
	ContentType, CacheControl, ContentEncoding string
	// Dropped is set if CacheControl is what the object was written with, and the store doesn't send it.
	Dropped bool
}

// Condition is what a write expects to replace. The zero value replaces anything.
type Condition struct {
	Absent  bool
	Version string
}

// Unchanged is the condition that an object is as it was read.
func Unchanged(found *Object) Condition {
	if found == nil {
		return Condition{Absent: true}
	}
	return Condition{Version: found.Version}
}

// ReadBody returns nothing for a body that is too large to be ours.
func ReadBody(body io.ReadCloser) ([]byte, error) {
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, MaxObjectSize+1))
	if len(data) > MaxObjectSize {
		return nil, err
	}
	return data, err
}

// Whose fault a failure is. A store's error starts with one of these, if it can tell.
var (
	errCredentials = errors.New("the credentials don't work")
	errPermission  = errors.New("permission is denied")
	// ErrDenied is for a read that may have been refused only because the object is missing.
	ErrDenied      = errors.New("access is denied")
	ErrNoBucket    = errors.New("there is no such bucket or container")
	errThrottled   = errors.New("the store is throttling requests")
	errUnavailable = errors.New("the store has failed")
	ErrChanged     = errors.New("another writer has changed it since it was read")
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

// Differences says, for people, how an object that was found isn't the wanted one.
func Differences(found *Object, wanted Object) (all []string) {
	if found == nil {
		return []string{"missing"}
	}
	if !bytes.Equal(found.Body, wanted.Body) {
		all = append(all, "different content")
	}
	if found.Headers == nil {
		return all
	}
	for _, header := range [][3]string{
		{"Content-Type", found.Headers.ContentType, wanted.Headers.ContentType},
		{"Cache-Control", found.Headers.CacheControl, wanted.Headers.CacheControl},
		{"Content-Encoding", found.Headers.ContentEncoding, wanted.Headers.ContentEncoding},
	} {
		if header[1] != header[2] {
			all = append(all, fmt.Sprintf("%s %.80q, not %q", header[0], header[1], header[2]))
		}
	}
	return all
}

// Sweeper is a Store in which a writer that was killed may have left temporary files.
type Sweeper interface {
	// Sweep removes those that are beside a file.
	Sweep(ctx context.Context, name string)
}
