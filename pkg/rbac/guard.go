package rbac

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
)

const (
	yesLifetime = time.Minute
	noLifetime  = 10 * time.Second
	// suspicion is how long an address counts as a source of bad tokens.
	suspicion = time.Minute
	// logInterval separates two log lines of one kind.
	logInterval = 10 * time.Second
	maxLogged   = 500

	// Reviews a second, for each class of caller.
	knownRate   = 200
	newRate     = 50
	suspectRate = 20

	// The sizes of the caches.
	knownEntries    = 32768
	rejectedEntries = 2048
)

var errNoAnswer = fmt.Errorf("the cluster gave no answer within the limit of %s", fetch.Timeout)

// GuardConfig configures a [Guard]. The zero value is usable.
type GuardConfig struct {
	// Audiences, if set, replace the cluster's own: a token must be meant for one of them.
	Audiences []string
	// Logger is told why the cluster couldn't be asked, a line every ten seconds at most for each of
	// an outage and a flood. Nil means slog.Default().
	Logger *slog.Logger
}

// Guard is a [discovery.Authorizer] that asks a cluster who a bearer token belongs to, and whether
// they may get the document at its standard path. It remembers a yes for a minute and a no for ten
// seconds, and never answers from anything older.
//
// Once [Guard.Update] has given it the cluster's keys, tokens that look valid wait in a queue of their own.
// Of the rest, those that were valid when last seen, new ones, and new ones from an address that has just
// sent a bad one are reviewed on separate budgets. So a flood of bad tokens reaches the cluster at a bounded
// rate, and takes nothing from valid callers.
type Guard struct {
	review reviewFunc
	logger *slog.Logger

	// known outlives its verdicts, to tell who has a claim on knownBudget. Bad tokens can't displace it.
	known, rejected *lru.Cache[digest, dated]
	suspects        *lru.Cache[netip.Addr, time.Time]

	triage                                triage
	queue                                 *queue
	knownBudget, newBudget, suspectBudget *budget
	flights                               singleflight.Group
	outageLog, floodLog                   rate.Sometimes
}

var _ discovery.Authorizer = (*Guard)(nil)

type reviewFunc func(ctx context.Context, token string) (verdict, error)

// digest stands for a token, so that none is kept.
type digest [sha256.Size]byte

// digestOf copies the token in pieces, since converting it whole would allocate on every request.
func digestOf(token string) (sum digest) {
	hash := sha256.New()
	var piece [512]byte
	for token != "" {
		n := copy(piece[:], token)
		hash.Write(piece[:n])
		token = token[n:]
	}
	hash.Sum(sum[:0])
	return sum
}

type dated struct {
	verdict
	asked time.Time
}

// NewGuard returns a guard for the cluster, whose credentials must be allowed to create TokenReviews
// and SubjectAccessReviews. It makes no network call.
func NewGuard(cluster *rest.Config, config GuardConfig) (*Guard, error) {
	for _, audience := range config.Audiences {
		if audience == "" || audience != strings.TrimSpace(audience) {
			return nil, fmt.Errorf("the audience %q is empty or has a space at one end; write it as it is in the tokens", audience)
		}
	}
	reviewer, err := newReviewer(cluster, config.Audiences)
	if err != nil {
		return nil, err
	}
	guard := newGuard(reviewer.review, config.Logger)
	guard.triage.learn(config.Audiences)
	return guard, nil
}

func newGuard(review reviewFunc, logger *slog.Logger) *Guard {
	return &Guard{
		review:        review,
		logger:        cmp.Or(logger, slog.Default()),
		known:         newCache[digest, dated](knownEntries),
		rejected:      newCache[digest, dated](rejectedEntries),
		suspects:      newCache[netip.Addr, time.Time](rejectedEntries),
		queue:         newQueue(),
		knownBudget:   newBudget("known tokens", knownRate),
		newBudget:     newBudget("new tokens", newRate),
		suspectBudget: newBudget("tokens from addresses that sent bad ones", suspectRate),
		outageLog:     rate.Sometimes{Interval: logInterval},
		floodLog:      rate.Sometimes{Interval: logInterval},
	}
}

func newCache[K comparable, V dated | time.Time](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // Only a size below 1 is an error.
	return cache
}

// Authorize implements [discovery.Authorizer]. A request without a valid token is let in only if the
// cluster allows anonymous callers to get the document.
func (g *Guard) Authorize(r *http.Request, path string) error {
	document := slices.Index(documents[:], path)
	if document < 0 {
		return discovery.ErrForbidden
	}
	if token := bearerToken(r); token != "" && len(token) <= input.MaxToken {
		switch answer, err := g.decide(r, token, document); {
		case err != nil:
			return err
		case answer.allowed[document]:
			return nil
		case !answer.rejected:
			return discovery.ErrForbidden
		}
	}
	answer, err := g.decide(r, "", document)
	if err == nil && !answer.allowed[document] {
		return discovery.ErrUnauthenticated
	}
	return err
}

func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

func (g *Guard) decide(r *http.Request, token string, document int) (verdict, error) {
	key := digestOf(token)
	if answer, ok := g.remembered(key, document); ok {
		return answer, nil
	}
	return g.await(r, key, token, document)
}

// await runs the review apart from this request, which may go away while others wait for the answer.
func (g *Guard) await(r *http.Request, key digest, token string, document int) (verdict, error) {
	address := r.RemoteAddr
	flight := g.flights.DoChan(string(key[:]), func() (any, error) {
		if answer, ok := g.remembered(key, document); ok {
			return answer, nil
		}
		return g.ask(key, token, address)
	})
	select {
	case result := <-flight:
		answer, _ := result.Val.(verdict)
		return answer, result.Err
	case <-r.Context().Done():
		return verdict{}, r.Context().Err()
	}
}

func (g *Guard) remembered(key digest, document int) (verdict, bool) {
	entry, ok := g.known.Get(key)
	if !ok {
		entry, ok = g.rejected.Get(key)
	}
	lifetime := noLifetime
	if entry.allowed[document] {
		lifetime = yesLifetime
	}
	return entry.verdict, ok && time.Since(entry.asked) < lifetime
}

func (g *Guard) ask(key digest, token, remoteAddress string) (verdict, error) {
	// Callers without an IP address share the zero one.
	peer, _ := netip.ParseAddrPort(remoteAddress)
	account := g.triage.account(token)
	deadline := time.Now().Add(queuePatience)
	for {
		release, err := g.takeTurn(key, token, account, peer.Addr(), deadline)
		if err != nil {
			g.floodLog.Do(func() {
				g.logger.Warn("some callers are refused without asking the cluster", "error", err, "address", remoteAddress)
			})
			return verdict{}, err
		}
		ctx, cancel := context.WithTimeoutCause(context.Background(), fetch.Timeout, errNoAnswer)
		asked := time.Now()
		answer, err := g.review(ctx, token)
		cancel()
		pause := retryAfter(err)
		g.queue.pause(pause)
		release()
		if err == nil {
			g.remember(key, dated{answer, asked}, peer.Addr())
			return answer, nil
		}
		if account == "" || pause == 0 || time.Now().Add(pause).After(deadline) {
			err = withoutToken(err, token)
			g.logOutage(err)
			return verdict{}, err
		}
	}
}

// takeTurn waits in the queue for a token that has an account, and otherwise on the budget of its class.
func (g *Guard) takeTurn(key digest, token, account string, peer netip.Addr, deadline time.Time) (release func(), _ error) {
	if account != "" {
		return g.queue.release, g.queue.take(account, deadline)
	}
	budget := g.newBudget
	if _, known := g.known.Get(key); known || token == "" {
		budget = g.knownBudget
	} else if since, ok := g.suspects.Get(peer); ok && time.Since(since) < suspicion {
		budget = g.suspectBudget
	}
	err := budget.take()
	if err == nil && g.queue.paused() {
		budget.release()
		err = errPaused
	}
	return budget.release, err
}

func (g *Guard) remember(key digest, answer dated, peer netip.Addr) {
	if answer.rejected {
		g.known.Remove(key)
		g.rejected.Add(key, answer)
		g.suspects.Add(peer, answer.asked)
		return
	}
	g.triage.learn(answer.audiences)
	answer.audiences = nil
	g.rejected.Remove(key)
	g.known.Add(key, answer)
}

func (g *Guard) logOutage(err error) {
	g.outageLog.Do(func() {
		g.logger.Error("callers are refused because the cluster can't be asked about them", "error", err)
	})
}

// withoutToken makes an error fit for the log. A proxy's error page may quote the request.
func withoutToken(err error, token string) error {
	message := err.Error()
	// A shorter one is no credential, and would let a caller blank out the words of the message.
	if len(token) >= 16 {
		message = strings.ReplaceAll(message, token, "[redacted]")
	}
	return fmt.Errorf("%.*s", maxLogged, sanitize.Redact(message))
}
