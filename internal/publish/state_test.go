package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// listOnly is a store that answers a listing, and gives every read of a single record to fail.
type listOnly struct {
	state.Store
	fail func() error
}

func (s listOnly) Get(context.Context, string) (state.Record, error) { return state.Record{}, s.fail() }

// startRun returns the fleet of a single run that publishes keys to dir.
func startRun(t *testing.T, dir string, stores []state.Store, keys ...*harness.Key) *fleet.Fleet {
	t.Helper()
	issuers, err := fleet.New(fleet.Config{
		RefreshInterval: time.Minute,
		MaxAge:          time.Minute,
		Access:          discovery.AllowAll,
		Stores:          stores,
		Provider:        record.Provider{Command: "publish", Once: true},
		Logger:          slog.New(slog.DiscardHandler),
	})
	must(t, err)
	sources := []config.Source{{File: harness.KeyFile(t, keys...)}}
	issuer := &config.Issuer{URLs: []issuerurl.Address{"https://a.example"}, Sources: sources, PublishTo: dir}
	issuers.Start(t.Context(), config.List{Issuers: []*config.Issuer{issuer}}.Update())
	return issuers
}

func copyHas(dir string, key *harness.Key) bool {
	content, _ := os.ReadFile(filepath.Join(dir, standardJWKSName))
	return strings.Contains(string(content), key.ID)
}

func TestARunAddsNoKeyIfItCannotReadTheRevocations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		kept := harness.ECKey(t)
		doubtful := harness.ECKey(t)
		_, err := New(Config{}).Once(t.Context(), startRun(t, dir, nil, kept))
		must(t, err)

		failing := listOnly{state.Directory(t.TempDir()), func() error { return errors.New("it is down") }}
		report, err := New(Config{}).Once(t.Context(), startRun(t, dir, []state.Store{failing}, kept, doubtful))
		must(t, err)
		if !copyHas(dir, kept) || copyHas(dir, doubtful) || !strings.Contains(fmt.Sprint(report), "no key is added until") {
			t.Errorf("got %+v", report)
		}
	})
}

func TestAStoreThatHangsHoldsUpARevocationOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		kept := harness.ECKey(t)
		leaked := harness.ECKey(t)
		_, err := New(Config{}).Once(t.Context(), startRun(t, dir, nil, kept, leaked))
		must(t, err)

		released := make(chan struct{})
		defer close(released)
		hanging := listOnly{state.Directory(t.TempDir()), func() error {
			<-released
			return errors.New("it was down")
		}}
		issuers := startRun(t, dir, []state.Store{hanging}, kept, leaked)
		issuers.Revoke([]revocation.Entry{{Text: leaked.ID}}, nil)
		go func() { _, _ = New(Config{}).Once(t.Context(), issuers) }()
		time.Sleep(urgentStateTimeout + time.Second)
		if !copyHas(dir, kept) || copyHas(dir, leaked) {
			t.Error("the copy still has the revoked key, or has lost the other")
		}
	})
}

func TestAFormerFileThatAnOlderReleaseNotedIsKeptCurrentIfItHasTheIssuersKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		old := harness.ECKey(t)
		next := harness.ECKey(t)
		_, err := New(Config{}).Once(t.Context(), startRun(t, dir, nil, old))
		must(t, err)
		content, err := os.ReadFile(filepath.Join(dir, standardJWKSName))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, "keys.json"), content, 0o600))
		must(t, os.WriteFile(filepath.Join(dir, "other.json"), jwksOf(otherKey), 0o600))
		store := state.Directory(t.TempDir())
		_, err = store.Put(t.Context(), state.RecordName(dir)+".copy", []byte(`{"version":2,"jwksNames":["keys.json","other.json"]}`), "")
		must(t, err)

		report, err := New(Config{}).Once(t.Context(), startRun(t, dir, []state.Store{store}, old, next))
		must(t, err)
		for name, isOwn := range map[string]bool{"keys.json": true, "other.json": false} {
			content, err := os.ReadFile(filepath.Join(dir, name))
			must(t, err)
			warned := strings.Contains(fmt.Sprint(report.Copies[0].Warnings), name)
			if strings.Contains(string(content), next.ID) != isOwn || warned == isOwn {
				t.Errorf("%s has %s, after %+v", name, content, report)
			}
		}
	})
}
