package destination

import (
	"bytes"
	"compress/gzip"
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

// Sweeper is a Store in which a writer that was killed may have left temporary files.
type Sweeper interface {
	// Sweep removes those that are beside a file.
	Sweep(ctx context.Context, name string)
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

// readBody returns nothing for a body that is too large to be ours.
func readBody(body io.ReadCloser) ([]byte, error) {
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, MaxObjectSize+1))
	if len(data) > MaxObjectSize {
		return nil, err
	}
	return data, err
}

// Unzip returns what a relying party would read from a body, which needn't be gzip. It returns nothing if that is too large to be ours.
func Unzip(body []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return body, nil
	}
	return readBody(reader)
}

// Whose fault a failure is. A store's error starts with one of these, if it can tell.
var (
	// ErrDenied is for a read that may have been refused only because the object is missing.
	ErrDenied = errors.New("access is denied")
	// ErrNoBucket is for a bucket that is missing, or in another region.
	ErrNoBucket = errors.New("there is no such bucket or container")
	// ErrChanged is for a write whose condition doesn't hold.
	ErrChanged = errors.New("another writer has changed it since it was read")

	errCredentials = errors.New("the credentials don't work")
	errPermission  = errors.New("permission is denied")
	errThrottled   = errors.New("the store is throttling requests")
	errUnavailable = errors.New("the store has failed")
)

// Fixes that are the same for every store.
const (
	slowDown   = "try again later, or raise --refresh-interval"
	tryAgain   = "try again later"
	oneWriter  = "run publish again, and give each destination one writer"
	makeBucket = "create the bucket, or correct its name"
)

// refusal returns one of the errors above, with the store's own words and a fix. Leave request IDs out of the detail, so that a
// lasting fault stays one message.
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
	for _, header := range []struct{ name, found, wanted string }{
		{"Content-Type", found.Headers.ContentType, wanted.Headers.ContentType},
		{"Cache-Control", found.Headers.CacheControl, wanted.Headers.CacheControl},
		{"Content-Encoding", found.Headers.ContentEncoding, wanted.Headers.ContentEncoding},
	} {
		if header.found != header.wanted {
			all = append(all, fmt.Sprintf("%s %.80q, not %q", header.name, header.found, header.wanted))
		}
	}
	return all
}
