package templates_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/templates"
)

func TestAFailingWatchIsNamedByItsKindItsNamespaceAndItsCause(t *testing.T) {
	forbidden := func(request) *http.Response { return failure(http.StatusForbidden, metav1.StatusReasonForbidden) }
	inWatches := func(f fault) fault {
		return func(r request) *http.Response {
			if !r.watch {
				return nil
			}
			return f(r)
		}
	}
	broken := func(request) *http.Response {
		return answer(http.StatusOK, encode(event{watch.Error, status(http.StatusInternalServerError, metav1.StatusReasonInternalError)}))
	}
	for name, c := range map[string]struct {
		fault fault
		down  bool
		cause string
	}{
		"an outage":         {down: true, cause: "connection refused"},
		"a forbidden list":  {fault: forbidden, cause: "Forbidden; grant list and watch on Secrets there"},
		"a forbidden watch": {fault: inWatches(forbidden), cause: "Forbidden; grant list and watch on Secrets there"},
		"a broken watch":    {fault: inWatches(broken), cause: "the watch broke with 500 InternalError"},
		"no list":           {fault: func(request) *http.Response { return success("{}") }, cause: "the cluster's answer isn't a list"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := newAPIServer(false)
				server.setDown(c.down)
				server.setFault(c.fault)
				file := strings.Replace(templateFile, "key: key", "key: key, namespaces: [tenant]", 1)
				entries, err := config.Parse("fleet.yaml", []byte(file))
				if err != nil {
					t.Fatal(err)
				}
				var fleet recorder
				var log strings.Builder
				logger := slog.New(slog.NewTextHandler(&log, nil))
				objects := templates.New(templates.Config{Connect: server.connect, Fleet: &fleet, Logger: logger})
				objects.Load(config.Admit(entries, nil, nil))
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				objects.Run(ctx)
				pass(time.Minute)

				want := "Secrets in the namespace tenant can't be watched, so their issuers stay as they are: " + c.cause
				reported := slices.ContainsFunc(fleet.lists, func(list applied) bool {
					return strings.Contains(fmt.Sprint(list.Unwatched), want)
				})
				if !reported || !strings.Contains(log.String(), want) {
					t.Errorf("reported to the fleet: %t; the log:\n%s", reported, &log)
				}
			})
		})
	}
}
