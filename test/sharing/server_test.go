package sharing

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/files"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/templates"
	"github.com/issuerdiscovery/issuer-discovery/internal/review"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

const (
	templateURL     = "https://objects.example/{namespace}/{name}"
	refreshInterval = 2 * time.Second
)

// server is one replica, across its restarts.
type server struct {
	name     string
	reviewer *review.Reviewer
	// stop is nil while it is down.
	stop func()
}

func (w *world) runningServers() []*server {
	return slices.DeleteFunc(slices.Clone(w.servers), func(s *server) bool { return s.stop == nil })
}

// start does what serve does.
func (w *world) start(s *server) {
	w.notef("%s starts", s.name)
	logger := slog.New(slog.DiscardHandler)
	file := &files.Configuration{Path: w.path("fleet.yaml"), Interval: refreshInterval, Logger: logger}
	list, _ := file.Load()
	if err := list.Errors(); err != nil {
		w.failf("%v", err)
	}
	issuers := testkeys.Must(fleet.New(fleet.Config{
		RefreshInterval: refreshInterval,
		MaxAge:          time.Minute,
		Access:          discovery.AllowAll,
		RemovalDelay:    time.Minute,
		Stores:          []state.Store{w.store},
		Provider:        record.Provider{Command: record.Serve, File: "fleet.yaml"},
		Logger:          logger,
	}))
	objects := templates.New(templates.Config{Connect: w.hub.Connect, Fleet: issuers, Logger: logger})
	s.reviewer = review.New(issuers, logger)
	s.reviewer.Apply(w.policies(), nil)

	ctx, cancel := context.WithCancel(context.Background())
	issuers.Start(ctx, objects.Load(list))
	var running sync.WaitGroup
	running.Go(func() { issuers.Run(ctx) })
	running.Go(func() { objects.Run(ctx) })
	running.Go(func() { file.Run(ctx, objects.Apply) })
	s.stop = func() {
		cancel()
		running.Wait()
	}
	synctest.Wait()
}

func (w *world) stop(s *server) {
	if s.stop != nil {
		s.stop()
		s.stop = nil
		// A watch that is still connecting ends by itself.
		time.Sleep(w.hub.ConnectDelay)
		synctest.Wait()
	}
}

// policies allow every cluster, and an entry at each URL that it has had.
func (w *world) policies() []config.Policy {
	rule := func(issuer, prefix string) config.PolicyRule {
		return config.PolicyRule{Issuer: issuerurl.Address(issuer), Namespace: config.Any, ServiceAccount: config.Any, UsernamePrefix: prefix}
	}
	rules := []config.PolicyRule{rule(templateURL, "{namespace}:{name}:")}
	for _, c := range w.clusters {
		for moves := range c.moves + 1 {
			rules = append(rules, rule(c.urlAfter(moves), c.prefix()))
		}
	}
	return []config.Policy{{Name: "all", Audiences: []string{fakeissuer.Audience}, Allow: rules}}
}

// review returns the status of the answer, and the prefix of the user's name.
func (s *server) review(token string) (code int, prefix string) {
	request := httptest.NewRequest(http.MethodGet, "/policies/all/auth", nil)
	request.Header.Set("Authorization", "Bearer "+token)
	response := httptest.NewRecorder()
	s.reviewer.ServeHTTP(response, request)
	prefix, _, _ = strings.Cut(response.Header().Get("X-Auth-Request-User"), "system:")
	return response.Code, prefix
}
