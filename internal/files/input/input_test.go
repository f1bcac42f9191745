package input

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const token = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJzb21lb25lIn0.c2lnbmF0dXJl"

func save(t *testing.T, data string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReadFileNamesThePathAndTheCause(t *testing.T) {
	if data, err := ReadFile(save(t, strings.Repeat("x", 1024)), 1024); len(data) != 1024 || err != nil {
		t.Errorf("at the limit: %d bytes, %v", len(data), err)
	}
	missing := filepath.Join(t.TempDir(), "missing")
	causes := map[string]string{
		save(t, strings.Repeat("x", 1025)): "is larger than the limit of 1 KiB",
		t.TempDir():                        "is a directory; name each file",
		missing:                            "; check the path",
	}
	if runtime.GOOS != "windows" {
		causes[os.DevNull] = "is a pipe or a device, which can't be read again; save it to a file"
	}
	for path, want := range causes {
		_, err := ReadFile(path, 1024)
		named := err != nil && strings.HasPrefix(err.Error(), path+": ") && strings.HasSuffix(err.Error(), want)
		if !named || errors.Is(err, fs.ErrNotExist) != (path == missing) {
			t.Errorf("got %v, want %s: %s", err, path, want)
		}
	}
}

func TestTokenInPlaceOfAPathIsNotEchoed(t *testing.T) {
	_, err := ReadText(token, 1024)
	if err == nil || strings.Contains(err.Error(), "eyJ") || !strings.Contains(err.Error(), "not a file name") {
		t.Errorf("got %v", err)
	}
}

func TestAPathThatResemblesATokenIsTriedLikeAnyOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), lookalike)
	if _, err := ReadFile(path, 1024); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	if err := os.WriteFile(path, []byte("content"), 0o600); err != nil {
		t.Fatal(err)
	}
	if data, err := ReadFile(path, 1024); string(data) != "content" || err != nil {
		t.Errorf("got %q, %v", data, err)
	}
	if _, err := ReadFile(path, 1); err == nil || !strings.HasPrefix(err.Error(), path+": is larger") {
		t.Errorf("a file over the limit gave %v", err)
	}
}

func TestReadTextGoesByTheByteOrderMark(t *testing.T) {
	for data, want := range map[string]string{
		"": "", "é": "é", "\xef\xbb\xbfé": "é", "\xff\xfe\xe9\x00": "é", "\xfe\xff\x00\xe9": "é", "0\x82\xff\x00": "0\x82\xff\x00",
	} {
		if got, err := ReadText(save(t, data), 1024); string(got) != want || err != nil {
			t.Errorf("%q gave %q, %v", data, got, err)
		}
	}
}

func TestReadCertPool(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	bundle := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	pool, err := ReadCertPool(save(t, "\ufeff"+strings.ReplaceAll(bundle, "\n", "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := server.Certificate().Verify(x509.VerifyOptions{Roots: pool}); err != nil {
		t.Error(err)
	}
	if pool, err := ReadCertPool(""); pool != nil || err != nil {
		t.Errorf("no path gave %v, %v", pool, err)
	}
	if _, err := ReadCertPool(save(t, bundle[:100])); err == nil || !strings.Contains(err.Error(), "is truncated") {
		t.Errorf("half a certificate gave %v", err)
	}
}

func TestALongPathIsReadButAnOverlongOneIsNotEchoed(t *testing.T) {
	for _, name := range []string{"MIGRATION", "MFA", "MHz", "MIIS", "MDMConfig"} {
		path := "/srv/" + name + strings.Repeat("/clusters/blue", 8)
		if _, err := ReadFile(path, 1024); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s gave %v", path, err)
		}
	}
	_, err := ReadFile(strings.Repeat("opaque", 50), 1024)
	if runtime.GOOS != "windows" && (err == nil || strings.Contains(err.Error(), "opaque")) {
		t.Errorf("got %v", err)
	}
}
