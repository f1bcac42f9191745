package config

import (
	"fmt"
	"slices"
	"strings"
)

// Entry is one item of the file's issuers or issuerTemplates.
type Entry struct {
	// Issuer has only what could be read, if there is an Err.
	*Issuer
	Err error

	// The entry is at index in list, which is issuers or issuerTemplates, of the file at path.
	path, list string
	index      int
	// lines has the entry's own line first, and then that of each field and source.
	lines []fieldLine
	// locatable is set for a template whose objects, url and publishTo have no fault.
	locatable bool
}

// fieldLine is where a field is in the file.
type fieldLine struct {
	field string
	line  int
}

// Locate puts the line, the entry and a field, such as "sources[0]" or none, in front of an error.
func (e Entry) Locate(field string, err error) error {
	if err == nil || len(e.lines) == 0 {
		return err
	}
	line := e.lines[0].line
	if n := slices.IndexFunc(e.lines, func(l fieldLine) bool { return l.field == field }); n >= 0 {
		line = e.lines[n].line
	}
	return e.locate(line, field, err)
}

func (e Entry) locate(line int, field string, err error) error {
	where := slices.DeleteFunc([]string{fmt.Sprintf("%s:%d", e.path, line), e.name(), field}, func(s string) bool { return s == "" })
	return fmt.Errorf("%s: %w", strings.Join(where, ": "), err)
}

func (e Entry) name() string {
	switch {
	case e.Issuer == nil:
		return ""
	case e.path == "":
		return string(e.URLs[0])
	case len(e.URLs) == 0:
		return fmt.Sprintf("%s[%d]", e.list, e.index)
	}
	return fmt.Sprintf("%s[%d] (%s)", e.list, e.index, e.URLs[0])
}
