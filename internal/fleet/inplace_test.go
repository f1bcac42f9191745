package fleet

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const waitMessage = "rewritten in place"

// overwrite truncates the configuration file and writes the first part. It calls pause before each further part.
func (r *running) overwrite(pause func(), parts ...string) {
	file, err := os.Create(r.path("fleet.yaml"))
	if err != nil {
		r.t.Fatal(err)
	}
	defer file.Close()
	for n, part := range parts {
		if n > 0 {
			pause()
		}
		_, err = file.WriteString(part)
		if err != nil {
			r.t.Fatal(err)
		}
	}
}

func (r *running) configureInPlace(entries ...string) {
	r.overwrite(nil, string(configuration(entries...)))
}

// throughout checks ten times a second, and stops at the first failure.
func (r *running) throughout(d time.Duration, check func()) {
	r.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		pass(100 * time.Millisecond)
		check()
		if r.t.Failed() {
			r.t.FailNow()
		}
	}
}

// startBlueAndGreen returns green's key.
func (r *running) startBlueAndGreen() *harness.Key {
	r.key("b")
	g := r.key("g")
	r.configure(fromFile(blue, "b"), fromFile(green, "g"))
	r.startFile(Config{})
	return g
}

func TestAGeneratorMayPauseAnywhere(t *testing.T) {
	const content = `apiVersion: issuer-discovery/v1
kind: Configuration
issuers:
- url: https://oidc.example/blue
  sources:
  - file:
      path: b
  - file:
      path: b2
  id: blue
  keyRetention: 1h30m
  additionalURLs:
  - https://old.example
- keyRetention: 24h
  sources:
  - file:
      path: g
  url: https://oidc.example/green
issuerTemplates:
- url: https://tenants.example/{namespace}/{name}
  objects:
    kind: Secret
    key: key
    nameSuffix: -sa
  keyRetention: 24h
`
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		old := []*harness.Key{r.key("b"), r.key("b2"), r.key("g"), r.put("team/a")}
		r.write("fleet.yaml", []byte(content))
		r.startFile(Config{})
		pass(time.Second)
		current := []*harness.Key{r.key("b"), r.key("b2"), r.key("g"), r.put("team/a")}
		pass(time.Second)
		check := func() {
			r.expect(blue, old[0], old[1], current[0], current[1])
			r.expect("https://old.example", old[0], old[1], current[0], current[1])
			r.expect(green, old[2], current[2])
			r.expect("https://tenants.example/team/a", old[3], current[3])
			r.expectRemoved(strings.TrimSuffix(green, "n"))
		}
		for cut := range len(content) {
			r.overwrite(func() { pass(2 * time.Second); check() }, content[:cut], content[cut:])
			pass(time.Second)
			check()
			if t.Failed() {
				t.Fatalf("the generator paused after:\n%s", content[:cut])
			}
		}
	})
}

func TestARemovalInPlaceWaitsTenSecondsAndAnAdditionDoesNot(t *testing.T) {
	const red = "https://oidc.example/red"
	for name, prepare := range map[string]func(*running){
		"truncated": func(*running) {},
		"deleted first": func(r *running) {
			r.remove("fleet.yaml")
			pass(200 * time.Millisecond)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, r *running) {
				g := r.startBlueAndGreen()
				added := r.key("added")
				prepare(r)
				r.configureInPlace(fromFile(blue, "b"), fromFile(red, "added"))
				pass(time.Second)
				r.expect(red, added)
				r.throughout(8900*time.Millisecond, func() { r.expect(green, g) })
				pass(500 * time.Millisecond)
				r.expectRemoved(green)
				if n := strings.Count(r.log.String(), waitMessage); n != 1 {
					t.Errorf("the wait was logged %d times:\n%s", n, r.log.String())
				}
			})
		})
	}
}

func TestARemovalByRenameDoesNotWait(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		g := r.startBlueAndGreen()
		r.configure(fromFile(green, "g"))
		pass(time.Second)
		r.expectRemoved(blue)

		// The same content ends a wait too.
		other := fromFile(blue, "b")
		r.configureInPlace(other)
		pass(time.Second)
		r.expect(green, g)
		r.write("fleet.yaml", configuration(other))
		pass(time.Second)
		r.expectRemoved(green)
	})
}

func TestOneSlowWriteTakesNothingAway(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		g := r.startBlueAndGreen()
		pause := func() { r.throughout(9*time.Second, func() { r.expect(green, g) }) }
		r.overwrite(pause, string(configuration(fromFile(blue, "b"))), "# one\n", "# two\n", "# three\n", "# the end\n")
		pause()
		pass(2 * time.Second)
		r.expectRemoved(green)
	})
}

func TestAFileThatIsRewrittenInPlaceForEverLosesOnlyWhatItsWriterLeavesOut(t *testing.T) {
	const red = "https://oidc.example/red"
	whole := string(configuration(fromFile(red, "r"), fromFile(blue, "b")))
	for name, c := range map[string]struct {
		cut         int
		pause, rest time.Duration
	}{
		"three times a second":      {rest: 300 * time.Millisecond},
		"every second":              {rest: time.Second},
		"pausing at the start":      {pause: time.Second, rest: time.Second},
		"pausing between entries":   {cut: strings.LastIndex(whole, "- {"), pause: time.Second, rest: time.Second},
		"pausing within an entry":   {cut: len(whole) - 5, pause: time.Second, rest: time.Second},
		"with hardly a rest at all": {cut: strings.LastIndex(whole, "- {"), pause: time.Second, rest: 400 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(_ *testing.T, r *running) {
				b := r.key("b")
				g := r.key("g")
				r.key("r")
				r.configure(fromFile(red, "r"), fromFile(blue, "b"), fromFile(green, "g"))
				r.startFile(Config{})
				start := time.Now()
				check := func() {
					r.expect(blue, b)
					if time.Since(start) < 10*time.Second {
						r.expect(green, g)
					} else if time.Since(start) > 15*time.Second {
						r.expectRemoved(green)
					}
				}
				for n := 0; time.Since(start) < time.Minute; n++ {
					r.overwrite(func() { r.throughout(c.pause, check) }, whole[:c.cut], fmt.Sprintf("%s# %d\n", whole[c.cut:], n))
					r.throughout(c.rest, check)
				}
			})
		})
	}
}

func TestARemovalThatIsUndoneLeavesNoTrace(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		g := r.startBlueAndGreen()
		check := func() { r.expect(green, g) }
		for range 3 {
			for range 4 {
				r.configureInPlace(fromFile(blue, "b"))
				r.throughout(2*time.Second, check)
			}
			r.configureInPlace(fromFile(blue, "b"), fromFile(green, "g"))
			r.throughout(time.Second, check)
		}
		r.throughout(time.Minute, check)
		if strings.Contains(r.log.String(), "configuration reloaded") {
			t.Errorf("an issuer was stopped or started:\n%s", r.log.String())
		}
	})
}

func TestARevocationInAHalfWrittenFileDoesNotWait(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		leaked := r.key("b")
		second := r.key("b2")
		g := r.key("g")
		r.configure("url: "+blue+", sources: [{file: {path: b}}, {file: {path: b2}}]", fromFile(green, "g"))
		r.startFile(Config{})
		r.configureInPlace(fmt.Sprintf("%s, revokedKeyIDs: [%q]", fromFile(blue, "b"), leaked.ID))
		pass(200 * time.Millisecond)
		r.throughout(9*time.Second, func() {
			r.expect(blue, second)
			r.expect(green, g)
		})
	})
}

func TestASwapInPlaceWaitsAndIsNoError(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		b := r.key("b")
		g := r.key("g")
		r.configure(fromFile(blue, "b")+", id: b", fromFile(green, "g")+", id: g")
		r.startFile(Config{})
		r.configureInPlace(fromFile(green, "b")+", id: b", fromFile(blue, "g")+", id: g")
		pass(9 * time.Second)
		r.expect(blue, b)
		r.expect(green, g)
		expectIn(t, r.metrics(), "issuer_discovery_invalid_issuers = 0\n")
		pass(2 * time.Second)
		r.expect(blue, g)
		r.expect(green, b)
		if strings.Contains(r.log.String(), "level=ERROR") {
			t.Errorf("an error was logged:\n%s", r.log.String())
		}
	})
}

func TestTheRestOfALineCorrectsANewEntryAtOnce(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		r.key("b")
		g := r.key("green")
		r.configure(fromFile(blue, "b"))
		r.startFile(Config{})
		first := string(configuration(fromFile(blue, "b"))) + "- url: " + green + "\n  sources:\n  - file:\n      path: gre"
		r.overwrite(func() { pass(2 * time.Second) }, first, "en\n")
		pass(time.Second)
		r.expect(green, g)
	})
}
