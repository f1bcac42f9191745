package harness

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Block is a fenced block of a Markdown page.
type Block struct {
	// Heading is the last one before it, without its marks.
	Heading        string
	Language, Text string
}

// Blocks returns the fenced blocks of a page, whose path is from the top of the repository.
func Blocks(t testing.TB, page string) (blocks []Block) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(Root(t), page))
	check(t, err)
	var block Block
	var inside bool
	for line := range strings.Lines(string(content)) {
		switch language, fence := strings.CutPrefix(strings.TrimSpace(line), "```"); {
		case fence && inside:
			blocks = append(blocks, block)
			inside = false
		case fence:
			block.Language = language
			block.Text = ""
			inside = true
		case inside:
			block.Text += line
		case strings.HasPrefix(line, "#"):
			block.Heading = strings.TrimSpace(strings.TrimLeft(line, "#"))
		}
	}
	return blocks
}

// Recipe returns the first block in a language under a heading. Replacements are pairs of the page's text and the
// test's, and each must apply, so that no example address is left in.
func Recipe(t testing.TB, page, heading, language string, replacements ...string) string {
	t.Helper()
	for _, block := range Blocks(t, page) {
		if block.Heading != heading || block.Language != language {
			continue
		}
		for n := 0; n < len(replacements); n += 2 {
			if !strings.Contains(block.Text, replacements[n]) {
				t.Fatalf("%s: the %s block under %q no longer has %q", page, language, heading, replacements[n])
			}
		}
		return strings.NewReplacer(replacements...).Replace(block.Text)
	}
	t.Fatalf("%s has no %s block under %q", page, language, heading)
	return ""
}
