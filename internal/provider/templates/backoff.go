package templates

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// outagePause lets a watch catch up within 3 s of the apiserver's return.
	outagePause = time.Second
	// After any other failure, the pause doubles from minPause to maxPause.
	minPause = 250 * time.Millisecond
	maxPause = 8 * time.Second
	// pauseJitter makes a pause up to half as long again.
	pauseJitter = 0.5
)

// doubling returns pauses that double from first to limit, and then stay there.
func doubling(first, limit time.Duration) wait.Backoff {
	return wait.Backoff{Duration: first, Factor: 2, Cap: limit, Steps: math.MaxInt}
}

// attempt is how far one list and its watch got.
type attempt struct {
	// received is set once an object has arrived, and listed once the list is complete.
	received, listed bool
	// watched is how long the watch lasted after that.
	watched time.Duration
}

// pauseAfter returns the pause after an attempt that has ended with err, which may be nil. It advances or resets backoff.
func pauseAfter(a attempt, err error, backoff *wait.Backoff) time.Duration {
	refused := statusCode(err)/100 == 4
	switch {
	case a.watched >= maxPause:
		*backoff = doubling(minPause, maxPause)
		return 0
	case !refused && !a.received && !a.listed:
		// An apiserver that has just started answers 403 or 429 for a moment, so those must start from minPause.
		*backoff = doubling(minPause, maxPause)
		return outagePause
	}
	// The apiserver has refused, or has sent objects that it will have to send again.
	return backoff.Step()
}
