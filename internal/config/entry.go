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

	path, list string
	index      int
	// lines has the line of each field and source, and under no name the entry's own.
	lines []fault
	// locatable is set for a template whose objects, url and publishTo have no fault.
	locatable bool
}

// Locate puts the line, the entry and a field, such as "sources[0]" or none, in front of an error.
func (e Entry) Locate(field string, err error) error {
	if err == nil || len(e.lines) == 0 {
		return err
	}
	return e.locate(e.lines[max(slices.IndexFunc(e.lines, func(f fault) bool { return f.field == field }), 0)].line, field, err)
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
		return e.URLs[0]
	case len(e.URLs) == 0:
		return fmt.Sprintf("%s[%d]", e.list, e.index)
	}
	return fmt.Sprintf("%s[%d] (%s)", e.list, e.index, e.URLs[0])
}
