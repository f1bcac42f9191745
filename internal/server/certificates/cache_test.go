package certificates

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/atomicfile"
)

func TestAStartRemovesAKeyThatAKilledWriteHasLeft(t *testing.T) {
	config := ACMEConfig{CacheDir: t.TempDir(), DirectoryURL: "https://ca.example/directory"}
	first, err := NewACME(config)
	if err != nil {
		t.Fatal(err)
	}
	left := filepath.Join(string(first.cache), atomicfile.TempPrefix+"1")
	if err := os.WriteFile(left, []byte("a key"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(left, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	if _, err := NewACME(config); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(left); err == nil {
		t.Error("it is still there")
	}
}
