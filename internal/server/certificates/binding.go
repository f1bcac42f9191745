package certificates

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

// ReadHMACKey reads the key of an external account binding, which CAs hand out in base64url (RFC 8555, section 7.3.4).
func ReadHMACKey(path string) ([]byte, error) {
	// Nothing tells a key that is given in place of the path from a file's name, so the error has neither.
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w; let the server's user reach the file", fs.ErrPermission)
	}
	if missing, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%w; give the path of a file that holds the key, and not the key itself", missing.Err)
	}
	content, err := input.ReadText(path, input.MaxDocument)
	if err != nil {
		return nil, err
	}
	text := strings.Trim(strings.TrimSpace(string(content)), `"'`)
	text = strings.NewReplacer("+", "-", "/", "_").Replace(strings.TrimRight(text, "="))
	key, err := base64.RawURLEncoding.DecodeString(text)
	// The decoder skips line breaks, and so would join the key to a line with its ID.
	if err != nil || len(key) == 0 || strings.ContainsAny(text, "\r\n") {
		return nil, fmt.Errorf("%s: is empty, or not one line of base64; save only the HMAC key in it, with no label or key ID", path)
	}
	return key, nil
}
