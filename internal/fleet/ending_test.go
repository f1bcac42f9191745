package fleet

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/ending"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
)

const (
	red = "https://oidc.example/red"
	// shortDelay keeps the fake clock from having to poll files for hours.
	shortDelay = time.Minute
)

var blueEntry, greenEntry, redEntry = fromFile(blue, "b"), fromFile(green, "g"), fromFile(red, "r")

// startWith runs some entries, whose key files are b, g and r, with a store and the short delay.
func (r *running) startWith(store state.Store, entries ...string) {
	r.t.Helper()
	r.configure(entries...)
	c := Config{RemovalDelay: shortDelay, RefreshInterval: time.Second}
	if store != nil {
		c.Stores = []state.Store{store}
	}
	r.startFile(c)
	pass(2 * time.Second)
}

func withKeyFiles(t *testing.T) (*running, state.Store) {
	r := newRunning(t)
	for _, name := range []string{"b", "g", "r"} {
		r.key(name)
	}
	return r, state.Directory(r.path("state"))
}

func (r *running) edit(entries ...string) {
	r.configure(entries...)
	pass(2 * time.Second)
}

func (r *running) expectRemoved(url string) {
	r.t.Helper()
	r.expectCode(url+route.JWKSPath, http.StatusNotFound)
	r.expectCode(url+route.ConfigurationPath, http.StatusNotFound)
}

func (r *running) expectEnded(url string) {
	r.t.Helper()
	r.expect(url)
	r.expectCode(url+route.ConfigurationPath, http.StatusOK)
}

func TestARemovedEntryEndsAfterTheDelayAcrossRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, store := withKeyFiles(t)
		const keys = "https://keys.example/blue.json"
		const formerKeys = "https://keys.example/former.json"
		r.startWith(store, blueEntry+", jwksURI: '"+formerKeys+"'", greenEntry)
		r.edit(blueEntry+", hosts: [svc], jwksURI: '"+keys+"', extraMetadata: {tier: prod}", greenEntry)
		r.edit(greenEntry)
		r.expectRemoved(blue)
		expectIn(t, r.log.String(), "an issuer is removed", "endsAt=2000-01-01T00:01:0")
		expectIn(t, fmt.Sprint(r.Status("").Warnings), blue+" is removed, and ends at 2000-01-01T00:01:0")

		pass(shortDelay / 2)
		r.stop()
		r.startWith(store, greenEntry)
		r.expectRemoved(blue)
		pass(shortDelay / 2)
		for range 2 {
			for _, address := range []string{blue + route.JWKSPath, keys, formerKeys, "https://svc/blue" + route.JWKSPath} {
				got := r.get(address)
				if got.Body.String() != `{"keys":[]}` || got.Header().Get("Cache-Control") != "public, max-age=10" {
					t.Errorf("%s answers %v", address, got)
				}
			}
			expectIn(t, r.get(blue+route.ConfigurationPath).Body.String(), `"issuer":"`+blue+`"`, keys, `"tier":"prod"`)
			r.stop()
			r.startWith(store, greenEntry)
		}
	})
}

func TestAnEndedIssuerIsNeitherDownNorASigner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := withKeyFiles(t)
		r.startWith(nil, fromFile("https://blue.example", "b"), greenEntry)
		r.edit(greenEntry)
		pass(shortDelay)
		r.expectEnded("https://blue.example")
		_, signs := r.Signer("https://blue.example", "")
		report := r.Status("")
		if signs || !report.OK() || len(report.Warnings) > 0 || strings.Contains(r.metrics(), "blue.example") {
			t.Errorf("it signs: %t, with %+v and:\n%s", signs, report, r.metrics())
		}
		expectIn(t, r.metrics(), "issuers down = 0", "requests_total 200 jwks = 1")
		if !slices.Contains(r.Hostnames(), "blue.example") {
			t.Errorf("it would lose its certificate, with the hosts %q", r.Hostnames())
		}
	})
}

func TestAnIssuerThatReturnsHasItsAddressAtOnceAndANewDelayNextTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, store := withKeyFiles(t)
		key := r.key("b")
		r.startWith(store, blueEntry, greenEntry)
		for _, away := range []time.Duration{shortDelay * 3 / 4, shortDelay * 3 / 4, 2 * shortDelay, shortDelay / 2} {
			r.edit(greenEntry)
			pass(away)
			if away < shortDelay {
				r.expectRemoved(blue)
			} else {
				r.expectEnded(blue)
			}
			r.edit(blueEntry, greenEntry)
			r.expect(blue, key)
		}
	})
}

func TestADroppedURLEndsWithoutLeadingToItsIssuersKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, store := withKeyFiles(t)
		key := r.key("b")
		const keys = "https://keys.example/blue.json"
		entry := blueEntry + ", jwksURI: '" + keys + "'"
		r.startWith(store, entry+", additionalURLs: ['"+red+"']")
		r.stop()
		r.startWith(store, entry)
		pass(shortDelay)
		r.expectEnded(red)
		r.expect(blue, key)
		expectIn(t, r.get(keys).Body.String(), key.ID)
		expectIn(t, r.get(red+route.ConfigurationPath).Body.String(), `"jwks_uri":"`+red+route.JWKSPath+`"`)
	})
}

func TestAnEntryThatIsBeingPutBackDoesNotEndWhileItIsInvalid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := withKeyFiles(t)
		r.startWith(nil, blueEntry, greenEntry, redEntry)
		r.edit(greenEntry)
		r.edit(greenEntry, blueEntry+", typo: 1")
		pass(2 * shortDelay)
		r.expectRemoved(blue)
		r.expectEnded(red)
		r.edit(greenEntry)
		r.expectEnded(blue)
	})
}

func TestNothingEndsByDelayWhileNoOtherProcessCanObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, store := withKeyFiles(t)
		r.configure(blueEntry, greenEntry)
		r.startWith(awayStore{store, time.Now().Add(3 * shortDelay)}, blueEntry, greenEntry)
		r.edit(greenEntry)
		pass(2 * shortDelay)
		r.expectRemoved(blue)
		pass(shortDelay + 10*time.Second)
		r.expectEnded(blue)
	})
}

func TestAStartEndsNoIssuerOfAnotherFleet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, store := withKeyFiles(t)
		r.startWith(store, blueEntry, greenEntry)
		r.stop()
		r.startWith(store, redEntry)
		pass(2 * shortDelay)
		r.expectRemoved(blue)
		r.stop()
		// It takes over one entry of the other fleet.
		r.startWith(store, redEntry, greenEntry)
		pass(2 * shortDelay)
		r.expectRemoved(blue)
		if strings.Contains(r.log.String(), "an issuer is removed") {
			t.Errorf("the log has:\n%s", r.log.String())
		}
	})
}

func TestAMarkThatAReplicaClearedBeforeItStoppedIsSetAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		older, store := withKeyFiles(t)
		older.startWith(store, blueEntry, greenEntry)
		newer := newRunning(t)
		newer.key("g")
		newer.startWith(store, greenEntry)
		for range 3 * ending.StoredMarkInterval / time.Second / 5 {
			pass(5 * time.Second)
			newer.expectRemoved(blue)
		}
		older.stop()
		pass(ending.StoredMarkInterval + shortDelay + 5*time.Second)
		newer.expectEnded(blue)
	})
}

func TestTheObjectsOfARemovedTemplateEndAfterTheDelay(t *testing.T) {
	for name, restarts := range map[string]bool{"live": false, "at a start": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := withTemplate(t)
				store := state.Directory(r.path("state"))
				r.key("g")
				r.put("a/blue")
				r.startWith(store, greenEntry)
				r.templates = ""
				if restarts {
					r.stop()
					r.startWith(store, greenEntry)
				}
				r.edit(greenEntry)
				r.expectRemoved(tenantURL("a/blue"))
				pass(shortDelay)
				r.expectEnded(tenantURL("a/blue"))
			})
		})
	}
}

func TestARefusedObjectEndsOnlyWhenItIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		store := state.Directory(r.path("state"))
		key := r.put("a/blue")
		r.startWith(store)
		// So many are refused before it that the watch doesn't keep it after a restart.
		tooLong := strings.Repeat(key.ID+",", 200)
		for n := range 120 {
			r.putData(fmt.Sprint("a/a", n), key.PublicPEM, tooLong)
			pass(time.Millisecond)
		}
		r.putData("a/blue", key.PublicPEM, tooLong)
		for range 2 {
			pass(2 * shortDelay)
			r.expectRemoved(tenantURL("a/blue"))
			r.stop()
			r.startWith(store)
		}
		r.cluster.Delete("a", "blue-sa")
		pass(time.Second)
		r.expectEnded(tenantURL("a/blue"))
	})
}

func TestATypoInATemplateDoesNotEndAnObjectThatIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		r.key("g")
		key := r.put("a/blue")
		r.startWith(nil, greenEntry)
		r.putData("a/blue", key.PublicPEM, strings.Repeat(key.ID+",", 200))
		for _, templates := range []string{"", objectTemplate} {
			r.templates = templates
			r.edit(greenEntry)
		}
		pass(2 * shortDelay)
		r.expectRemoved(tenantURL("a/blue"))
	})
}

func TestAReplicaThatCannotWatchDoesNotUndoADeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		store := state.Directory(r.path("state"))
		r.put("a/blue")
		r.startWith(store)
		blind := withTemplate(t)
		blind.cluster.SetDown(true)
		blind.startWith(store)
		r.cluster.Delete("a", "blue-sa")
		for range 100 {
			pass(time.Second)
			r.expectEnded(tenantURL("a/blue"))
		}
	})
}

func TestFleetsThatDivideATemplatesNamespacesEndNoneOfEachOthersIssuers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		store := state.Directory(r.path("state"))
		r.put("a/blue")
		for _, namespace := range []string{"a", "b"} {
			r.templates = strings.Replace(objectTemplate, "key: key", "key: key, namespaces: ["+namespace+"]", 1)
			r.startWith(store)
			pass(2 * shortDelay)
			r.stop()
		}
		r.expectRemoved(tenantURL("a/blue"))
		expectIn(t, r.log.String(), "seems to be another fleet's")
	})
}

func TestATemplatesFormerURLsEndAfterARolloutAndARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		older := withTemplate(t)
		store := state.Directory(older.path("state"))
		older.key("g")
		older.put("a/blue")
		older.startWith(store, greenEntry)
		newer := withTemplate(t)
		newer.key("g")
		newer.cluster = older.cluster
		newer.templates = strings.Replace(objectTemplate, "oidc.example", "new.example", 1)
		newer.startWith(store, greenEntry)
		pass(5 * time.Second)
		older.stop()
		newer.stop()
		newer.startWith(store, greenEntry)
		pass(ending.StoredMarkInterval + shortDelay)
		newer.expectEnded(tenantURL("a/blue"))
	})
}

func TestAnEntryThatWasReplacedWhileNoProcessRanEndsOnceItIsPutBackAndRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, store := withKeyFiles(t)
		for _, entries := range [][]string{{blueEntry}, {greenEntry}, {greenEntry, blueEntry}} {
			r.startWith(store, entries...)
			r.stop()
		}
		r.startWith(store, greenEntry)
		pass(shortDelay)
		r.expectEnded(blue)
	})
}

func TestOfTwoEndedURLsWithOneAddressTheLaterAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := withKeyFiles(t)
		r.startWith(nil, fromFile(blue+"/", "b"), greenEntry)
		r.edit(blueEntry, greenEntry)
		r.edit(greenEntry)
		pass(shortDelay)
		for range 10 {
			expectIn(t, r.get(blue+route.ConfigurationPath).Body.String(), `"issuer":"`+blue+`"`)
			r.edit(greenEntry, redEntry)
			r.edit(greenEntry)
		}
	})
}
