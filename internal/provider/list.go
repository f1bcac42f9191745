package provider

import (
	"fmt"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
)

func (w *watch) beginList() { w.list, w.listBegan, w.listing = w.list+1, time.Now(), true }

// endList removes what the list didn't have. Until then, a part of a list takes nothing away.
func (w *watch) endList() {
	for name, o := range w.objects {
		if o.list != w.list || o.given == notListed {
			w.remove(name)
		}
	}
	w.listedAt, w.listing = w.listBegan, false
}

// report notes whether the watch works, and logs when that changes.
func (w *watch) report(err error) {
	if err == nil {
		if w.err != nil {
			w.logger.Info("the objects are watched again", "objects", w.String())
		}
		w.err, w.failure = nil, nil
		return
	}
	if w.err = fmt.Errorf("%s can't be watched, so their issuers stay as they are: %w", w, err); w.failure == nil {
		w.failure = &config.Given{Err: w.err}
		w.logger.Error("a template's watch failed; new, changed and deleted objects go unnoticed until it recovers", "err", w.err)
	}
}
