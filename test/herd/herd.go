// Package herd sends many clients at a server at once, as relying parties come when a new key appears.
package herd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// Herd describes the clients. Each is Go's own with a transport to itself, and by default none tries a request again.
// They keep their connections open until all have finished.
type Herd struct {
	CA      *harness.CA
	Address string
	URL     string
	Clients int
	// Rounds is how many times each asks, one by default, with Pause in between. Each client adds its own part of Spread.
	Rounds        int
	Pause, Spread time.Duration
	// Streams is how many requests each makes at once in a round, one by default.
	Streams int
	// ProtocolErrorRetries is how often a request is sent again after a PROTOCOL_ERROR on its stream. In a burst on a
	// new connection, Go's client can acknowledge the server's limit on streams and then open one more. Go 1.26 tries
	// that request again by itself, and Go 1.27 doesn't.
	ProtocolErrorRetries int
	// Only is the one protocol that they speak, "h2" or "http/1.1". By default they offer both.
	Only string
	// Tokens, if set, has one for each client.
	Tokens []string
	// Header is sent with each request. With a Body that is a POST, which Go's client doesn't repeat by itself either.
	Header http.Header
	Body   string
	// Link is what lies between each client and the server.
	Link Link
}

// Result counts what happened to a herd.
type Result struct {
	Failed, Dials int
	Took          time.Duration
	// Err is the first failure.
	Err error
}

// Run returns when every request has been answered or has failed.
func (h Herd) Run() (result Result) {
	var dials atomic.Int64
	var mu sync.Mutex
	var clients sync.WaitGroup
	roots := h.CA.Pool()
	start := time.Now()
	for n := range h.Clients {
		transport := &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: roots}, Protocols: h.Protocols(), MaxConnsPerHost: 1,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				dials.Add(1)
				return h.Link.Dial(ctx, h.Address)
			},
		}
		defer transport.CloseIdleConnections()
		client := &http.Client{Transport: transport, Timeout: 2 * time.Minute}
		if h.Tokens != nil {
			client = harness.WithToken(client, h.Tokens[n])
		}
		pause := h.Pause + h.Spread*time.Duration(n)/time.Duration(h.Clients)
		for range max(h.Streams, 1) {
			clients.Go(func() {
				for round := range max(h.Rounds, 1) {
					time.Sleep(time.Duration(min(round, 1)) * pause)
					if err := h.askWithRetries(client); err != nil {
						mu.Lock()
						result.Failed++
						result.Err = cmp.Or(result.Err, err)
						mu.Unlock()
					}
				}
			})
		}
	}
	clients.Wait()
	result.Dials = int(dials.Load())
	result.Took = time.Since(start)
	return result
}

func (h Herd) askWithRetries(client *http.Client) error {
	for retries := 0; ; retries++ {
		err := h.Ask(context.Background(), client)
		if retries == h.ProtocolErrorRetries || !isProtocolError(err) {
			return err
		}
	}
}

func isProtocolError(err error) bool {
	var reset http2.StreamError
	return errors.As(err, &reset) && reset.Code == http2.ErrCodeProtocol
}

// Ask makes one of the herd's requests, and returns an error unless the answer is a success.
func (h Herd) Ask(ctx context.Context, client *http.Client) error {
	method := http.MethodGet
	if h.Body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, h.URL, strings.NewReader(h.Body))
	if err != nil {
		return err
	}
	maps.Copy(request.Header, h.Header)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	isCreated := method == http.MethodPost && response.StatusCode == http.StatusCreated
	if err == nil && response.StatusCode != http.StatusOK && !isCreated {
		return fmt.Errorf("%s answered %d: %s", h.URL, response.StatusCode, body)
	}
	return err
}

// Protocols returns those that the clients speak.
func (h Herd) Protocols() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP1(h.Only != "h2")
	protocols.SetHTTP2(h.Only != "http/1.1")
	return &protocols
}
