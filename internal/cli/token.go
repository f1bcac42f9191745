package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

// readToken reads a token once, so path may be a pipe, or "-" for standard input.
func (p *program) readToken(path string) (string, error) {
	name := "standard input"
	source := p.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil && input.LooksPasted(path) {
			return "", errors.New("the value is a token, not a file name; save it to a file, or pipe it in and give -")
		}
		if err != nil {
			return "", input.FileError(path, err)
		}
		defer file.Close()
		name = path
		source = file
	}
	data, err := p.readPasted(source)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	rawToken, err := token.Clean(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return rawToken, nil
}

// readPasted asks a terminal for one line, unechoed. In its usual mode a terminal would cut the line
// short, on macOS at 1,024 bytes.
func (p *program) readPasted(source io.Reader) ([]byte, error) {
	file, ok := source.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return input.ReadAll(source, input.MaxToken)
	}
	state, err := term.MakeRaw(int(file.Fd()))
	if err != nil {
		return nil, err
	}
	defer term.Restore(int(file.Fd()), state) //nolint:errcheck // There is no other way to restore it.
	line, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{file, p.stderr}, "").ReadPassword("Paste the token and press Enter: ")
	if errors.Is(err, io.EOF) {
		fmt.Fprint(p.stderr, "\r\n")
		return nil, errors.New("no token was entered")
	}
	return []byte(line), err
}
