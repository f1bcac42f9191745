package rotation

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

// Display shows progress: as a bar on a terminal, and elsewhere as a line for each tenth of the wait.
type Display struct {
	Out      io.Writer
	Terminal bool

	last Progress
	// started is set once last is.
	started bool
	// drawn is set while the cursor is at the end of the bar.
	drawn bool
}

// Show prints what has changed since its last call. Use it as the Report of a [Wait] or a [Removal].
func (d *Display) Show(p Progress) {
	last := d.last
	started := d.started
	d.last = p
	d.started = true
	wasRunning := started && last.Gap == nil
	switch {
	case p.Failure != nil:
		if last.Failure == nil {
			d.line("a check failed, and is tried again: %s", p.Failure)
		}
	case p.Gap != nil && wasRunning:
		d.line("gap after %s, so the clock restarts: %s", round(last.Held), p.Gap)
	case p.Gap != nil:
		// A line isn't printed twice in a row.
		if !started || p.Gap.Error() != last.Gap.Error() {
			d.line("waiting: %s", p.Gap)
		}
	case wasRunning && p.Held < last.Held:
		d.line("the key changed, or went unwatched for too long, so the clock restarts")
	case d.Terminal:
		// The bar's line is redrawn, so it has to be a short one.
		if !wasRunning {
			d.line("waiting until %s for %s", p.State, p.Needed)
		}
		d.drawBar(p)
	case !wasRunning || p.share(10) != last.share(10):
		d.line("%s", p)
	}
}

func (d *Display) drawBar(p Progress) {
	const width = 30
	filled := p.share(width)
	bar := strings.Repeat("#", filled) + strings.Repeat("-", width-filled)
	fmt.Fprintf(d.Out, "\r[%s] %s\x1b[K", bar, p.left())
	d.drawn = true
}

// End leaves the cursor at the start of a line.
func (d *Display) End() {
	if d.drawn {
		fmt.Fprintln(d.Out)
	}
	d.drawn = false
}

func (d *Display) line(format string, args ...any) {
	d.End()
	fmt.Fprintln(d.Out, sanitize.Escape(sanitize.Redact(fmt.Sprintf(format, args...))))
}

func (p Progress) String() string {
	return fmt.Sprintf("%s for %s of %s; %s", p.State, round(min(p.Held, p.Needed)), p.Needed, p.left())
}

func (p Progress) left() string { return round(max(p.Needed-p.Held, 0)).String() + " left" }

// share divides the wait into equal parts, and returns how many of them are over.
func (p Progress) share(parts int) int {
	if p.Held >= p.Needed {
		return parts
	}
	return int(float64(parts) * p.Held.Seconds() / p.Needed.Seconds())
}

func round(d time.Duration) time.Duration {
	if d < 10*time.Second {
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Second)
}
