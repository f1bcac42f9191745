package fetch

import (
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"
)

// maxRetryAfter keeps one answer from hiding a rotation for long.
const maxRetryAfter = 10 * time.Minute

// RemoteError is the failure of a source that reads from a server. The server may be overloaded, so it must
// not be asked more often for having failed.
type RemoteError struct {
	Err error
	// NotBefore is when the server has said that it may be asked again, or zero.
	NotBefore time.Time
}

func (e *RemoteError) Error() string { return e.Err.Error() }
func (e *RemoteError) Unwrap() error { return e.Err }

// NotListening reports whether the failure came before any server was reached.
func (e *RemoteError) NotListening() bool {
	failure, ok := errors.AsType[*net.OpError](e.Err)
	return ok && failure.Op == "dial" && !failure.Timeout()
}

// NotBefore returns the time that an answer's Retry-After gives, or zero if err is no such answer.
func NotBefore(err error) time.Time {
	answer, ok := errors.AsType[*StatusError](err)
	if !ok {
		return time.Time{}
	}
	delay, ok := RetryAfter(answer.Header)
	if !ok {
		return time.Time{}
	}
	return time.Now().Add(min(delay, maxRetryAfter))
}

// RetryAfter reads that header in either form (RFC 9110, section 10.2.3). A date that has passed gives a negative delay.
func RetryAfter(header http.Header) (delay time.Duration, ok bool) {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second, true
	}
	date, err := http.ParseTime(value)
	return time.Until(date), err == nil
}
