package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/yamlalias"
)

// mapping is a YAML mapping, with what its << merges in.
type mapping struct {
	value
	fields map[string]*yaml.Node
	// absent is the node of each field that is left out.
	absent *yaml.Node
}

// mapping reads a value as a mapping. If known names any fields, every other field is a fault.
func (v value) mapping(known ...string) mapping {
	o := mapping{value: v, fields: map[string]*yaml.Node{}, absent: &yaml.Node{Line: v.node.Line}}
	switch {
	case v.isNull():
	case v.rejectCycle():
	case v.node.Kind != yaml.MappingNode:
		v.check(errors.New("must be a mapping of names to values"))
	default:
		v.addFields(o.fields)
	}
	var unknown []string
	for name := range o.fields {
		if len(known) > 0 && !slices.Contains(known, name) {
			unknown = append(unknown, name)
		}
	}
	slices.Sort(unknown)
	for _, name := range unknown {
		v.child(o.fields[name], v.field).check(fmt.Errorf("unknown field %.80q; the fields are %s", name, strings.Join(known, ", ")))
	}
	return o
}

// addFields adds those of a mapping's fields that aren't there yet: first its own, and then what it merges in.
// yaml.Node.Decode does the same, but compares each key with every other, and copies each node.
func (v value) addFields(fields map[string]*yaml.Node) {
	var merged *yaml.Node
	lines := map[string]int{}
	// A later value replaces one of this mapping's, but none of the mapping that merges it in.
	isOwn := map[string]bool{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := v.child(pair[0], v.field)
		name, ok := key.fieldName()
		if !ok {
			continue
		}
		line, repeated := lines[name]
		if repeated {
			// The other fields of an entry with a duplicate still say whose it is.
			v.faults = append(v.faults, fault{pair[0].Line, v.field, fmt.Errorf("mapping key %.80q already defined at line %d", name, line)})
		}
		lines[name] = pair[0].Line
		if pair[0].Tag == "!!merge" {
			merged = pair[1]
		} else if isOwn[name] || fields[name] == nil {
			isOwn[name] = true
			fields[name] = pair[1]
		}
	}
	if merged == nil {
		return
	}
	sources := []*yaml.Node{merged}
	if merged.Kind == yaml.SequenceNode {
		sources = merged.Content
	}
	for _, node := range sources {
		source := v.child(node, v.field)
		switch {
		case source.node.Kind == yaml.MappingNode:
			source.addFields(fields)
		case source.node.Tag == yamlalias.CycleTag:
			source.check(errors.New("merges in an alias inside its own anchor; write the fields out"))
		default:
			v.faults = append(v.faults, fault{node.Line, v.field, errors.New("map merge requires map or sequence of maps as the value")})
		}
	}
}

// fieldName reads a key. A null one names no field.
func (v value) fieldName() (name string, ok bool) {
	switch {
	case v.rejectCycle():
		return "", false
	case v.node.Kind != yaml.ScalarNode:
		return "", v.check(errors.New("has a list or a mapping as a field's name; write a single value"))
	case v.node.Tag == "!!str" || v.node.Tag == "!!merge":
		return v.node.Value, true
	case v.isNull():
		return "", false
	}
	decoded := new(string)
	ok = v.check(v.node.Decode(decoded))
	return *decoded, ok
}

// has reports whether a field is written, even with no value.
func (o mapping) has(name string) bool {
	_, found := o.fields[name]
	return found
}

// get returns a null value for a field that is left out.
func (o mapping) get(name string) value {
	node, ok := o.fields[name]
	if !ok {
		node = o.absent
	}
	// Each value below a field repeats its name.
	name = name[:min(len(name), maxIDLength)]
	if o.field == "" {
		return o.child(node, name)
	}
	return o.child(node, o.field+"."+name)
}
