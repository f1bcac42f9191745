package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/yamlalias"
)

// onlyDocument refuses a second document, whose entries would be left out. list is the name of the main field,
// and maxExpanded the most bytes that aliases may make of the file.
func onlyDocument(data []byte, list string, maxExpanded int) (*yaml.Node, error) {
	data, err := input.Decode(data)
	if err == nil {
		data, err = jsonAsYAML(data)
	}
	if err != nil {
		return nil, err
	}
	var root *yaml.Node
	documents := yaml.NewDecoder(withDocumentStart(data))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("is empty; it needs apiVersion, kind and " + list)
		case errors.Is(err, io.EOF):
			return root, yamlalias.Check(root, len(data), maxExpanded)
		case err != nil:
			return nil, fmt.Errorf("is not valid YAML or JSON: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), syntaxHint(data))
		case document.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, fmt.Errorf("has a second document on line %d; put all %s in one list", document.Line, list)
		default:
			root = document.Content[0]
		}
	}
}

// withDocumentStart puts "--- " before the brace that a JSON file starts with, and keeps every line. Without it the whole
// object could be a mapping's key, so the YAML library would hold all of its tokens until it ends.
func withDocumentStart(data []byte) io.Reader {
	rest := bytes.TrimLeft(data, " \r\n")
	if !bytes.HasPrefix(rest, []byte("{")) {
		return bytes.NewReader(data)
	}
	blankLines := bytes.TrimRight(data[:len(data)-len(rest)], " ")
	return io.MultiReader(bytes.NewReader(blankLines), strings.NewReader("--- "), bytes.NewReader(rest))
}

const slashComment = "a // or /* comment, which neither JSON nor YAML allows; remove it, or start it with #"

var (
	fenceLine   = regexp.MustCompile("(?m)^[ \t]*(```|~~~)")
	commentLine = regexp.MustCompile(`(?m)^[ \t]*/[/*]`)
	// In a JSON string: an escape or a surrogate pair, and the characters that YAML takes for something else.
	jsonEscape = regexp.MustCompile(`\\u[dD][89abAB]..\\u....|\\u....|\\.|[^\x00-\x7e]`)
)

// jsonAsYAML rewrites the little of JSON that isn't YAML, such as surrogate pairs, and keeps every line.
func jsonAsYAML(data []byte) ([]byte, error) {
	if !json.Valid(data) {
		return data, checkComment(data)
	}
	if bytes.Contains(data, []byte("\t")) {
		data = bytes.ReplaceAll(data, []byte("\t"), []byte(" "))
	}
	// Most files have nothing to replace, and the regular expression is slow.
	if !slices.ContainsFunc(data, func(b byte) bool { return b == '\\' || b > '~' }) {
		return data, nil
	}
	return jsonEscape.ReplaceAllFunc(data, func(escape []byte) []byte {
		var character string
		if json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &character) != nil || strings.ContainsRune(character, utf8.RuneError) {
			return escape // The YAML parser reports it, with its line.
		}
		return fmt.Appendf(nil, `\U%08x`, []rune(character)[0])
	}), nil
}

// checkComment refuses JSON that a comment has made invalid, since YAML could take that for part of a name or a value.
func checkComment(data []byte) error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage)))
	if !ok {
		return nil
	}
	at := max(syntax.Offset-1, 0)
	if bytes.HasPrefix(data[at:], []byte("//")) || bytes.HasPrefix(data[at:], []byte("/*")) {
		return fmt.Errorf("line %d has %s", 1+bytes.Count(data[:at], []byte("\n")), slashComment)
	}
	return nil
}

func syntaxHint(data []byte) string {
	switch {
	case fenceLine.Match(data):
		return "; the file has a Markdown code fence, so keep only what is inside it"
	case commentLine.Match(data):
		return "; the file has " + slashComment
	case bytes.Contains(data, []byte("\u00a0")):
		return "; the file has no-break spaces, which YAML doesn't take for spaces"
	case bytes.Contains(data, []byte("\t")):
		return "; the file has tabs, which can't indent YAML"
	}
	return ""
}
