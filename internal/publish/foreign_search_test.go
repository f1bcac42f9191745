package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/foreign"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// site is a copy in a directory, with its issuer's key file and a store.
type site struct {
	t            *testing.T
	dir, keyFile string
	store        state.Store
	source       config.Source
	revoked      []revocation.Entry
	config       Config
	log          harness.Buffer
	// configFile is empty for the issuer of flags, which has no strays.
	configFile string
	// id and jwksURI are the entry's.
	id, jwksURI string
	// counted is what the last run has added to the metric.
	counted int64
}

// newSite has made the copy current with ownKey.
func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir(), keyFile: filepath.Join(t.TempDir(), "keys"), store: state.Directory(t.TempDir())}
	s.source = config.Source{File: s.keyFile}
	s.list(ownKey)
	s.wantForeign(s.run())
	return s
}

func (s *site) list(keys ...jwks.Key) { must(s.t, os.WriteFile(s.keyFile, jwksOf(keys...), 0o600)) }

func (s *site) write(name, content string) {
	must(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

func (s *site) plant(keys ...jwks.Key) { s.write(standardJWKSName, string(jwksOf(keys...))) }

func (s *site) revoke(text string) { s.revoked = append(s.revoked, revocation.Entry{Text: text}) }

func (s *site) newFleet() *fleet.Fleet {
	issuers, err := fleet.New(fleet.Config{
		RefreshInterval: time.Second,
		MaxAge:          time.Minute,
		Access:          discovery.AllowAll,
		Stores:          []state.Store{s.store},
		Provider:        record.Provider{Command: record.Publish, File: s.configFile, Once: true},
		Logger:          slog.New(slog.NewTextHandler(&s.log, nil)),
	})
	must(s.t, err)
	issuers.Revoke(s.revoked, nil)
	return issuers
}

func (s *site) start(issuers *fleet.Fleet) *fleet.Fleet {
	issuer := &config.Issuer{ID: s.id, URLs: []issuerurl.Address{blueURL}, Sources: []config.Source{s.source}, PublishTo: s.dir}
	issuer.JWKSURI = s.jwksURI
	list := config.List{Issuers: []*config.Issuer{issuer}}
	if s.configFile != "" {
		list.Members = config.Members(s.configFile, list.Issuers)
	}
	issuers.Start(s.t.Context(), list.Update())
	return issuers
}

func (s *site) run() Result {
	publisher := New(s.config)
	report, err := publisher.Once(s.t.Context(), s.start(s.newFleet()))
	s.counted = publisher.foreign.Count()
	must(s.t, err)
	return report.Copies[0]
}

func (s *site) wantForeign(result Result, want ...jwks.Key) {
	s.t.Helper()
	isSame := func(a ForeignKey, b jwks.Key) bool { return a.Fingerprint == b.Fingerprint() }
	if !slices.EqualFunc(result.ForeignKeys, want, isSame) {
		s.t.Fatalf("want %d foreign keys in %+v", len(want), result)
	}
}

func (s *site) wantCounted(want int64) {
	s.t.Helper()
	if s.counted != want {
		s.t.Errorf("the run has counted %d, want %d", s.counted, want)
	}
}

func (s *site) wantFile(name string, keys ...jwks.Key) {
	s.t.Helper()
	content, err := os.ReadFile(filepath.Join(s.dir, name))
	if string(content) != string(jwksOf(keys...)) {
		s.t.Fatalf("%s has %.300s, %v", name, content, err)
	}
}

func wantPhrase(t *testing.T, messages []string, phrase string) {
	t.Helper()
	if !strings.Contains(strings.Join(messages, "\n"), phrase) {
		t.Errorf("want %q in %q", phrase, messages)
	}
}

func TestWhatARunMakesOfAChangedCopy(t *testing.T) {
	redirect := func(s *site, uri string) {
		s.write(configurationName, fmt.Sprintf(`{"issuer":%q,"jwks_uri":%q}`, blueURL, uri))
	}
	for name, story := range map[string]func(*testing.T, *site){
		"a key under the issuer's ID": func(t *testing.T, s *site) {
			twin := testkeys.Named(ownKey.ID(), 2)
			s.plant(twin)
			result := s.run()
			wantPhrase(t, result.Problems, "revoke "+twin.Fingerprint()+" (the fingerprint, not the ID")
			s.revoke(twin.Fingerprint())
			s.wantForeign(s.run())
			s.wantFile(standardJWKSName, ownKey)
		},
		"a key under an ID that is revoked already": func(_ *testing.T, s *site) {
			s.revoke(foreignKey.ID())
			s.plant(ownKey, foreignKey)
			s.wantForeign(s.run(), foreignKey)
			s.wantForeign(s.run(), foreignKey)
		},
		"a revoked foreign key that returns": func(t *testing.T, s *site) {
			s.plant(foreignKey)
			s.run()
			s.revoke(foreignKey.ID())
			s.wantForeign(s.run())
			s.wantCounted(0)
			s.plant(foreignKey)
			wantPhrase(t, s.run().Warnings, "has been put back")
			s.wantCounted(1)
		},
		"a revoked key of the issuer that returns": func(t *testing.T, s *site) {
			s.list(otherKey)
			s.revoke(ownKey.ID())
			if warnings := s.run().Warnings; len(warnings) > 0 {
				t.Error(warnings)
			}
			s.plant(ownKey, otherKey)
			wantPhrase(t, s.run().Warnings, "the revoked key "+ownKey.Fingerprint()+" was in a file")
			s.wantFile(standardJWKSName, otherKey)
		},
		"a new id, and a planted key": func(_ *testing.T, s *site) {
			s.id = "first"
			s.run()
			s.id = "second"
			s.plant(ownKey, foreignKey)
			s.wantForeign(s.run(), foreignKey)
		},
		"a planted key, and --replace": func(_ *testing.T, s *site) {
			s.plant(foreignKey)
			s.config.Replace = true
			s.wantForeign(s.run(), foreignKey)
		},
		"a key that a source lists later": func(_ *testing.T, s *site) {
			s.plant(ownKey, otherKey)
			s.wantForeign(s.run(), otherKey)
			s.list(ownKey, otherKey)
			s.wantForeign(s.run())
		},
		"two keys while the source is down": func(t *testing.T, s *site) {
			must(t, os.Remove(s.keyFile))
			s.plant(ownKey, otherKey, foreignKey)
			result := s.run()
			s.wantForeign(result)
			wantPhrase(t, result.Warnings, foreignKey.Fingerprint())
			s.wantFile(standardJWKSName, ownKey, otherKey, foreignKey)
			s.list(ownKey, otherKey)
			s.wantForeign(s.run(), foreignKey)
			s.wantFile(standardJWKSName, ownKey, otherKey)
		},
		"a carried key that another publisher has ruled out": func(t *testing.T, s *site) {
			must(t, os.Remove(s.keyFile))
			s.plant(ownKey, foreignKey)
			s.run()
			s.list(ownKey)
			s.wantForeign(s.run(), foreignKey)
			must(t, os.Remove(s.keyFile))
			s.plant(ownKey, foreignKey) // It is still as a publisher once wrote it.
			s.run()
			s.wantFile(standardJWKSName, ownKey)
		},
		"a key that stays in a former file": func(t *testing.T, s *site) {
			s.jwksURI = blueURL + "/old.json"
			s.run()
			s.jwksURI = blueURL + "/new.json"
			s.run()
			s.write("old.json", string(jwksOf(foreignKey)))
			s.run()
			s.wantCounted(1)
			wantPhrase(t, s.run().Warnings, "stays in a former file")
			s.wantCounted(0)
		},
		"a key that is planted beside the issuer's in a former file": func(_ *testing.T, s *site) {
			s.jwksURI = blueURL + "/old.json"
			s.run()
			s.jwksURI = blueURL + "/new.json"
			s.run()
			s.write("old.json", string(jwksOf(ownKey, foreignKey)))
			s.wantForeign(s.run(), foreignKey)
			s.wantFile("old.json", ownKey)
		},
		"a known foreign key that returns while the source is down": func(t *testing.T, s *site) {
			s.plant(ownKey, foreignKey)
			s.run()
			must(t, os.Remove(s.keyFile))
			s.plant(ownKey, foreignKey)
			s.wantForeign(s.run(), foreignKey)
			s.wantFile(standardJWKSName, ownKey)
		},
		"a publisher with the same store that is ahead": func(t *testing.T, s *site) {
			behind := s.start(s.newFleet())
			s.list(ownKey, otherKey)
			s.run()
			s.list(ownKey)
			report, err := New(Config{}).Once(t.Context(), behind)
			must(t, err)
			s.wantForeign(report.Copies[0])
		},
		"a restored copy": func(_ *testing.T, s *site) {
			s.list(otherKey)
			s.run()
			s.plant(ownKey)
			s.wantForeign(s.run())
		},
		"other sources, and a planted key": func(_ *testing.T, s *site) {
			s.keyFile += ".new"
			s.source.File = s.keyFile
			s.list(otherKey)
			s.plant(ownKey, foreignKey)
			s.wantForeign(s.run(), foreignKey)
		},
		"a first look that carries a key along": func(t *testing.T, s *site) {
			s.store = state.Directory(t.TempDir())
			s.plant(ownKey, otherKey)
			must(t, os.Remove(s.keyFile))
			s.run()
			s.wantFile(standardJWKSName, ownKey, otherKey)
			s.write(standardJWKSName, string(jwksOf(ownKey, otherKey))+"\n") // It is no longer as it was written.
			s.list(ownKey)
			s.wantForeign(s.run())
		},
		"another issuer's copy, and --replace": func(_ *testing.T, s *site) {
			s.write(configurationName, string(copyOf(greenURL, standardJWKSName)[configurationName].Body))
			s.plant(otherKey)
			s.wantForeign(s.run())
			s.config.Replace = true
			s.wantForeign(s.run())
		},
		"another issuer's name over the issuer's key": func(_ *testing.T, s *site) {
			s.write(configurationName, string(copyOf(greenURL, standardJWKSName)[configurationName].Body))
			s.plant(ownKey, foreignKey)
			s.wantForeign(s.run(), foreignKey)
			s.wantFile(standardJWKSName, ownKey)
		},
		"a jwks_uri that names another file": func(_ *testing.T, s *site) {
			redirect(s, blueURL+"/other.json")
			s.write("other.json", string(jwksOf(foreignKey)))
			s.wantForeign(s.run(), foreignKey)
			s.wantFile("other.json")
			s.write("other.json", string(jwksOf(otherKey)))
			s.wantForeign(s.run(), foreignKey, otherKey)
		},
		"a jwks_uri that names another host": func(t *testing.T, s *site) {
			redirect(s, "https://elsewhere.example/jwks")
			wantPhrase(t, s.run().Warnings, `the jwks_uri was changed to "https://elsewhere.example/jwks"`)
			s.wantCounted(1)
		},
		"a jwks_uri that names a missing file": func(t *testing.T, s *site) {
			redirect(s, blueURL+"/gone.json")
			wantPhrase(t, s.run().Warnings, "the jwks_uri was changed")
		},
		"a key in PEM": func(_ *testing.T, s *site) {
			s.write(standardJWKSName, testkeys.PEM(foreignKey))
			s.wantForeign(s.run(), foreignKey)
		},
		"an empty file": func(_ *testing.T, s *site) {
			s.write(standardJWKSName, "")
			s.wantForeign(s.run())
		},
		"a file that is too large to read": func(t *testing.T, s *site) {
			s.write(standardJWKSName, strings.Repeat(" ", destination.MaxObjectSize)+string(jwksOf(foreignKey)))
			result := s.run()
			wantPhrase(t, result.Problems, "keys that can't all be named")
			s.revoke(result.ForeignKeys[0].Fingerprint)
			s.wantForeign(s.run())
		},
		"a flood with hostile IDs": func(t *testing.T, s *site) {
			var flood []string
			for n := range 2000 {
				flood = append(flood, fmt.Sprintf(`{"kid":"\u001b[2J%d%s","kty":"oct","k":"%[1]d"}`, n, strings.Repeat("x", 2000)))
			}
			s.write(standardJWKSName, `{"keys":[`+strings.Join(flood, ",")+"]}")
			result := s.run()
			printed := fmt.Sprint(result)
			if len(result.ForeignKeys) != foreign.MaxKeys+1 || len(printed) > 64<<10 || strings.Contains(printed, "\x1b") {
				t.Errorf("%d keys in %d bytes: %.500q", len(result.ForeignKeys), len(printed), printed)
			}
			s.wantFile(standardJWKSName, ownKey)
		},
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { story(t, newSite(t)) }) })
	}
}

func TestAForeignKeyIsStoredBeforeTheRepair(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.plant(ownKey, foreignKey)
		issuers := s.start(s.newFleet())
		// The pass alone stands for a run that is killed before it stores its state.
		issuer := issuers.Issuers()[0]
		_, err := New(Config{}).singleRun(issuers).newCopier(issuer, update).sync(t.Context(), issuer)
		must(t, err)
		s.wantFile(standardJWKSName, ownKey)
		s.wantForeign(s.run(), foreignKey)
	})
}

func TestAStoreThatHangsHoldsUpARepairOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.plant(ownKey, foreignKey)
		released := make(chan struct{})
		defer close(released)
		s.store = listOnly{s.store, func() error {
			<-released
			return errors.New("it was down")
		}}
		issuers := s.start(s.newFleet())
		go func() { _, _ = New(Config{}).Once(t.Context(), issuers) }()
		time.Sleep(urgentStateTimeout + time.Second)
		s.wantFile(standardJWKSName, ownKey)
	})
}

// sampled is a mirror that has yet to meet a replica.
type sampled struct{ keys atomic.Pointer[jwks.Set] }

func (*sampled) Name() string { return "cluster" }

func (m *sampled) Read(context.Context, jwks.Set) (jwks.Reading, error) {
	return jwks.Reading{Keys: *m.keys.Load()}, nil
}

func TestAWatcherGivesAMirrorTimeAndOutlastsAnotherPublishersRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		mirror := &sampled{}
		mirror.keys.Store(new(testkeys.Set(ownKey)))
		s.source = config.Source{Prebuilt: mirror}
		issuers := s.newFleet()
		w := New(Config{}).Watch(issuers, time.Second)
		must(t, s.start(issuers).Issuers()[0].Keyring().Refresh(t.Context()))
		runWatcher(t, w)
		synctest.Wait()
		name := state.RecordName(s.dir)
		before, _ := issuers.Copies().Get(name)

		s.plant(ownKey, otherKey, foreignKey)
		time.Sleep(mirrorGracePeriod / 2)
		synctest.Wait()
		s.wantFile(standardJWKSName, ownKey)
		wantPhrase(t, w.Status("").Issuers[0].Warnings, otherKey.Fingerprint())
		issuers.Copies().Put(name, before)
		mirror.keys.Store(new(testkeys.Set(ownKey, otherKey)))
		time.Sleep(mirrorGracePeriod)

		problems := w.Status("").Issuers[0].Problems
		wantPhrase(t, problems, foreignKey.Fingerprint())
		stored, _ := issuers.Copies().Get(name)
		counted := w.reconciler.foreign.Count()
		if len(problems) != 1 || len(stored.Foreign) != 1 || counted != 1 {
			t.Errorf("the problems are %q, the record has %+v, and %d were counted", problems, stored.Foreign, counted)
		}
	})
}

func TestAStrangerWhoKeepsWritingDoesNotFillTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		issuers := s.newFleet()
		w := New(Config{}).Watch(issuers, time.Second)
		s.start(issuers)
		runWatcher(t, w)
		for range 200 {
			synctest.Wait()
			s.plant(ownKey, foreignKey)
			time.Sleep(3 * time.Second)
		}
		if lines := strings.Count(s.log.String(), "\n"); lines > 80 || w.reconciler.foreign.Count() != 200 {
			t.Errorf("the log has %d lines, and %d intrusions were counted", lines, w.reconciler.foreign.Count())
		}
	})
}

func TestAWatcherWithASilentSourceNeverPutsADoubtfulKeyBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		must(t, os.Remove(s.keyFile))
		s.plant(ownKey, foreignKey)
		issuers := s.newFleet()
		w := New(Config{}).Watch(issuers, time.Second)
		s.start(issuers)
		runWatcher(t, w)
		time.Sleep(time.Minute)
		synctest.Wait()
		s.wantFile(standardJWKSName, ownKey, foreignKey)

		s.plant(ownKey)
		time.Sleep(time.Minute)
		synctest.Wait()
		s.wantFile(standardJWKSName, ownKey)
	})
}
