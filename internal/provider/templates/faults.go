package templates

import (
	"strings"
	"time"
)

// fault is something that an object's owner should be told.
type fault struct {
	kind, namespace, name, uid string
	reason, message            string
}

// report brings the log and the Events up to date with an object. The fleet must have had it.
func (p *Provider) report(o *placed) {
	var faults []fault
	// While its watch fails, the object may have been corrected or deleted.
	if o.watch.err == nil {
		faults = p.faultsOf(o)
	}
	p.events.replace(o.faults, faults)
	o.faults = faults
}

// checkHeartbeat returns an error if the heartbeat of an object with an issuer has stopped. It logs when that begins and ends.
func (p *Provider) checkHeartbeat(o *placed) error {
	if o.isRefused() || o.keys == notListed {
		return nil
	}
	err := o.heartbeat.Last().Check(time.Now())
	switch {
	case err != nil && !o.silent:
		p.loggerOf(o.object).Warn("an object's keys are unconfirmed; they stay published", "err", err)
	case err == nil && o.silent:
		p.loggerOf(o.object).Info("an object's keys are no longer unconfirmed")
	}
	o.silent = err != nil
	return err
}

func (p *Provider) faultsOf(o *placed) (faults []fault) {
	add := func(reason, message string) {
		faults = append(faults, fault{kind: o.Kind, namespace: o.Namespace, name: o.Name, uid: o.uid, reason: reason, message: message})
	}
	if reason, err := o.problem(); err != nil {
		add(reason, err.Error())
	}
	if err := p.checkHeartbeat(o); err != nil {
		add("KeysUnconfirmed", err.Error())
	}
	// Only the fleet knows which entries of an annotation revoke nothing.
	if warnings := p.Fleet.AnnotationWarnings(o.uid); len(warnings) > 0 {
		add("RevocationWarning", strings.Join(warnings, "; "))
	}
	return faults
}
