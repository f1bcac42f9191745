// Package yamlalias bounds what a YAML file's aliases can make of it. Call [Check] before anything follows them.
package yamlalias

import (
	"fmt"

	"go.yaml.in/yaml/v4"
)

const (
	// maxExpansion is how many times its own size a file may be with its aliases written out.
	maxExpansion = 1000
	// nodeSize is what a value counts for besides its text, so that empty ones aren't free.
	nodeSize = 8
)

// CycleTag is that of the value which [Check] gives an alias inside its own anchor.
const CycleTag = "!alias-inside-its-own-anchor"

// Check refuses a document that is too large with its aliases written out: over limit bytes, or far over the size of its
// file. It visits each node once, and whatever reads the document afterwards needn't count.
//
// An alias inside its own anchor is a slip, which must not keep the rest of the file from applying. It is given a value
// with a tag that no field takes.
func Check(root *yaml.Node, fileSize, limit int) error {
	e := expansion{limit: limit, limitName: fmt.Sprintf("%d MiB", limit>>20), anchors: map[*yaml.Node]int{}}
	if fileSize < limit/maxExpansion {
		e.limit = fileSize * maxExpansion
		e.limitName = fmt.Sprintf("%d times the file's size", maxExpansion)
	}
	return e.add(root)
}

// expansion adds up the size of a document.
type expansion struct {
	size      int
	limit     int
	limitName string
	// anchors has the size of each anchored node that has ended.
	anchors map[*yaml.Node]int
}

func (e *expansion) add(node *yaml.Node) error {
	start := e.size
	e.size += len(node.Value) + nodeSize
	if node.Kind == yaml.AliasNode {
		// An anchor always starts before its aliases.
		size, ended := e.anchors[node.Alias]
		if !ended {
			node.Alias = &yaml.Node{Kind: yaml.ScalarNode, Tag: CycleTag, Line: node.Line}
		}
		e.size += size
	}
	if e.size > e.limit {
		return fmt.Errorf("by line %d, its aliases expand past the limit of %s; repeat less", node.Line, e.limitName)
	}
	for _, child := range node.Content {
		if err := e.add(child); err != nil {
			return err
		}
	}
	if node.Anchor != "" {
		e.anchors[node] = e.size - start
	}
	return nil
}
