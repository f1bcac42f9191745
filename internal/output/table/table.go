// Package table prints a report for a terminal: rows in aligned columns, and notes below them. It escapes all text, which
// may come from a remote server.
//
// Call [New], then [Writer.Row] for each line, and last [Writer.Finish].
package table

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

// Writer holds rows back until it knows how wide their columns are.
type Writer struct {
	aligned *tabwriter.Writer
}

// New returns a Writer that puts two spaces between columns.
func New(w io.Writer) *Writer {
	return &Writer{aligned: tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
}

// Row adds a line. One cell makes a line of plain text, and none makes an empty line.
func (w *Writer) Row(cells ...string) {
	escaped := make([]string, len(cells))
	for n, cell := range cells {
		escaped[n] = sanitize.Escape(cell)
	}
	fmt.Fprintln(w.aligned, strings.Join(escaped, "\t"))
}

// Finish adds the notes, if any, after an empty line, and writes out what is still held back.
func (w *Writer) Finish(notes []string) error {
	if len(notes) > 0 {
		w.Row()
	}
	for _, note := range notes {
		w.Row(note)
	}
	return w.aligned.Flush()
}
