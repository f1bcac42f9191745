package templates_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/templates"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	// population takes three pages.
	population = 120
	// relistBound is the longest time between two lists, and catchUp the longest from an apiserver's return to a list's end.
	relistBound = 5*time.Minute + time.Second
	catchUp     = 3 * time.Second
)

const templateFile = `
apiVersion: issuer-discovery/v1
kind: Configuration
issuerTemplates: [{objects: {kind: Secret, key: key}, url: 'https://oidc.example/{namespace}/{name}'}]
`

// recorder is a fleet that keeps the updates that it is given, each with the issuers that it then has.
type recorder struct {
	mu      sync.Mutex
	lists   []applied
	issuers []*config.Issuer
	// reviews counts the calls of Remembered.
	reviews int
}

type applied struct {
	config.Update
	config.Input
	Issuers []*config.Issuer
}

func (r *recorder) Apply(update config.Update) {
	r.mu.Lock()
	defer r.mu.Unlock()
	isRemoved := func(issuer *config.Issuer) bool { return slices.Contains(update.Removed, issuer) }
	r.issuers = append(slices.DeleteFunc(slices.Clone(r.issuers), isRemoved), update.Added...)
	r.lists = append(r.lists, applied{Update: update, Input: update.Input, Issuers: r.issuers})
}

func (r *recorder) Remembered() []record.Claim {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reviews++
	return nil
}

func (*recorder) AnnotationWarnings(string) []string { return nil }

// watched is a template, and the apiserver that has its objects.
type watched struct {
	*apiserver
	t       *testing.T
	key     *harness.Key
	fleet   recorder
	objects *templates.Provider
}

func secretName(n int) string { return fmt.Sprintf("s%03d", n) }

func newWatched(t *testing.T, streams bool) *watched {
	w := &watched{apiserver: newAPIServer(streams), t: t, key: harness.ECKey(t)}
	for n := range population {
		w.put(secretName(n), w.key.PublicPEM)
	}
	entries, err := config.Parse("fleet.yaml", []byte(templateFile))
	if err != nil {
		t.Fatal(err)
	}
	w.objects = templates.New(templates.Config{Connect: w.connect, Fleet: &w.fleet, Logger: slog.New(slog.DiscardHandler)})
	w.objects.Load(config.Admit(entries, nil, nil))
	return w
}

// run calls test once the first list has arrived, and forgets what the fleet was given before that.
func run(t *testing.T, name string, streams bool, test func(*watched)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := newWatched(t, streams)
			ctx, cancel := context.WithCancel(t.Context())
			defer pass(time.Minute)
			defer cancel()
			go w.objects.Run(ctx)
			pass(time.Minute)
			w.fleet.mu.Lock()
			w.fleet.lists = w.fleet.lists[len(w.fleet.lists)-1:]
			w.fleet.mu.Unlock()
			w.expectNoneEnded()
			w.takeRequests()
			test(w)
		})
	})
}

func runStreamedAndPaged(t *testing.T, test func(*watched)) {
	run(t, "streamed", true, test)
	run(t, "paged", false, test)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *watched) lists() []applied {
	w.fleet.mu.Lock()
	defer w.fleet.mu.Unlock()
	return slices.Clone(w.fleet.lists)
}

func (w *watched) last() applied {
	lists := w.lists()
	return lists[len(lists)-1]
}

// expectKey takes nil for an object that has no issuer.
func (w *watched) expectKey(name string, key *harness.Key) {
	w.t.Helper()
	var got, want []string
	for _, issuer := range w.last().Issuers {
		if issuer.ID != name {
			continue
		}
		got = append(got, "an issuer")
		for _, key := range issuer.InlineKeys.Reading.Keys.Keys() {
			got = append(got, key.ID())
		}
	}
	if key != nil {
		want = []string{"an issuer", key.ID}
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("%s has %q, want %q", name, got, want)
	}
}

func (w *watched) expectNoneEnded() {
	w.t.Helper()
	fewest := math.MaxInt
	var gone int
	for _, list := range w.lists() {
		fewest = min(fewest, len(list.Issuers))
		gone += len(list.Gone)
	}
	if fewest < population || gone > 0 {
		w.t.Errorf("at one time the fleet had %d of %d issuers, and %d have gone", fewest, population, gone)
	}
}

func (w *watched) expectNeverFailed() {
	w.t.Helper()
	for _, list := range w.lists() {
		if len(list.Unwatched) > 0 {
			w.t.Fatalf("the watch was reported: %v", list.Unwatched)
		}
	}
}

// expectWorking changes an object.
func (w *watched) expectWorking() {
	w.t.Helper()
	key := harness.ECKey(w.t)
	w.put(secretName(0), key.PublicPEM)
	pass(time.Second)
	w.expectKey(secretName(0), key)
	if failures := w.last().Unwatched; len(failures) > 0 {
		w.t.Errorf("the watch is still reported: %v", failures)
	}
}

// forceList ends the watch as a compaction does, so that any client has to list. f gets the other requests.
func (w *watched) forceList(f fault) {
	compacted := w.version()
	w.setFault(func(r request) *http.Response {
		version, _ := strconv.Atoi(r.version)
		if r.watch && !r.streamed && version <= compacted {
			return answer(http.StatusOK, encode(event{watch.Error, status(http.StatusGone, metav1.StatusReasonExpired)}))
		}
		return f(r)
	})
	w.breakWatchesAndTouch(secretName(0))
}

// expireTokens answers the first n requests for a later page with 410.
func expireTokens(n int) fault {
	return func(r request) *http.Response {
		if r.token == "" || n == 0 {
			return nil
		}
		n--
		return failure(http.StatusGone, metav1.StatusReasonExpired)
	}
}

func TestAListStartsOverWhenItsContinueTokenExpires(t *testing.T) {
	run(t, "while running", false, func(w *watched) {
		w.forceList(expireTokens(1))
		pass(catchUp)
		w.expectNoneEnded()
		w.expectNeverFailed()
		w.expectWorking()
	})
	t.Run("in a single run", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := newWatched(t, false)
			w.setFault(expireTokens(1))
			w.objects.Once(t.Context())
			w.expectNoneEnded()
			w.expectNeverFailed()
		})
	})
}

func TestAListWithABadPageEndsNothingAndIsReported(t *testing.T) {
	const list = `{"apiVersion": "v1", "kind": "SecretList", "metadata": {"resourceVersion": "121"}, "items": [`
	for name, page := range map[string]func() *http.Response{
		"expired": func() *http.Response { return failure(http.StatusGone, metav1.StatusReasonExpired) },
		"failed": func() *http.Response {
			return failure(http.StatusInternalServerError, metav1.StatusReasonInternalError)
		},
		"cut":                 func() *http.Response { return success(list) },
		"an undecodable item": func() *http.Response { return success(list + `{"data": 1}]}`) },
		"an empty object":     func() *http.Response { return success(`{}`) },
		"another kind":        func() *http.Response { return success(`{"apiVersion": "v1", "kind": "Status", "status": "Success"}`) },
	} {
		run(t, name, false, func(w *watched) {
			w.forceList(func(r request) *http.Response {
				if r.token == "" {
					return nil
				}
				return page()
			})
			pass(time.Minute)
			if len(w.last().Unwatched) != 1 {
				w.t.Error("the watch isn't reported")
			}
			w.takeRequests()
			pass(time.Minute)
			if requests := len(w.takeRequests()); requests > 60 {
				w.t.Errorf("%d requests in a minute", requests)
			}
			w.setFault(nil)
			pass(15 * time.Second)
			w.expectNoneEnded()
			w.expectWorking()
		})
	}
}

func TestAStreamedListThatIsIncompleteGivesWayToPages(t *testing.T) {
	otherKind := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	plainBookmark := &corev1.Secret{TypeMeta: secretType, ObjectMeta: metav1.ObjectMeta{ResourceVersion: "121"}}
	// Each is sent in place of the second half of the objects. end is the closing bookmark.
	for name, rest := range map[string]func(end event) io.Reader{
		"cut":              func(event) io.Reader { return strings.NewReader("") },
		"cut in an event":  func(event) io.Reader { return strings.NewReader(`{"type": "ADDED", "obj`) },
		"a plain bookmark": func(event) io.Reader { return encode(event{watch.Bookmark, plainBookmark}) },
		"an error": func(end event) io.Reader {
			return encode(event{watch.Error, status(http.StatusInternalServerError, "")}, end)
		},
		"undecodable":  func(end event) io.Reader { return encode(event{watch.Added, 1}, end) },
		"another kind": func(end event) io.Reader { return encode(event{watch.Added, otherKind}, end) },
	} {
		run(t, name, true, func(w *watched) {
			w.forceList(func(r request) *http.Response {
				if !r.streamed {
					return nil
				}
				// A client that retried with no pause would keep the fake clock still.
				time.Sleep(100 * time.Millisecond)
				events := w.streamedList()
				return answer(http.StatusOK, io.MultiReader(encode(events[:population/2]...), rest(events[population])))
			})
			pass(catchUp)
			w.expectNoneEnded()
			w.expectNeverFailed()
			w.expectWorking()
		})
	}
}

func TestAStreamedListThatStallsGivesWayToPages(t *testing.T) {
	run(t, "streamed", true, func(w *watched) {
		w.forceList(func(r request) *http.Response {
			if !r.streamed {
				return nil
			}
			response := answer(http.StatusOK, nil)
			response.Body, _ = io.Pipe()
			return response
		})
		pass(15 * time.Second)
		w.expectNoneEnded()
		w.expectWorking()
	})
}

func TestNoListMayComeFromAStaleCache(t *testing.T) {
	runStreamedAndPaged(t, func(w *watched) {
		w.forceList(func(request) *http.Response { return nil })
		pass(catchUp)
		lists := slices.DeleteFunc(w.takeRequests(), func(r request) bool { return !r.beginsList() })
		if len(lists) == 0 || slices.ContainsFunc(lists, func(r request) bool { return r.version != "" }) {
			w.t.Errorf("the lists were %+v", lists)
		}
	})
}

// undoChanges changes, creates and deletes an object, and then restores the revision before. It returns a check of the result.
func (w *watched) undoChanges() (expectUndone func()) {
	backup := w.version()
	key := harness.ECKey(w.t)
	w.put(secretName(1), key.PublicPEM)
	w.put("newer", key.PublicPEM)
	w.delete(secretName(2))
	pass(time.Second)
	w.expectKey(secretName(1), key)
	w.rollBack(backup)
	return func() {
		w.t.Helper()
		w.expectKey(secretName(1), w.key)
		w.expectKey("newer", nil)
		w.expectKey(secretName(2), w.key)
		w.expectWorking()
	}
}

func TestARollbackThatBreaksNoWatchIsFoundByTheNextList(t *testing.T) {
	runStreamedAndPaged(t, func(w *watched) {
		expectUndone := w.undoChanges()
		pass(relistBound)
		expectUndone()
		w.expectNeverFailed()
	})
}

func TestARollbackIsFoundAtOnceAfterABrokenConnection(t *testing.T) {
	runStreamedAndPaged(t, func(w *watched) {
		expectUndone := w.undoChanges()
		w.breakWatches()
		pass(catchUp)
		expectUndone()
	})
}

func TestAResourceVersionThatIsUsedAgainHidesNoChange(t *testing.T) {
	runStreamedAndPaged(t, func(w *watched) {
		backup := w.version()
		w.put(secretName(1), harness.ECKey(w.t).PublicPEM)
		pass(time.Second)
		w.rollBack(backup)
		key := harness.ECKey(w.t)
		w.put(secretName(1), key.PublicPEM)
		pass(relistBound)
		w.expectKey(secretName(1), key)
	})
}

func TestARelistGivesTheFleetTheSameIssuersForUnchangedObjects(t *testing.T) {
	runStreamedAndPaged(t, func(w *watched) {
		before := w.last().Issuers
		pass(time.Hour)
		lists := slices.DeleteFunc(w.takeRequests(), func(r request) bool { return !r.streamed })
		if len(lists) < 12 || len(lists) > 15 {
			w.t.Errorf("%d lists in an hour", len(lists))
		}
		if slices.ContainsFunc(w.lists(), func(list applied) bool { return !slices.Equal(list.Issuers, before) }) {
			w.t.Error("an issuer was described anew")
		}
		w.expectNeverFailed()
	})
}

func TestAChangeBetweenThePagesOfARelistIsNotLost(t *testing.T) {
	run(t, "paged", false, func(w *watched) {
		key := harness.ECKey(w.t)
		w.setFault(func(r request) *http.Response {
			if r.token != "" {
				w.setFault(nil)
				w.put("a-new-one", key.PublicPEM)
				w.put(secretName(1), key.PublicPEM)
				w.delete(secretName(population - 1))
			}
			return nil
		})
		// This is too short for a second list to make up for the first.
		pass(relistBound)
		w.expectKey("a-new-one", key)
		w.expectKey(secretName(1), key)
		w.expectKey(secretName(population-1), nil)
	})
}

func TestAnObjectThatIsDeletedJustBeforeARelistHasItsEventAskedFor(t *testing.T) {
	runStreamedAndPaged(t, func(w *watched) {
		seen := request{watch: true, version: strconv.Itoa(w.version())}
		key := harness.ECKey(w.t)
		change := sync.OnceFunc(func() {
			w.put(secretName(1), harness.ECKey(w.t).PublicPEM)
			w.delete(secretName(2))
			w.put(secretName(1), key.PublicPEM)
		})
		w.setFault(func(request) *http.Response {
			change()
			return nil
		})
		pass(relistBound)
		w.expectKey(secretName(1), key)
		w.expectKey(secretName(2), nil)
		if !slices.Contains(w.takeRequests(), seen) {
			w.t.Error("no watch began where the last had ended")
		}
	})
}

func TestAWatchCatchesUpWithin3SecondsOfAnOutagesEnd(t *testing.T) {
	runStreamedAndPaged(t, func(w *watched) {
		for n, seconds := range []int{1, 5, 20, 60, 180, 600} {
			key := harness.ECKey(w.t)
			w.setDown(true)
			w.put(secretName(n), key.PublicPEM)
			w.delete(secretName(100 + n))
			pass(time.Duration(seconds) * time.Second)
			w.setDown(false)
			pass(catchUp)
			w.expectKey(secretName(n), key)
			w.expectKey(secretName(100+n), nil)
		}
	})
}

// An apiserver that has just started refuses everyone until it has read its roles.
func TestARefusalAtTheEndOfAnOutageIsRetriedSoon(t *testing.T) {
	runStreamedAndPaged(t, func(w *watched) {
		w.setDown(true)
		pass(time.Minute)
		refused := make(chan struct{})
		w.setFault(func(r request) *http.Response {
			if !r.streamed {
				w.setFault(nil)
				close(refused)
			}
			return failure(http.StatusForbidden, metav1.StatusReasonForbidden)
		})
		w.setDown(false)
		select {
		case <-refused:
		case <-time.After(catchUp):
			w.t.Fatal("the apiserver wasn't asked")
		}
		w.expectWorking()
	})
}

func TestAnAPIServerThatRefusesIsAskedLessAndLessOften(t *testing.T) {
	for name, refuse := range map[string]fault{
		"403": func(request) *http.Response { return failure(http.StatusForbidden, metav1.StatusReasonForbidden) },
		"429": func(request) *http.Response {
			return failure(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
		},
		"403 for watches alone": func(r request) *http.Response {
			if !r.watch {
				return nil
			}
			return failure(http.StatusForbidden, metav1.StatusReasonForbidden)
		},
		"watches that end at once": func(r request) *http.Response {
			if !r.watch {
				return nil
			}
			return success("")
		},
	} {
		run(t, name, true, func(w *watched) {
			w.setFault(refuse)
			w.breakWatches()
			pass(time.Minute)
			w.takeRequests()
			pass(80 * time.Second)
			attempts := slices.DeleteFunc(w.takeRequests(), func(r request) bool { return !r.streamed })
			if len(attempts) == 0 || len(attempts) > 11 {
				w.t.Errorf("%d attempts in 80 s", len(attempts))
			}
			w.setFault(nil)
			pass(15 * time.Second)
			w.expectNoneEnded()
			w.expectWorking()
		})
	}
}

func TestAChangeOfOneObjectIsAllThatTheFleetHearsOf(t *testing.T) {
	run(t, "streamed", true, func(w *watched) {
		// The next look at the records is not due yet.
		pass(time.Second)
		w.fleet.mu.Lock()
		w.fleet.lists = nil
		w.fleet.reviews = 0
		w.fleet.mu.Unlock()

		w.put(secretName(1), harness.ECKey(w.t).PublicPEM)
		pass(time.Second)
		w.put("new", w.key.PublicPEM)
		pass(time.Second)

		var got []string
		for _, update := range w.lists() {
			for _, issuer := range update.Removed {
				got = append(got, "-"+issuer.ID)
			}
			for _, issuer := range update.Added {
				got = append(got, "+"+issuer.ID)
			}
		}
		if !slices.Equal(got, []string{"-s001", "+s001", "+new"}) || w.fleet.reviews > 0 {
			w.t.Errorf("the fleet got %q, and was asked for its records %d times", got, w.fleet.reviews)
		}
	})
}
