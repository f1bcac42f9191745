package server

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestAHandlersDetailsAreLoggedAsBoundedTextWithNoToken(t *testing.T) {
	token := fakeissuer.Token(t, harness.ECKey(t), "https://a.example", nil)
	for detail, want := range map[string]string{
		"a\n\x1b[2J":              `a\n\x1b[2J`,
		"a:" + token:              "a:[redacted]",
		strings.Repeat("a", 5000): strings.Repeat("a", maxDetailText),
	} {
		var log bytes.Buffer
		handler := DetailedHandler(func(http.ResponseWriter, *http.Request) []slog.Attr { return []slog.Attr{slog.String("user", detail)} })
		logged := logRequests(slog.New(slog.NewJSONHandler(&log, nil)), "reviews", handler)
		logged.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
		var line struct{ User string }
		if err := json.Unmarshal(log.Bytes(), &line); err != nil || line.User != want {
			t.Errorf("got %q, %v; want %q", line.User, err, want)
		}
	}
}
