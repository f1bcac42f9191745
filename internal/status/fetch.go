package status

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
)

// The limits of one report, which leave room for the most issuers that a server may have.
const (
	fetchTimeout  = time.Minute
	maxReportSize = 512 << 20
	maxCauseSize  = 300
)

// Fetch asks the admin listener at address about one issuer, or all if issuer is empty.
func Fetch(ctx context.Context, address, issuer string) (Report, error) {
	target := url.URL{Scheme: "http", Host: address, Path: "/status", RawQuery: url.Values{"issuer": {issuer}}.Encode()}
	return fetch(ctx, target, Kind, func(r Report) (kind, version string) { return r.Kind, r.APIVersion })
}

// FetchHistory asks the admin listener at address for a history.
func FetchHistory(ctx context.Context, address string, query history.Query) (history.Report, error) {
	target := url.URL{Scheme: "http", Host: address, Path: "/history", RawQuery: query.Encode()}
	return fetch(ctx, target, history.Kind, func(r history.Report) (kind, version string) { return r.Kind, r.APIVersion })
}

func fetch[T Report | history.Report](ctx context.Context, target url.URL, kind string, typeOf func(T) (kind, version string)) (T, error) {
	var none, report T
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return none, err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return none, fmt.Errorf("%w; give the server's --admin-address, or for a pod run kubectl port-forward first", err)
	}
	defer response.Body.Close()
	if isRefusal(response) {
		cause, _ := io.ReadAll(io.LimitReader(response.Body, maxCauseSize))
		return none, fmt.Errorf("%s answered %d: %q", target.Host, response.StatusCode, strings.TrimSpace(string(cause)))
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxReportSize)).Decode(&report)
	gotKind, version := typeOf(report)
	if response.StatusCode != http.StatusOK || err != nil || gotKind != kind {
		const format = "%s answered %d without a %s report; give the server's --admin-address, not its --listen-address"
		return none, fmt.Errorf(format, target.Host, response.StatusCode, strings.ToLower(kind))
	}
	if version != config.APIVersion {
		return none, fmt.Errorf("the report has version %.80q and this release reads %s; use the server's release", version, config.APIVersion)
	}
	return report, nil
}

// isRefusal reports whether an admin listener says why it has no report. A TLS port's 400 has no Content-Type.
func isRefusal(response *http.Response) bool {
	hasCause := strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain")
	return hasCause && (response.StatusCode == http.StatusBadRequest || response.StatusCode == http.StatusServiceUnavailable)
}
