package jwks

import (
	"errors"
	"net"
	"net/http"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

func TestAServerIsNeverAskedSoonerForFailing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const interval = 10 * time.Second
		answer := func(retryAfter string) error {
			err := &fetch.StatusError{Code: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {retryAfter}}}
			return &fetch.RemoteError{Err: err, NotBefore: fetch.NotBefore(err)}
		}
		refused := &fetch.RemoteError{Err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}
		for name, c := range map[string]struct {
			err      error
			starting bool
			want     time.Duration
		}{
			"no Retry-After":            {answer(""), true, interval},
			"a short one":               {answer("1"), true, interval},
			"a long one":                {answer("60"), false, time.Minute},
			"a date":                    {answer(time.Now().Add(2 * time.Minute).UTC().Format(http.TimeFormat)), false, 2 * time.Minute},
			"an endless one":            {answer("99999999999999999999"), false, 10 * time.Minute},
			"a negative one":            {answer("-5"), false, interval},
			"a server that has stopped": {refused, false, interval},
			"one yet to start":          {refused, true, firstBackoff * 4 / 5},
			"a file":                    {errors.New("no such file"), false, firstBackoff * 4 / 5},
		} {
			if got := new(poller).nextDelay(c.err, interval, c.starting); got < c.want || got > c.want*5/4 {
				t.Errorf("%s: the next read is after %s, want %s or a little more", name, got, c.want)
			}
		}
	})
}
