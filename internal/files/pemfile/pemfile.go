// Package pemfile reads PEM as people save it: indented, on one line, with any line endings, with text around the blocks,
// or joined from files that each have a byte order mark. It does no I/O.
//
// encoding/pem skips a block that it can't read. Here that is an [*Error], which has the line and never quotes a block.
//
// Call [CleanBundle] for CA certificates, [Chain] for a serving certificate, and [Decode] for anything else.
package pemfile

import (
	"encoding/pem"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Block is what lies between a BEGIN line and its END line.
type Block struct {
	// Type is the label, such as PUBLIC KEY.
	Type string
	// Number counts the file's blocks from 1. Line is that of BEGIN.
	Number, Line int
	// Bytes is nil if the block is Encrypted.
	Bytes     []byte
	Encrypted bool
}

// String names the block for a message, as in "block 2 (PUBLIC KEY, line 5)".
func (b Block) String() string {
	return fmt.Sprintf("block %d (%s, line %d)", b.Number, b.Type, b.Line)
}

// Error is a damaged block.
type Error struct {
	// Type is empty if the block is too damaged to have one.
	Type string
	Line int
	// Where and Problem are the subject of the message and the rest of it.
	Where, Problem string
}

func (e *Error) Error() string { return e.Where + " " + e.Problem }

func (b Block) damaged(problem string) *Error {
	return &Error{Type: b.Type, Line: b.Line, Where: b.String(), Problem: problem}
}

func damagedLine(line int, problem string) *Error {
	return &Error{Line: line, Where: fmt.Sprintf("line %d", line), Problem: problem}
}

// Stray is a sign that the text outside the blocks holds something that would be silently left out.
type Stray struct {
	Pattern *regexp.Regexp
	// Problem follows "line 5".
	Problem string
}

// WrappedInBase64 is sought outside the comments of every file. A caller lists it to have it sought in comments too, or before a
// stray of its own that could match such text by chance.
var WrappedInBase64 = Stray{
	Pattern: regexp.MustCompile(`LS0tLS1CRUdJT`),
	Problem: "is PEM wrapped in base64, as in a Secret's data; decode it with base64 -d",
}

// commonStrays are sought in every file, after the caller's.
var commonStrays = []Stray{
	{regexp.MustCompile(`\x00`), "has NUL bytes, from an interrupted write or an encoding such as UTF-16; save the file again as UTF-8"},
	{regexp.MustCompile(`(?m)^[^#\n]*` + WrappedInBase64.Pattern.String()), WrappedInBase64.Problem},
	{
		regexp.MustCompile(`(?m)^[^#\n]*((BEGIN|END) [A-Z0-9 ]*(KEY|CERTIFICATE)-|-----B[A-Z0-9 ]*-*$)`),
		"is a damaged BEGIN or END line; copy the block again",
	},
}

// markerOrComment matches a comment too, so that a marker inside one isn't matched.
var markerOrComment = regexp.MustCompile(`#.*|-----(BEGIN|END) ([A-Z0-9. ]{1,40})-----`)

// marker is a BEGIN or an END line.
type marker struct {
	begins bool
	label  string
	line   int
	// before is the text since the previous marker.
	before passage
}

// passage is text between two markers, and the line that it starts on.
type passage struct {
	text string
	line int
}

// Decode returns the blocks of UTF-8 text. A block that is commented out with # counts as text. The text outside the
// blocks must match none of strays. With an error, it returns the blocks that come before the damage.
func Decode(data []byte, strays ...Stray) ([]Block, error) {
	strays = slices.Concat(strays, commonStrays)
	markers, tail := findMarkers(data)
	var blocks []Block
	for pair := range slices.Chunk(markers, 2) {
		if err := pair[0].before.check(strays); err != nil {
			return blocks, err
		}
		block, err := decodeBlock(len(blocks)+1, pair)
		if err != nil {
			return blocks, err
		}
		blocks = append(blocks, block)
	}
	if err := tail.check(strays); err != nil {
		return blocks, err
	}
	lastLine := strings.TrimSpace(tail.text[strings.LastIndexByte(tail.text, '\n')+1:])
	if lastLine != "" && strings.HasPrefix("-----BEGIN", lastLine) { //nolint:gocritic // The line is the prefix.
		return blocks, damagedLine(tail.lineAt(len(tail.text)), "is truncated in its BEGIN line; copy the block again")
	}
	return blocks, nil
}

// findMarkers also returns the text after the last one. encoding/pem would only find a marker that has a line to itself.
func findMarkers(data []byte) (markers []marker, tail passage) {
	text := strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n").Replace(string(data))
	offset := 0
	line := 1
	for _, match := range markerOrComment.FindAllStringSubmatchIndex(text, -1) {
		if text[match[0]] == '#' {
			continue
		}
		before := passage{text: text[offset:match[0]], line: line}
		offset = match[1]
		line = before.lineAt(len(before.text))
		markers = append(markers, marker{
			begins: text[match[2]:match[3]] == "BEGIN",
			label:  text[match[4]:match[5]],
			line:   line,
			before: before,
		})
	}
	return markers, passage{text: text[offset:], line: line}
}

func (p passage) lineAt(offset int) int { return p.line + strings.Count(p.text[:offset], "\n") }

func (p passage) check(strays []Stray) error {
	if strings.TrimSpace(p.text) == "" {
		return nil
	}
	for _, stray := range strays {
		if match := stray.Pattern.FindStringIndex(p.text); match != nil {
			return damagedLine(p.lineAt(match[1]), stray.Problem)
		}
	}
	return nil
}

// decodeBlock takes the next two markers, or the last one alone.
func decodeBlock(number int, pair []marker) (Block, error) {
	block := Block{Type: pair[0].label, Number: number, Line: pair[0].line}
	if !pair[0].begins {
		err := block.damaged(fmt.Sprintf("ends on line %d but has no BEGIN line; copy it again", block.Line))
		err.Where = fmt.Sprintf("block %d (%s)", number, block.Type)
		return Block{}, err
	}
	if len(pair) < 2 || pair[1].begins || pair[1].label != block.Type {
		return Block{}, block.damaged("is truncated: it has no matching END line; copy it again")
	}
	body := pair[1].before.text
	if block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(body, "Proc-Type:") {
		block.Encrypted = true
		return block, nil
	}
	if strings.Contains(body, `\n`) {
		return Block{}, block.damaged(`has \n in place of line breaks; unescape it, as jq -r does`)
	}
	base64 := strings.Join(strings.Fields(body), "")
	decoded, _ := pem.Decode(fmt.Appendf(nil, "-----BEGIN %[1]s-----\n%[2]s\n-----END %[1]s-----\n", block.Type, base64))
	// A stray colon would make a header of the whole body.
	if decoded == nil || len(decoded.Headers) > 0 {
		return Block{}, block.damaged("is truncated or corrupt; copy or export it again")
	}
	block.Bytes = decoded.Bytes
	return block, nil
}

// Encode returns the blocks as encoding/pem writes them, for a library that takes only PEM.
func Encode(blocks ...Block) (clean []byte) {
	for _, block := range blocks {
		clean = append(clean, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})...)
	}
	return clean
}
