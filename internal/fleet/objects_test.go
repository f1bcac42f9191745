package fleet

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/fakecluster"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const objectTemplate = "{objects: {kind: Secret, nameSuffix: -sa, key: key}, " +
	"url: 'https://oidc.example/{namespace}/{name}', keyRetention: 1h}"

func withTemplate(t *testing.T, entries ...string) *running {
	r := newRunning(t)
	r.cluster = fakecluster.New()
	r.templates = objectTemplate
	r.configure(entries...)
	return r
}

func tenantURL(name string) string { return "https://oidc.example/" + name }

// put writes a new key to the object NAMESPACE/NAME-sa.
func (r *running) put(name string) *harness.Key {
	key := harness.ECKey(r.t)
	r.putData(name, key.PublicPEM, "")
	return key
}

func (r *running) putData(name string, data []byte, revoked string) {
	namespace, name, _ := strings.Cut(name, "/")
	r.cluster.Put(namespace, name+"-sa", data, revoked)
}

func (r *running) freeRecords() []*state.Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.records.Free()
}

func (r *running) recordFiles() []string {
	names, _ := filepath.Glob(r.path("state/*" + state.IssuerSuffix + ".json"))
	return names
}

func (r *running) events() string { return strings.Join(r.cluster.Events(), "\n") }

func TestAnObjectHasAnIssuerFromItsCreationToItsDeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		r.startFile(r.stored())
		pass(time.Second)
		if err := r.Ready(); err != nil {
			t.Errorf("with no objects: %v", err)
		}
		r.cluster.Put("a", "ignored", harness.ECKey(t).PublicPEM, "")
		r.expectCode(tenantURL("a/blue")+route.JWKSPath, http.StatusNotFound)
		for range 5 {
			key := harness.ECKey(t)
			r.putData("a/blue", key.PrivatePEM, "")
			pass(time.Second)
			r.expect(tenantURL("a/blue"), key)
			if issuers := r.Status("").Issuers; len(issuers) != 1 || issuers[0].Object.String() != "Secret a/blue-sa" || len(r.recordFiles()) != 1 {
				t.Fatalf("%+v, with the records %q", issuers, r.recordFiles())
			}
			r.cluster.Delete("a", "blue-sa")
			pass(time.Second)
			r.expect(tenantURL("a/blue"))
		}
		if len(r.recordFiles())+len(r.freeRecords()) > 0 {
			t.Errorf("left behind: %q, %v", r.recordFiles(), r.freeRecords())
		}
	})
}

func TestABadObjectKeepsItsLastGoodKeysAndIsTold(t *testing.T) {
	var eleven []*harness.Key
	for range 11 {
		eleven = append(eleven, harness.ECKey(t))
	}
	reading, _ := jwks.Parse(eleven[0].PublicPEM)
	for cause, data := range map[string][]byte{
		"key ID past the limit": bytes.Replace(render.JWKS(reading.Keys), []byte(eleven[0].ID), []byte("<"), 1),
		"is empty":              nil, "limit of 32 KiB": make([]byte, 33<<10), "over the limit of 10": harness.PublicPEM(eleven...),
	} {
		synctest.Test(t, func(t *testing.T) {
			r := withTemplate(t)
			key := r.put("a/blue")
			other := r.put("b/blue")
			r.startFile(Config{})
			pass(time.Second)
			r.putData("a/blue", data, "")
			pass(time.Minute)
			r.expect(tenantURL("a/blue"), key)
			r.expect(tenantURL("b/blue"), other)
			for _, shown := range []string{r.events(), r.log.String(), fmt.Sprint(r.Status("").Issuers[0].Sources)} {
				expectIn(t, shown, "Secret a/blue-sa: key: ", cause)
			}
			expectIn(t, r.metrics(), "issuers degraded = 1")
			if len(r.cluster.Events()) != 1 {
				t.Errorf("the Events are %s", r.events())
			}
		})
	}
}

func TestAnEntryBeatsAnObjectForARoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		tenants := r.put("a/blue")
		operators := r.key("blue.pub")
		r.startFile(Config{})
		pass(time.Second)
		r.configure(fromFile(tenantURL("a/blue"), "blue.pub"))
		pass(2 * time.Second)
		r.expect(tenantURL("a/blue"), operators)
		expectIn(t, r.events(), "a/blue-sa IssuerRefused: its route oidc.example/a/blue/")
		expectIn(t, fmt.Sprint(r.Status("").Problems), "Secret a/blue-sa gets no issuer")
		expectIn(t, r.metrics(), "refused_objects = 1", "invalid_issuers = 0")
		r.configure()
		pass(2 * time.Second)
		r.expect(tenantURL("a/blue"), tenants)
	})
}

func TestANamespaceHasLimitsThatCostNoOtherAnything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		key := harness.ECKey(t)
		other := r.put("b/blue")
		for n := range 5200 {
			r.putData(fmt.Sprint("a/n", n), key.PublicPEM, "")
		}
		r.putData("b/long", key.PublicPEM, strings.Repeat("x ", 200))
		r.startFile(Config{})
		pass(20 * time.Second)
		r.expect(tenantURL("b/blue"), other)
		r.expectCode(tenantURL("b/long")+route.JWKSPath, http.StatusNotFound)
		expectIn(t, r.events(), "LimitExceeded: its namespace is at the limit of 5,000 issuers", "b/long-sa LimitExceeded: its annotation")
		turn := slices.IndexFunc(r.cluster.Events(), func(e string) bool { return strings.HasPrefix(e, "b/") })
		if len(r.Issuers()) != 5001 || turn > 20 {
			t.Errorf("%d issuers, and the other namespace's Event came after %d", len(r.Issuers()), turn)
		}
	})
}

func TestBeforeTheFirstListAnAddressUnderATemplateIs503(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t, fromFile(blue, "blue.pub"))
		r.key("blue.pub")
		r.cluster.SetDown(true)
		r.startFile(Config{})
		pass(29 * time.Second)
		r.expectCode(tenantURL("a/b")+route.ConfigurationPath, http.StatusServiceUnavailable)
		r.expectCode(tenantURL("a/b/c")+route.ConfigurationPath, http.StatusNotFound)
		expectIn(t, fmt.Sprint(r.Ready()), "waiting for the first list of Secrets in all namespaces", "the cluster is down")
		expectIn(t, r.metrics(), "failing_watches = 1")
		pass(3 * time.Second)
		if r.Ready() != nil || strings.Count(r.log.String(), "the cluster is down") != 1 {
			t.Errorf("%v, with the log:\n%s", r.Ready(), r.log.String())
		}
		r.cluster.SetDown(false)
		pass(15 * time.Second)
		r.expectCode(tenantURL("a/b")+route.ConfigurationPath, http.StatusNotFound)
		expectIn(t, r.metrics(), "failing_watches = 0")
	})
}

func TestAnObjectThatWentWhileNoServerRanIsNotServedAndLosesItsRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		r.put("a/blue")
		r.startFile(r.stored())
		pass(time.Second)
		r.stop()
		r.cluster.Delete("a", "blue-sa")
		r.cluster.ConnectDelay = time.Second
		r.startFile(r.stored())
		pass(time.Second / 2)
		r.expectCode(tenantURL("a/blue")+route.JWKSPath, http.StatusServiceUnavailable)
		pass(time.Second)
		if len(r.recordFiles()) > 0 || strings.Count(r.log.String(), "objects changed") != 1 {
			t.Errorf("%q, with the log:\n%s", r.recordFiles(), r.log.String())
		}
	})
}

func TestARecordThatAnotherReplicaLeftBehindIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		r.put("a/blue")
		r.startFile(r.stored())
		pass(time.Second)
		path := r.recordFiles()[0]
		content, _ := os.ReadFile(path)
		r.cluster.Delete("a", "blue-sa")
		pass(time.Second)
		harness.ReplaceFile(t, path, content)
		// For now it could be that of an object which the other has seen first.
		pass(30 * time.Second)
		if len(r.recordFiles()) != 1 || len(r.Issuers()) > 0 {
			t.Errorf("%q, and %d issuers", r.recordFiles(), len(r.Issuers()))
		}
		pass(time.Minute)
		if len(r.recordFiles()) > 0 {
			t.Errorf("%q", r.recordFiles())
		}
	})
}

func TestATemplateIsEditedLiveWithoutLosingKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t, fromFile(blue, "blue.pub"))
		r.key("blue.pub")
		old := r.put("a/blue")
		r.startFile(r.stored())
		pass(time.Second)
		key := r.put("a/blue")
		edit := func(oldAndNew ...string) {
			r.templates = strings.NewReplacer(oldAndNew...).Replace(objectTemplate)
			r.configure(fromFile(blue, "blue.pub"))
			pass(15 * time.Second)
		}
		for _, broken := range [][]string{{"{name}", "{nameless}"}, {"Secret", "Secrets"}, {"/{namespace}", ""}} {
			edit(broken...)
			r.expect(tenantURL("a/blue"), old, key)
			expectIn(t, r.metrics(), "invalid_issuers = 1")
		}
		r.cluster.SetDown(true)
		edit("key: key", "key: key, namespaces: [a]")
		r.expect(tenantURL("a/blue"), old, key)
		r.cluster.SetDown(false)
		edit("oidc.example", "oidc.example/moved")
		r.expect(tenantURL("moved/a/blue"), old, key)
		edit(objectTemplate, "")
		r.expectCode(tenantURL("a/blue")+route.JWKSPath, http.StatusNotFound)
		edit()
		r.expect(tenantURL("a/blue"), old, key)
	})
}

func TestAWatchThatBreaksIsReportedWithoutItsMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		key := r.put("a/blue")
		r.startFile(Config{})
		pass(time.Second)
		r.cluster.BreakWatches("a part of a Secret")
		pass(5 * time.Second)
		r.expect(tenantURL("a/blue"), key)
		expectIn(t, r.log.String(), "the watch broke with 500", "watched again")
		if strings.Contains(r.log.String(), "part of a Secret") {
			t.Error(r.log.String())
		}
	})
}

func TestAKeyThatWasThereAtTheStartMayStillBeOlderAfterAnEditOfItsTemplate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		r.put("a/blue")
		r.startFile(r.stored())
		pass(2 * time.Second)
		r.templates = strings.NewReplacer("kind: Secret,", "kind: Secret, namespaces: [a],", "1h", "2h").Replace(objectTemplate)
		r.configure()
		pass(3 * time.Second)
		if key := r.Status("").Issuers[0].Keys[0]; !key.MayBeOlder {
			t.Errorf("got %+v", key)
		}
	})
}
