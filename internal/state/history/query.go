package history

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// clockSkew is how far ahead of the server's clock a client's or another replica's may be.
const clockSkew = time.Minute

// Query is what a client asks of /history.
type Query struct {
	// Issuer is a URL, or empty for all.
	Issuer issuerurl.Address
	// At asks for the keys at that time, in place of the events.
	At time.Time
}

// Encode returns the query as a URL has it.
func (q Query) Encode() string {
	values := url.Values{"issuer": {string(q.Issuer)}}
	if !q.At.IsZero() {
		values.Set("at", q.At.UTC().Format(time.RFC3339Nano))
	}
	return values.Encode()
}

// ParseQuery is the reverse of Encode. Its errors quote nothing of the query.
func ParseQuery(raw string, now time.Time) (Query, error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return Query{}, errors.New("the query is malformed; escape its values")
	}
	query := Query{Issuer: issuerurl.Address(values.Get("issuer"))}
	if !values.Has("at") {
		return query, nil
	}
	query.At, err = ParseTime(values.Get("at"), now)
	if err != nil {
		return Query{}, fmt.Errorf("at %w", err)
	}
	return query, nil
}

// ParseTime reads RFC 3339, also with a space or without seconds as keys prints it, or a duration before now. A time without a
// zone is refused, since the answer could be wrong by hours.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if ago, err := time.ParseDuration(strings.TrimPrefix(text, "-")); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	// A table marks some times with a star.
	text = strings.TrimSuffix(strings.Replace(strings.ToUpper(text), " ", "T", 1), "*")
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		t, err := time.Parse(layout, text)
		switch {
		case err != nil || t.Unix() < 0:
		case t.After(now.Add(clockSkew)):
			return time.Time{}, errors.New("is in the future; check the date and the zone")
		default:
			return t, nil
		}
	}
	return time.Time{}, errors.New("is not a time; give one with its zone, such as 2026-03-17T14:00:00Z, or how long ago, such as 36h")
}
