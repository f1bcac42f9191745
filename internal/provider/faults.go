package provider

import (
	"strings"
	"time"
)

// fault is something that an object's owner should be told.
type fault struct {
	kind, namespace, name, uid string
	reason, message            string
}

// faults returns those of the objects in the last list that was composed.
func (p *Objects) faults() (faults []fault) {
	if len(p.placed) == 0 {
		return nil
	}
	// Only the fleet knows which entries of an annotation revoke nothing.
	warnings := p.Fleet.AnnotationWarnings()
	now := time.Now()
	for _, o := range p.placed {
		// While its watch fails, the object may have been corrected or deleted.
		if o.watch.err != nil {
			continue
		}
		add := func(reason, message string) {
			faults = append(faults, fault{kind: o.Kind, namespace: o.Namespace, name: o.Name, uid: o.uid, reason: reason, message: message})
		}
		if reason, err := o.problem(); err != nil {
			add(reason, err.Error())
		}
		if err := o.heartbeat.Last().Check(now); err != nil && !o.isRefused() && o.given != notListed {
			add("KeysUnconfirmed", err.Error())
		}
		if len(warnings[o.uid]) > 0 {
			add("RevocationWarning", strings.Join(warnings[o.uid], "; "))
		}
	}
	return faults
}
