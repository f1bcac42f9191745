package templates

import "time"

const (
	// outagePause lets a watch catch up within 3 s of the apiserver's return.
	outagePause = time.Second
	// After any other failure, the pause doubles from minPause to maxPause.
	minPause, maxPause = 250 * time.Millisecond, 8 * time.Second
	// pauseJitter makes a pause up to half as long again.
	pauseJitter = 0.5
)

// attempt is how far one list and its watch got.
type attempt struct {
	// received is set once an object has arrived, and listed once the list is complete.
	received, listed bool
	// watched is how long the watch lasted after that.
	watched time.Duration
}

// backoff spaces a reflector's attempts.
type backoff struct{ last time.Duration }

// next returns the pause after an attempt that has ended with err, which may be nil.
func (b *backoff) next(a attempt, err error) time.Duration {
	refused := statusCode(err)/100 == 4
	switch {
	case a.watched >= maxPause:
		b.last = 0
		return 0
	case !refused && !a.received && !a.listed:
		// An apiserver that has just started answers 403 or 429 for a moment, so those must start from minPause.
		b.last = 0
		return outagePause
	}
	// The apiserver has refused, or has sent objects that it will have to send again.
	b.last = min(max(2*b.last, minPause), maxPause)
	return b.last
}
