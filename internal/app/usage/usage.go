// Package usage reports mistakes in how a command was called: its flags, its arguments and the files that they name.
//
// A command joins all of its mistakes with errors.Join, each named by [FlagError]. [Causes] takes them apart for printing.
package usage

import (
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

// Error marks a mistake that a command finds only once it runs. The exit code is 2 for it, not 1.
type Error struct{ Err error }

func (e Error) Error() string { return e.Err.Error() }

func (e Error) Unwrap() error { return e.Err }

// Causes undoes errors.Join, at any depth. An error that wraps others in words of its own stays whole.
func Causes(err error) []error {
	if err == nil {
		return nil
	}
	if marked, ok := err.(Error); ok { //nolint:errorlint // One that is wrapped has the wrapper's words around it.
		return Causes(marked.Err)
	}
	joined, ok := err.(interface{ Unwrap() []error })
	// fmt.Errorf with two %w has that method too, and package errors doesn't export the type of a join.
	if !ok || reflect.TypeOf(err) != reflect.TypeOf(errors.Join(io.EOF, io.EOF)) {
		return []error{err}
	}
	var all []error
	for _, cause := range joined.Unwrap() {
		all = append(all, Causes(cause)...)
	}
	return all
}

// FlagError names the flag in front of each error that err joins. It returns nil for nil.
func FlagError(flag string, err error) error {
	var named []error
	for _, cause := range Causes(err) {
		named = append(named, fmt.Errorf("--%s: %w", flag, cause))
	}
	return errors.Join(named...)
}

// CheckArgs refuses all but the first most arguments.
func CheckArgs(args []string, most int) error {
	if len(args) > most {
		return fmt.Errorf("unexpected argument %q; repeat a flag for each of its values, and write a switch as --flag=false", args[most])
	}
	return nil
}

// NotNegative checks a flag that takes a duration.
func NotNegative(flag string, value time.Duration) error {
	if value < 0 {
		return fmt.Errorf("--%s: %s is negative; give 0 or more", flag, value)
	}
	return nil
}

// CheckAddress checks a flag that takes [HOST]:PORT.
func CheckAddress(flag, address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("--%s: %q is not [HOST]:PORT; write it as :8443, 127.0.0.1:8443 or [::1]:8443", flag, address)
	}
	return nil
}

// CheckKeyID checks a flag that names a key, as an entry of a revocation list does.
func CheckKeyID(flag, value string) error {
	switch {
	case input.IsSecret(value):
		return fmt.Errorf("--%s: the value is a token or a key; give the key's ID", flag)
	case strings.Trim(value, "\"' \t\r\n") != value:
		return fmt.Errorf("--%s: %.100q has quotes or white space around it; give the ID alone", flag, value)
	}
	return nil
}
