// Package input reads files and responses up to a size limit, with errors that name the cause.
// Most callers need [ReadText], or [ReadFile] for bytes. [IsSecret] checks a value that is to be stored or shown.
package input

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

const (
	// MaxDocument is the size limit of a key file or a fetched document.
	MaxDocument = 1 << 20
	// MaxToken is the size limit of a token.
	MaxToken = 64 << 10
)

// ReadFile returns the bytes of a regular file of at most limit bytes. Its errors start with
// the path, unless the path is itself a pasted secret.
func ReadFile(path string, limit int64) ([]byte, error) {
	data, err := readRegular(path, limit)
	if err != nil {
		return nil, FileError(path, err)
	}
	return data, nil
}

// Digest changes when the content of any of the files does. One that can't be read counts as empty, and is for
// whatever uses it to report.
func Digest(paths []string, limit int64) string {
	hash := sha256.New()
	for _, path := range paths {
		data, _ := ReadFile(path, limit)
		hash.Write(data)
	}
	return string(hash.Sum(nil))
}

// LooksPasted guesses whether a path that couldn't be read is a secret in place of a file name. A missing file
// can look like one, so the answer may only choose the words of an error.
func LooksPasted(path string) bool {
	_, err := os.Lstat(path)
	return err != nil && (sanitize.Redact(path) != path || IsSecret(path))
}

// FileError puts a path in front of what went wrong with it, unless it looks pasted or is too long to be a path.
func FileError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case LooksPasted(path):
		const advice = "the value is a token or a key, not a file name; save it to a file and give that file's path"
		return fmt.Errorf("%s (tried as a path: %w)", advice, err)
	case errors.Is(err, syscall.ENAMETOOLONG):
		return errors.New("the value is too long for a file name; if it is a file's content, save it to a file and give that file's path")
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: %w; check the path", path, err)
	}
	return fmt.Errorf("%s: %w", path, err)
}

func readRegular(path string, limit int64) ([]byte, error) {
	// Stat comes first because opening a named pipe blocks until it has a writer.
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("is a directory; name each file")
	case !info.Mode().IsRegular():
		return nil, errors.New("is a pipe or a device, which can't be read again; save it to a file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(file, limit)
}

// ReadAll reads r to its end, and fails as soon as it has given more than limit bytes.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("is larger than the limit of %s", size(limit))
	}
	return data, nil
}

func size(bytes int64) string {
	if bytes >= 1<<20 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d KiB", bytes>>10)
}

// Decode converts data that starts with a byte order mark to UTF-8, and returns other data itself.
func Decode(data []byte) ([]byte, error) {
	// No mark starts with ASCII, and the transformer would copy the data.
	if len(data) > 0 && data[0] < utf8.RuneSelf {
		return data, nil
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return decoded, err
}

// ReadText is ReadFile followed by Decode.
func ReadText(path string, limit int64) ([]byte, error) {
	data, err := ReadFile(path, limit)
	if err != nil {
		return nil, err
	}
	return Decode(data)
}
