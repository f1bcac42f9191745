package files

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func writeInPlace(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAFirstReadWaitsForAListThatIsBeingRewritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "revoked")
		writeInPlace(t, path, "")
		if err := os.Chtimes(path, time.Time{}, time.Now()); err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(filewatch.DebounceTime/2, func() { _ = os.WriteFile(path, []byte("leaked"), 0o600) })
		entries, err := (&Revocations{Paths: []string{path}}).Load()
		if err != nil || len(entries) != 1 || entries[0].Text != "leaked" {
			t.Errorf("got %v, %v", entries, err)
		}
	})
}

func TestTheLimitOnTheFilesSize(t *testing.T) {
	padded := "apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers: [{url: 'https://a.example', sources: [{file: {path: a}}]}]\n" +
		strings.Repeat(strings.Repeat("#", 1023)+"\n", config.MaxFileSize/1024)
	for size, want := range map[int]string{config.MaxFileSize: "<nil>", config.MaxFileSize + 1: "larger than the limit of 32 MiB"} {
		list, _ := (&Configuration{Path: harness.TempFile(t, "fleet.yaml", []byte(padded[:size]))}).Load()
		if got := fmt.Sprint(list.Errors()); !strings.Contains(got, want) {
			t.Errorf("%d bytes: got %s, want %s", size, got, want)
		}
	}
}
