package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func keysHistory(t *testing.T, server *harness.Server, flags ...string) harness.Result {
	t.Helper()
	return harness.Run(t, append([]string{"keys", "history", "--admin-address=" + server.AdminAddress}, flags...)...)
}

// awaitHistory waits for the changes of publishedIssuer, and returns its events.
func awaitHistory(t *testing.T, server *harness.Server, changes string) (events []history.Event) {
	t.Helper()
	server.Await(t, "the history "+changes, func() error {
		result := keysHistory(t, server, "--issuer="+publishedIssuer, "--output=json")
		var report history.Report
		if json.Unmarshal([]byte(result.Stdout), &report) != nil {
			return fmt.Errorf("%+v", result)
		}
		events = report.Issuers[0].Events
		var got []string
		for _, event := range events {
			got = append(got, string(event.Change))
		}
		if strings.Join(got, " ") != changes {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
	return events
}

func TestKeysHistoryTellsAnIssuersWholeLife(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"a directory", "ConfigMaps"} {
		for _, command := range []string{"serve", "publish"} {
			t.Run(command+" with "+store, func(t *testing.T) {
				t.Parallel()
				f := newEditedFleet(t)
				if store == "ConfigMaps" {
					api := harness.SharedAPIServer(t)
					namespace := newChartRelease(t, api).namespace
					f.flags = []string{"--state-namespace=" + namespace, "--kubeconfig=" + api.Kubeconfig(t, api.AdminToken)}
				}
				start := f.watch
				if command == "serve" {
					open := openServeFlags(t, harness.NewCA(t), publishedHost)
					start = func(flags ...string) *harness.Server { return f.serve(slices.Concat(open, flags)...) }
				}
				tellAnIssuersLife(t, f, start)
			})
		}
	}
}

func tellAnIssuersLife(t *testing.T, f *editedFleet, start func(flags ...string) *harness.Server) {
	old := harness.ECKey(t)
	stranger := harness.ECKey(t)
	keyFile := harness.KeyFile(t, old)
	entry := publishEntry("/blue", keyFile, "publishTo: blue", "keyRetention: 1h")
	f.write(entry)
	server := start()
	awaitHistory(t, server, "added")

	harness.ReplaceFile(t, keyFile, stranger.PublicPEM)
	changes := "added added retained"
	awaitHistory(t, server, changes)
	server.WaitForLog(t, fmt.Sprintf(`"event":"key_added","kid":%q,"fingerprint":%[1]q,"source":"file:%s"`, stranger.ID, keyFile))
	if got := server.Metric(t, `issuer_discovery_key_changes_total{change="added"}`); got != 1 {
		t.Errorf("%v keys count as added", got)
	}

	f.write(publishEntry("/blue", keyFile, "publishTo: blue", "keyRetention: 1h", fmt.Sprintf("revokedKeyIDs: [%q]", stranger.ID)))
	changes += " revoked"
	awaitHistory(t, server, changes)
	stopGracefully(t, server)
	f.write(entry)
	publishRun(t, harness.Command{Args: append([]string{"keys", "unrevoke", "--kid=" + stranger.ID}, f.flags...)}, 0)
	server = start(endLater)
	changes += " unrevoked added"
	awaitHistory(t, server, changes)

	f.write()
	changes += " issuer_removed"
	awaitHistory(t, server, changes)
	stopGracefully(t, server)
	server = start(endNow)
	events := awaitHistory(t, server, changes+" removed removed issuer_ended")

	at := func(when time.Time) harness.Result {
		return keysHistory(t, server, "--issuer="+publishedIssuer, "--at="+when.Format(time.RFC3339Nano))
	}
	expectPrinted(t, at(events[0].Time.Add(-time.Millisecond)), 1, "reaches back to")
	for _, c := range []struct {
		event   int
		printed []string
		keys    int
	}{
		{0, []string{old.ID + ` +active .*\*`, "already so when the history began"}, 1},
		{1, []string{old.ID + " +retained", stranger.ID + " +active .* file:"}, 2},
		{3, []string{old.ID + " +retained"}, 1},
		{len(events) - 1, []string{"had ended"}, 0},
	} {
		got := at(events[c.event].Time)
		expectPrinted(t, got, 0, c.printed...)
		if strings.Count(got.Stdout, "file:") != c.keys {
			t.Errorf("want %d keys after event %d:\n%s", c.keys, c.event, got.Stdout)
		}
	}
	expectPrinted(t, keysHistory(t, server), 0, "^ISSUER +TIME", `/lasting .*\* +added`, `/blue .* issuer_ended`)

	stopGracefully(t, server)
	forget := harness.Command{Args: append([]string{"keys", "forget", "--issuer=" + publishedIssuer}, f.flags...)}
	publishRun(t, forget, 0, ".history")
	expectPrinted(t, keysHistory(t, start(), "--issuer="+publishedIssuer), 1, "has no history of")
}

func TestKeysHistorySaysWhatIsWrongWithAQuestion(t *testing.T) {
	t.Parallel()
	flags := []string{"--service-account-issuer=" + publishedIssuer, publishKeyFlag(t, harness.ECKey(t))}
	server := harness.Serve(t, append(openServeFlags(t, harness.NewCA(t), publishedHost), flags...)...)
	awaitHistory(t, server, "added")
	expectPrinted(t, keysHistory(t, server), 0, "warning: the history begins anew at each start")
	expectPrinted(t, keysHistory(t, server, "--at=2026-03-17"), 2, "--at: .* give one with its zone")
	expectPrinted(t, keysHistory(t, server, "--at=2999-01-01T00:00:00Z"), 2, "is in the future")
	expectPrinted(t, keysHistory(t, server, "--at=24h", "--output=json"), 1, `"state": "unknown"`, "reaches back to")
	expectPrinted(t, harness.Run(t, "keys", "history", "--admin-address="+server.Address), 1, "not its --listen-address")
	if got := server.Admin(t, "/history?at=yesterday"); got.Code != http.StatusBadRequest {
		t.Errorf("a bad time gets %+v", got)
	}
}
