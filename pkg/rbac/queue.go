package rbac

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// queueRate is in reviews a second.
	queueRate = 250
	// queueBurst is how many more a quiet spell saves up for a herd. They go as fast as the cluster answers queueRunning at a time.
	queueBurst    = 1500
	queuePatience = 10 * time.Second
	// queueRunning is well within what the apiserver's default priority and fairness queue for one account.
	queueRunning = 64
	// maxQueued bounds the tokens held for callers that have gone. It is more than get a turn in time.
	maxQueued = 4096
)

var errNoTurn = fmt.Errorf("a valid token had no turn within %s, at the limit of %d reviews a second or %d at once; add replicas",
	queuePatience, queueRate, queueRunning)

// queue gives the tokens that look valid their turns, taking the service accounts in rotation.
type queue struct {
	limiter *rate.Limiter

	mu sync.Mutex
	// waiting has each account's turns, oldest first. accounts has its keys, in the order that they are due.
	waiting  map[string][]turn
	accounts []string
	queued   int
	running  int
	// resume is the end of the pause that the cluster has asked for.
	resume time.Time
	timer  *time.Timer
}

// turn is sent nil when it has come, or why it won't.
type turn chan error

func newQueue() *queue {
	return &queue{limiter: rate.NewLimiter(queueRate, queueBurst), waiting: map[string][]turn{}}
}

// take waits for a turn, which must be ended with release.
func (q *queue) take(account string, deadline time.Time) error {
	t := make(turn, 1)
	q.mu.Lock()
	if q.waiting[account] == nil {
		q.accounts = append(q.accounts, account)
	}
	q.waiting[account] = append(q.waiting[account], t)
	q.queued++
	if q.queued > maxQueued {
		longest := slices.MaxFunc(q.accounts, func(a, b string) int { return len(q.waiting[a]) - len(q.waiting[b]) })
		q.end(longest, q.waiting[longest][len(q.waiting[longest])-1], errNoTurn)
	}
	q.dispatch()
	q.mu.Unlock()
	timeout := time.AfterFunc(time.Until(deadline), func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.end(account, t, errNoTurn)
	})
	defer timeout.Stop()
	return <-t
}

// end takes a turn out of the queue, if it is still there.
func (q *queue) end(account string, t turn, outcome error) {
	i := slices.Index(q.waiting[account], t)
	if i < 0 {
		return
	}
	t <- outcome
	q.queued--
	q.waiting[account] = slices.Delete(q.waiting[account], i, i+1)
	if len(q.waiting[account]) == 0 {
		delete(q.waiting, account)
		q.accounts = slices.DeleteFunc(q.accounts, func(other string) bool { return other == account })
	}
}

func (q *queue) release() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running--
	q.dispatch()
}

// pause holds every turn back for a time.
func (q *queue) pause(d time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if until := time.Now().Add(d); until.After(q.resume) {
		q.resume = until
	}
}

var errPaused = errors.New("the cluster has asked for a pause with Retry-After")

func (q *queue) paused() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return time.Now().Before(q.resume)
}

func (q *queue) dispatch() {
	for q.queued > 0 && q.running < queueRunning {
		if pause := time.Until(q.resume); pause > 0 || !q.limiter.Allow() {
			q.dispatchAfter(max(pause, time.Second/queueRate))
			return
		}
		account := q.accounts[0]
		q.accounts = append(q.accounts[1:], account)
		q.running++
		q.end(account, q.waiting[account][0], nil)
	}
}

func (q *queue) dispatchAfter(d time.Duration) {
	if q.timer != nil {
		return
	}
	q.timer = time.AfterFunc(d, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.timer = nil
		q.dispatch()
	})
}
