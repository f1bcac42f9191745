package fleet

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	edge    = "a/edge"
	edgeURL = "https://oidc.example/" + edge
	noKeys  = `{"keys":[]}`
)

// withRetainedKey is a running hub whose edge has one active key, which it returns, and one that is retained.
func withRetainedKey(t *testing.T) (*running, *harness.Key) {
	r := withTemplate(t)
	retained := r.put(edge)
	r.startFile(r.stored())
	pass(time.Second)
	active := r.put(edge)
	pass(time.Second)
	r.expect(edgeURL, retained, active)
	return r, active
}

// replica is another server with the same cluster and directory. It is yet to start.
func (r *running) replica() *running {
	return &running{t: r.t, dir: r.dir, cluster: r.cluster, templates: r.templates}
}

func (r *running) confirm(value string) {
	r.cluster.Annotate("a", "edge-sa", kube.ConfirmedAtAnnotation, value)
}

func (r *running) confirmAt(at time.Time) { r.confirm(at.Format(time.RFC3339)) }

// expectEdge checks what /status and the metrics say of the only issuer.
func (r *running) expectEdge(want status.State, lastSuccess time.Time, cause string) {
	r.t.Helper()
	issuer := r.Status("").Issuers[0]
	source := issuer.Sources[0]
	if issuer.State() != want || source.LastSuccess.Unix() != lastSuccess.Unix() || !strings.Contains(source.Error, cause) {
		r.t.Errorf("the issuer is %s with %+v, want %s, %s and %q", issuer.State(), source, want, lastSuccess, cause)
	}
	seconds := float64(max(source.LastSuccess.UnixMilli(), 0)) / 1000
	expectIn(r.t, r.metrics(), fmt.Sprintf("issuers %s = 1", want), fmt.Sprintf("seconds %s %s = %v\n", edgeURL, source.Name, seconds))
}

func TestAnEmptyKeySetInAnObjectWithdrawsRetainedKeysToo(t *testing.T) {
	empty := func(r *running) { r.putData(edge, []byte(noKeys), "") }
	for name, story := range map[string]func(*running){
		"while the server runs": empty,
		"while it is stopped": func(r *running) {
			r.stop()
			empty(r)
			r.startFile(r.stored())
		},
		"and then a restart while the cluster is down": func(r *running) {
			empty(r)
			pass(time.Second)
			r.stop()
			r.cluster.SetDown(true)
			r.startFile(r.stored())
		},
		"and then a restart with no state": func(r *running) {
			r.stop()
			empty(r)
			r.startFile(Config{})
		},
		"and then a bad key": func(r *running) {
			empty(r)
			r.putData(edge, nil, "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, _ := withRetainedKey(t)
				story(r)
				pass(5 * time.Second)
				r.expect(edgeURL)
				r.cluster.SetDown(false)
				first := r.put(edge)
				pass(time.Minute)
				r.expect(edgeURL, first)
				second := r.put(edge)
				pass(time.Minute)
				r.expect(edgeURL, first, second)
			})
		})
	}
}

func TestAWithdrawalCountsEvenIfNewKeysFollowAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, active := withRetainedKey(t)
		// The provider pauses after this change, so the next two are in one batch.
		r.put("b/other")
		synctest.Wait()
		r.putData(edge, []byte(noKeys), "")
		r.putData(edge, active.PublicPEM, "")
		pass(time.Second)
		r.expect(edgeURL, active)
		next := r.put(edge)
		pass(time.Second)
		r.expect(edgeURL, active, next)
	})
}

func TestWithdrawnKeysDoNotComeBackFromAReplicaOrAnOldRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := withRetainedKey(t)
		path := r.recordFiles()[0]
		old, _ := os.ReadFile(path)
		other := r.replica()
		other.startFile(r.stored())
		pass(time.Minute)
		other.stop()
		r.putData(edge, []byte(noKeys), "")
		pass(time.Second)
		key := r.put(edge)
		pass(time.Second)

		// This replica never sees the empty set.
		other.startFile(r.stored())
		pass(time.Minute)
		other.expect(edgeURL, key)
		harness.ReplaceFile(t, path, old)
		pass(time.Minute)
		r.expect(edgeURL, key)
		other.expect(edgeURL, key)
	})
}

func TestAWithdrawalCoversTheKeysOfARecordThatArrivesLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := withRetainedKey(t)
		r.stop()
		path := r.recordFiles()[0]
		old, _ := os.ReadFile(path)
		r.remove("state/" + path[len(r.path("state/")):])
		r.putData(edge, []byte(noKeys), "")
		r.startFile(r.stored())
		pass(time.Second)
		key := r.put(edge)
		pass(time.Second)
		harness.ReplaceFile(t, path, old)
		pass(time.Minute)
		r.expect(edgeURL, key)
	})
}

func TestOnlyAnObjectsEmptyKeySetWithdrawsKeys(t *testing.T) {
	for value, withdraws := range map[string]bool{
		"\ufeff{\r\n  \"keys\": [ ]\r\n}\r\n": true,

		"":                       false,
		"{}":                     false,
		`{"keys":null}`:          false,
		`{"keys":[{}]}`:          false,
		`{"keys":[],"kty":"EC"}`: false,
		`{"keys":[`:              false,
	} {
		synctest.Test(t, func(t *testing.T) {
			r := withTemplate(t, fromFile(blue, "blue.pub"))
			inFile := r.key("blue.pub")
			inObject := r.put(edge)
			r.startFile(Config{})
			pass(time.Second)
			r.write("blue.pub", []byte(noKeys))
			r.putData(edge, []byte(value), "")
			pass(time.Minute)
			r.expect(blue, inFile)
			if kept := r.serves(edgeURL, inObject) == nil; kept == withdraws || strings.Contains(r.events(), "InvalidKey") == withdraws {
				t.Errorf("after %q the key is kept: %t, with the Events %q", value, kept, r.events())
			}
		})
	}
}

func TestASilentEdgeIsDegradedAndKeepsItsKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		key := r.put(edge)
		confirmed := time.Now()
		r.confirmAt(confirmed)
		r.startFile(r.stored())
		pass(10*time.Minute - time.Second)
		r.expectEdge(status.Healthy, confirmed, "")
		pass(2 * time.Second)
		r.expectEdge(status.Degraded, confirmed, "silent since 2000-01-01T00:00:00Z")
		pass(time.Hour)
		r.expect(edgeURL, key)
		if strings.Count(r.log.String(), "silent since") != 1 || len(r.cluster.Events()) != 3 {
			t.Errorf("the Events are %q, and the log:\n%s", r.events(), r.log.String())
		}

		r.stop()
		r.startFile(Config{})
		pass(time.Second)
		r.expect(edgeURL, key)
		r.expectEdge(status.Degraded, confirmed, "silent since")
		r.cluster.SetDown(true)
		pass(time.Minute)
		r.expectEdge(status.Degraded, confirmed, "can't be watched")
		r.cluster.SetDown(false)
		confirmed = time.Now()
		r.confirmAt(confirmed)
		pass(time.Minute)
		r.expectEdge(status.Healthy, confirmed, "")
		expectIn(t, r.log.String(), "no longer unconfirmed")

		// A single run of publish removes the annotation.
		r.putData(edge, key.PublicPEM, "")
		pass(time.Hour)
		expectIn(t, r.metrics(), "issuers healthy = 1")
	})
}

func TestAHeartbeatInTheFutureCountsAsWhenItWasFirstSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		r.put(edge)
		r.startFile(Config{})
		pass(time.Second)
		seen := time.Now()
		r.confirmAt(seen.Add(time.Hour))
		// Lists, another change of the object and an edit of the template all show the annotation again.
		pass(6 * time.Minute)
		r.cluster.Annotate("a", "edge-sa", "other", "")
		r.templates = strings.Replace(objectTemplate, "key: key", "key: key, namespaces: [a]", 1)
		r.configure()
		pass(5 * time.Minute)
		r.expectEdge(status.Degraded, seen, "silent since")
		pass(50 * time.Minute)
		r.expectEdge(status.Degraded, seen, "silent since")
	})
}

func TestAHeartbeatMakesNeitherABadTimeNorABadKeyFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		key := r.put(edge)
		r.confirm("just now")
		r.startFile(Config{})
		pass(time.Second)
		r.expectEdge(status.Degraded, time.Time{}, `is "just now", which is not an RFC 3339 time`)
		expectIn(t, r.events(), "KeysUnconfirmed")

		r.putData(edge, nil, "")
		pass(time.Minute)
		lastGood := r.Status("").Issuers[0].Sources[0].LastSuccess
		r.confirmAt(time.Now())
		pass(time.Second)
		r.expectEdge(status.Degraded, lastGood, "is empty")
		r.expect(edgeURL, key)
	})
}

func TestARenewalCostsNoWriteAndNoLogLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := withRetainedKey(t)
		pass(time.Minute)
		written := func() string {
			record, _ := os.Stat(r.recordFiles()[0])
			return fmt.Sprint(record.ModTime(), r.log.String(), r.events())
		}
		before := written()
		description := r.Issuers()[0].config.Load()
		for range 10 {
			confirmed := time.Now()
			r.confirmAt(confirmed)
			pass(3 * time.Minute)
			r.expectEdge(status.Healthy, confirmed, "")
		}
		if written() != before || r.Issuers()[0].config.Load() != description {
			t.Errorf("the renewals changed the issuer, or changed\n%s\ninto\n%s", before, written())
		}
	})
}

func TestAnEditOfTheNameLeavesObjectsOutAndEndsNone(t *testing.T) {
	named := func(name string) string {
		return "{objects: {kind: Secret, name: " + name + ", key: key}, url: 'https://oidc.example/{namespace}/{name}'}"
	}
	for _, restart := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := withTemplate(t)
			edit := func(template string) {
				if restart {
					r.stop()
				}
				r.templates = template
				r.configure()
				if restart {
					r.startFile(r.stored())
				}
				pass(2 * time.Minute)
			}
			one := r.put("a/one")
			two := r.put("a/two")
			r.cluster.Put("a", "kube-root-ca.crt", one.PublicPEM, "")
			r.templates = strings.Replace(named("x"), "name: x, ", "", 1)
			r.configure()
			r.startFile(r.stored())
			pass(time.Second)
			r.expectCode(tenantURL("a/kube-root-ca.crt")+route.JWKSPath, http.StatusNotFound)

			edit(named("one-sa"))
			r.expect(tenantURL("a/one-sa"), one)
			r.expectCode(tenantURL("a/two-sa")+route.JWKSPath, http.StatusNotFound)
			edit(named("two-sa"))
			r.expectCode(tenantURL("a/one-sa")+route.JWKSPath, http.StatusNotFound)
			r.expect(tenantURL("a/two-sa"), two)

			r.stop()
			r.cluster.Delete("a", "two-sa")
			r.startFile(r.stored())
			pass(time.Second)
			r.expect(tenantURL("a/two-sa"))
			r.expectCode(tenantURL("a/one-sa")+route.JWKSPath, http.StatusNotFound)
		})
	}
}
