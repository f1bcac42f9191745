package fleet

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/requestmetrics"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// serving is a handler and the issuers that it names.
type serving struct {
	urls []issuerurl.Address
	// handler is nil in publish, which answers no request for a document.
	handler *discovery.Handler
	// since is when it was made, and lastRequest is the Unix second of the last request for any URL.
	since       time.Time
	lastRequest atomic.Int64
	// perURL parallels urls, if there are several.
	perURL []urlUsage
	// override is the path of the jwks_uri, if one is given.
	override *route.Path
}

// urlUsage says when one of several URLs was last asked for.
type urlUsage struct {
	render.Issuer
	lastRequest atomic.Int64
}

func (i *Issuer) newServing(urls []issuerurl.Address) (*serving, error) {
	c := i.config.Load()
	documents := c.Documents()
	documents.Issuers = issuerurl.Strings(urls)
	rendered, err := render.New(documents)
	s := &serving{urls: urls, since: time.Now().UTC()}
	if c.JWKSURI != "" {
		s.override = new(rendered.Override)
	}
	if len(urls) > 1 {
		for _, issuer := range rendered.Issuers {
			s.perURL = append(s.perURL, urlUsage{Issuer: issuer})
		}
	}
	for _, warning := range s.warnings() {
		i.logger.Warn("the issuer can't work", "warning", warning)
	}
	common := &i.fleet.config
	if err != nil || common.Provider.Command == record.Publish {
		return s, err
	}
	s.handler, err = discovery.NewHandler(discovery.Config{
		Issuers:         documents.Issuers,
		TokenIssuer:     documents.TokenIssuer,
		JWKSURI:         c.JWKSURI,
		ExternalAddress: c.ExternalAddress,
		ExtraMetadata:   c.ExtraMetadata,
		MaxAge:          common.MaxAge,
		Access:          common.Access,
		Registerer:      requestmetrics.Registered{Registerer: common.Registerer, Metrics: i.fleet.requests},
	})
	return s, err
}

func (s *serving) update(keys jwks.Set) {
	if s.handler != nil {
		s.handler.Update(keys)
	}
}

func (s *serving) warnings() (warnings []string) {
	for _, url := range s.urls {
		warnings = append(warnings, issuerurl.Warnings(string(url))...)
	}
	return warnings
}

// noteRequest counts only requests for a document, so that scanners and health checks don't pass for relying parties.
func (s *serving) noteRequest(r *http.Request) {
	path := route.ParsePath(r.URL.Path)
	isOverride := s.override != nil && path == *s.override && path != route.Path{}
	if path.Suffix == "" && !isOverride {
		return
	}
	now := time.Now().Unix()
	s.lastRequest.Store(now)
	for n := range s.perURL {
		usage := &s.perURL[n]
		if path.Prefix == usage.Prefix && route.Hostname(r.Host) == usage.Hostname {
			usage.lastRequest.Store(now)
		}
	}
}

func (s *serving) describe(issuer *status.Issuer) {
	issuer.ServedSince = s.since
	issuer.LastRequest = timeOfRequest(s.lastRequest.Load())
	issuer.Warnings = append(issuer.Warnings, s.warnings()...)
	for n := range s.perURL {
		usage := &s.perURL[n]
		issuer.Requests = append(issuer.Requests, status.Requests{URL: usage.URL, LastRequest: timeOfRequest(usage.lastRequest.Load())})
	}
}

// timeOfRequest returns the zero time for 0.
func timeOfRequest(second int64) time.Time {
	if second == 0 {
		return time.Time{}
	}
	return time.Unix(second, 0).UTC()
}
