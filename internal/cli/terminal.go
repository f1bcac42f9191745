package cli

import (
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

const terminalWidth = 100

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// wantsColour follows no-color.org.
func wantsColour(w io.Writer) bool {
	return isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// wrap breaks each long line, at a space if it has one, and indents the rest. A command stays whole, to be copied.
func wrap(text string) string {
	const indent = "    "
	var out strings.Builder
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "  issuer-discovery ") {
			out.WriteString(line)
			continue
		}
		rest := []rune(strings.TrimSuffix(line, "\n"))
		for len(rest) > terminalWidth {
			cut := terminalWidth
			for i := terminalWidth; i > len(indent); i-- {
				if rest[i] == ' ' {
					cut = i
					break
				}
			}
			out.WriteString(strings.TrimRight(string(rest[:cut]), " ") + "\n")
			rest = []rune(indent + strings.TrimLeft(string(rest[cut:]), " "))
		}
		out.WriteString(string(rest) + "\n")
	}
	return out.String()
}
