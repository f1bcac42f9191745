package jwks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// outcome is what a keyring publishes, and why.
type outcome struct {
	ready      bool
	keys       Set
	verdicts   []verdict
	conflicts  []error
	warnings   []string
	nextExpiry time.Time
	// lapsed are the keys that only a keyring with a longer retention still publishes.
	lapsed []publickey.Ref
}

func (o *outcome) statuses(retention time.Duration) (statuses []KeyStatus) {
	for _, v := range o.verdicts {
		statuses = append(statuses, v.status(retention))
	}
	return statuses
}

// decide applies the rules of publication to the ledger. merging says that the only news is a record.
func (k *Keyring) decide(now time.Time, merging bool) outcome {
	k.obeyWithdrawal(now)
	candidates := k.candidates()
	k.ledger.DropUnconfigured(k.hasSource, func(ref publickey.Ref) bool { return candidates[ref].listed }, now)
	revoked := k.revokedFingerprints()

	var o outcome
	byState := map[KeyState][]*candidate{}
	for ref := range k.ledger.Keys() {
		c := candidates[ref]
		state := c.state(revoked[ref.Fingerprint], k.retention, now)
		byState[state] = append(byState[state], c)
		switch {
		case state == Revoked:
			c.WasRevoked = true
			c.Withdraw(now)
		case c.leaked:
			c.Withdraw(now)
		case state == Active && !c.read.IsZero() && slices.Contains(k.outcome.lapsed, ref):
			// This keyring's relying parties have been without the key, so its time in the set starts again.
			c.Interrupt(c.DroppedAt)
		case state != unpublished:
			// publish, below, records it.
		case k.ledger.Lists(c.Key):
			// Another replica has read the key's source since we did, so the key isn't ours to withdraw.
		case c.IsRetained(c.Retention, now):
			o.lapsed = append(o.lapsed, ref)
		default:
			c.Withdraw(now)
		}
		if state == Revoked && c.key() != (Key{}) {
			o.verdicts = append(o.verdicts, c.verdict(Revoked))
		}
	}
	byState[Active], o.conflicts = resolveConflicts(byState[Active], k.outcome.keys)
	o.ready = k.outcome.ready || k.mayStart(slices.Concat(byState[Active], byState[Retained]), o)
	if o.ready {
		o.publish(byState[Active], byState[Retained], k.retention, now, merging)
	}
	// Most keyrings publish just what one source lists, and needn't hold that twice.
	if listed := k.sources[0].last.Keys; listed.Len() > 0 && listed.Equal(o.keys) {
		o.keys = listed
	}
	k.ledger.Forget(func(ref publickey.Ref) bool {
		c := candidates[ref]
		return revoked[ref.Fingerprint] || c.listed || k.ledger.Lists(c.Key)
	})
	return o
}

// resolveConflicts keeps one key for each ID: the one published first, or none if neither is
// published. Its argument is sorted by ID.
func resolveConflicts(active []*candidate, published Set) (winners []*candidate, conflicts []error) {
	for len(active) > 0 {
		end := 1
		for end < len(active) && active[end].Key.ID == active[0].Key.ID {
			end++
		}
		rivals := active[:end]
		active = active[end:]
		if len(rivals) == 1 {
			winners = append(winners, rivals[0])
			continue
		}
		var winner *candidate
		var sources []string
		for _, c := range rivals {
			sources = append(sources, c.sources...)
			if c.IsPublished() && (winner == nil || c.PublishedSince.Before(winner.PublishedSince)) {
				winner = c
			}
		}
		ours := slices.IndexFunc(rivals, func(c *candidate) bool { return published.contains(c.key()) })
		if winner == nil && ours >= 0 {
			winner = rivals[ours] // Another replica has withdrawn it.
		}
		if winner != nil {
			winners = append(winners, winner)
		}
		const format = "the key ID %q names different keys in %s; give each key its own ID"
		conflicts = append(conflicts, fmt.Errorf(format, rivals[0].Key.ID, strings.Join(sources, " and ")))
	}
	return winners, conflicts
}

// mayStart holds back a first set that could be incomplete, since relying parties would cache it. A set
// that a record shows to have been published is not a first one. An empty set needs a key that has been
// revoked or withdrawn, or sources that mean it, or else it is more likely a source's fault.
func (k *Keyring) mayStart(keys []*candidate, o outcome) bool {
	if slices.ContainsFunc(keys, func(c *candidate) bool { return c.IsPublished() }) {
		return true
	}
	allAnswered := true
	for _, s := range k.sources {
		if _, answered := k.ledger.Listing(s.name); !answered {
			allAnswered = false
			if !s.tried() && !k.impatient {
				return false
			}
		}
	}
	allHaveGone := allAnswered && len(o.conflicts) == 0 && k.ledger.Len() > 0
	return len(keys)+len(o.verdicts) > 0 || allHaveGone || k.withdrawsAll()
}

func (o *outcome) publish(active, retained []*candidate, retention time.Duration, now time.Time, merging bool) {
	// Where there isn't room or an ID for all, active keys come first, then the latest dropped.
	slices.SortStableFunc(retained, func(a, b *candidate) int { return b.DroppedAt.Compare(a.DroppedAt) })
	taken := map[string]bool{}
	for i, c := range slices.Concat(active, retained) {
		if taken[c.Key.ID] || len(taken) == maxKeys {
			c.Withdraw(now)
			continue
		}
		taken[c.Key.ID] = true
		// A record isn't contradicted until there is a new read to go by. Otherwise replicas that
		// disagree about a key would answer each other's writes without end.
		if !merging || !c.IsWithdrawn() || c.read.After(c.WithdrawnAt) {
			c.Publish(retention, now)
		}
		state := Active
		if i >= len(active) {
			state = Retained
			o.nextExpiry = c.DroppedAt.Add(retention)
		}
		o.keys.keys = append(o.keys.keys, c.key())
		o.verdicts = append(o.verdicts, c.verdict(state))
	}
	slices.SortFunc(o.keys.keys, func(a, b Key) int { return cmp.Compare(a.ID(), b.ID()) })
	slices.SortFunc(o.verdicts, func(a, b verdict) int { return a.entry.Key.Compare(b.entry.Key.Ref) })
	if len(taken) > advisedKeys {
		const format = "%d keys are published, and AWS and Microsoft Entra read only %d; remove keys, or shorten the retention"
		o.warnings = append(o.warnings, fmt.Sprintf(format, len(taken), advisedKeys))
	}
}
