package fleet

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/files"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/templates"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

// runOnce returns what a single run of publish knows of a URL when it writes the copies.
func (r *running) runOnce(url string) status.Removed {
	list, _ := (&files.Configuration{Path: r.path("fleet.yaml"), Logger: r.logger()}).Load()
	c := r.stored()
	c.Provider = record.Provider{Command: record.Publish, File: "fleet.yaml", Once: true}
	r.create(c)
	objects := templates.New(templates.Config{Connect: r.cluster.Connect, Fleet: r.Fleet, Logger: r.logger()})
	r.Start(r.t.Context(), objects.Load(list))
	objects.Once(r.t.Context())
	removed, _ := r.Removed(issuerurl.Address(url))
	r.Flush(r.t.Context())
	pass(time.Minute)
	return removed
}

func TestASingleRunEndsAURLThatATemplateMightHaveHad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		url := tenantURL("a/blue")
		r := withTemplate(t, fromFile(url, "b"), fromFile(green, "g"))
		r.key("b")
		r.key("g")
		r.runOnce(url)

		r.configure(fromFile(green, "g"))
		if removed := r.runOnce(url); removed.URL != url || removed.Ended {
			t.Errorf("just after the edit it is %+v", removed)
		}
		pass(24 * time.Hour)
		if removed := r.runOnce(url); !removed.Ended {
			t.Errorf("a day later it is %+v", removed)
		}
	})
}
