package publish

import (
	"context"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

const (
	// heartbeatInterval lets two renewals be missed before a template takes the publisher for silent.
	heartbeatInterval = 3 * time.Minute
	// longestRead is past the time that a large fleet leaves between two reads. A file on a dead mount neither answers nor fails.
	longestRead = 6 * time.Minute
)

// sourcesAnswer reports whether a keyring's keys are what every source says now, and none is only remembered.
func (p *Publisher) sourcesAnswer(issuer *config.Issuer, keyring jwks.Status) bool {
	now := time.Now()
	oldestAnswer := now.Add(-p.RefreshInterval - longestRead)
	isSilent := func(s jwks.SourceStatus) bool { return s.Err != nil || !s.LastSuccess.After(oldestAnswer) }
	// The source may itself be a ConfigMap whose publisher is silent.
	return !slices.ContainsFunc(keyring.Sources, isSilent) && issuer.Heartbeat.Last().Check(now) == nil
}

// writeConfigMap makes a plan's writes all at once, with the heartbeat.
func (c *pass) writeConfigMap(ctx context.Context, p *plan) (err error) {
	last := c.configMap.ConfirmedAt()
	confirmedAt := c.nextHeartbeat(p, last)
	documents := map[string][]byte{}
	for _, w := range p.writes {
		documents[w.Name] = w.Body
	}
	if c.mode != compareOnly && (len(p.writes) > 0 || confirmedAt != last) {
		err = c.configMap.PutAll(ctx, documents, confirmedAt)
	}
	for _, w := range p.writes {
		w.Written = c.mode != compareOnly && err == nil
		p.result.State = Drifted
		if w.Written {
			p.result.State = Updated
			c.seen.set(w.Name, w.Body)
		}
		w.Name = destination.DataKey(w.Name)
		p.result.Files = append(p.result.Files, w.File)
	}
	if err == nil && p.isConfirmed {
		c.owesHeartbeat = false
		p.result.confirmedAt, _ = time.Parse(time.RFC3339, confirmedAt)
	}
	return err
}

// nextHeartbeat returns what the annotation is to be, or nothing if it is to go.
func (c *copier) nextHeartbeat(p *plan, last string) string {
	switch {
	case c.mode != update || !p.isConfirmed && !p.isFinal:
		return last
	case p.isFinal || !c.Heartbeat:
		// Nothing will renew it, and its age would pass for a fault.
		return ""
	}
	at, err := time.Parse(time.RFC3339, last)
	if err == nil && time.Since(at).Abs() < heartbeatInterval && len(p.writes) == 0 && !c.owesHeartbeat {
		return last
	}
	return time.Now().UTC().Format(time.RFC3339)
}

// scheduleHeartbeat brings a ConfigMap's next pass forward to when its renewal is due, however long the refresh interval is.
func (w *Watcher) scheduleHeartbeat(d destination.Address, result Result) {
	switch {
	case !d.IsConfigMap():
	case result.confirmedAt.IsZero():
		w.queue.AddAfter(d, heartbeatInterval)
	default:
		w.queue.AddAfter(d, time.Until(result.confirmedAt.Add(heartbeatInterval)))
	}
}
