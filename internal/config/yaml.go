package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/yamlalias"
)

const maxErrors = 20

// decoder collects what is wrong with one entry, or with the top of the file. It decodes one mapping at a time,
// since decoding into structs would name Go's types in its errors, and lose the lines of values.
type decoder struct {
	Entry
	faults []fault
}

// fault waits to be reported until the entry's URL is known.
type fault struct {
	line  int
	field string
	err   error
}

func (d *decoder) err() error {
	var errs []error
	for _, f := range d.faults[:min(len(d.faults), maxErrors)] {
		errs = append(errs, d.locate(f.line, f.field, f.err))
	}
	return errors.Join(errs...)
}

// value is a field's node. That of a field that is left out is null, on the line of its mapping.
type value struct {
	*decoder
	node  *yaml.Node
	field string
}

// child follows an alias. [onlyDocument] has bounded where that leads.
func (v value) child(node *yaml.Node, field string) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return value{v.decoder, node, field}
}

func (v value) isNull() bool { return v.node.Kind == 0 || v.node.ShortTag() == "!!null" }

// rejectCycle reports an alias inside its own anchor, and whether the value is one. Nothing else can be said of such a value.
func (v value) rejectCycle() bool {
	if v.node.Tag != yamlalias.CycleTag {
		return false
	}
	v.check(errors.New("is an alias inside its own anchor, and so would contain itself; write the value out"))
	return true
}

// check reports err, if any, and whether there was none.
func (v value) check(err error) bool {
	if loadErr, ok := errors.AsType[*yaml.LoadError](err); ok {
		v.faults = append(v.faults, fault{cmp.Or(loadErr.Mark.Line, v.node.Line), v.field, errors.New(loadErr.Message)})
	} else if err != nil {
		v.faults = append(v.faults, fault{v.node.Line, v.field, err})
	}
	return err == nil
}

func (v value) list() (items []value) {
	if v.rejectCycle() {
		return nil
	}
	if v.node.Kind != yaml.SequenceNode && !v.isNull() {
		v.check(errors.New("must be a list; put it in [brackets], or start each item with a dash"))
		return nil
	}
	items = make([]value, len(v.node.Content))
	for i, item := range v.node.Content {
		items[i] = v.child(item, v.field+"["+strconv.Itoa(i)+"]")
	}
	return items
}

// text returns a scalar as it is written, so that a key ID such as 007 isn't read as a number. It returns
// nothing for one that fails a check.
func (v value) text(checks ...checker) string {
	if v.rejectCycle() {
		return ""
	}
	var err error
	switch {
	case v.isNull():
	case v.node.Kind != yaml.ScalarNode:
		err = errors.New("must be a single value, not a list or a mapping")
	case !strings.HasPrefix(v.node.ShortTag(), "!!") || v.node.Tag == "!!binary":
		err = fmt.Errorf("has the YAML tag %.40q, which is not supported; write the value out", v.node.Tag)
	default:
		for _, check := range checks {
			if v.node.Value != "" {
				err = cmp.Or(err, check(v.node.Value))
			}
		}
	}
	if !v.check(err) || v.isNull() {
		return ""
	}
	return v.node.Value
}

func (v value) required(check checker) string {
	if v.rejectCycle() {
		return ""
	}
	if v.isNull() || v.node.Kind == yaml.ScalarNode && v.node.Value == "" {
		v.check(errors.New("is required, and can't be empty"))
	}
	return v.text(check)
}

// texts returns the items of a list that pass check.
func (v value) texts(check checker) (values []string) {
	for _, item := range v.list() {
		if text := item.required(check); text != "" {
			values = append(values, text)
		}
	}
	return values
}

// json converts a value. A scalar that JSON wouldn't read as it is written, such as a date, stays text.
func (v value) json(depth int) (encoded json.RawMessage) {
	literal := v.node.Value
	switch {
	case depth > 32:
		v.check(errors.New("is nested deeper than the limit of 32"))
	case v.node.Kind == yaml.MappingNode:
		encoded, _ = json.Marshal(v.members(depth))
	case v.node.Kind == yaml.SequenceNode:
		items := []json.RawMessage{}
		for _, item := range v.list() {
			items = append(items, item.json(depth+1))
		}
		encoded, _ = json.Marshal(items)
	case v.isNull():
	case v.node.ShortTag() == "!!bool" && json.Valid([]byte(strings.ToLower(literal))):
		encoded = []byte(strings.ToLower(literal))
	case (v.node.ShortTag() == "!!int" || v.node.ShortTag() == "!!float") && json.Valid([]byte(literal)):
		encoded = []byte(literal)
	default:
		encoded, _ = json.Marshal(v.text())
	}
	return encoded
}

func (v value) members(depth int) map[string]json.RawMessage {
	o := v.mapping()
	members := map[string]json.RawMessage{}
	for name := range o.fields {
		members[name] = o.get(name).json(depth + 1)
	}
	return members
}

// nonEmpty reports a list that is empty or left out, with advice on what to add.
func (v value) nonEmpty(advice string) value {
	if v.isNull() || v.node.Kind == yaml.SequenceNode && len(v.node.Content) == 0 {
		v.check(errors.New("is required; add " + advice))
	}
	return v
}
