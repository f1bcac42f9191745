package publish

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// mode is what may be done to a copy.
type mode int

const (
	update mode = iota
	compareOnly
	withdrawOnly
)

// copier keeps one copy, one pass at a time. It has what must last from one pass to the next.
type copier struct {
	*reconciler
	destination destination.Address
	// store is nil for a ConfigMap, which each pass opens for itself.
	store destination.Store
	mode  mode
	// record is what recordName returns, once it has been called.
	record string

	memory memory
	// stateUnreadable is set while retained keys may be in stored state that couldn't be read.
	stateUnreadable bool
	// seen has the digest of each file as the last pass left it.
	seen digests
	// owesHeartbeat is set until a ConfigMap has been confirmed once.
	owesHeartbeat bool
	// warned is the last pass's warning about the credential.
	warned string
}

// newCopier comes before anything is stored, so a problem with the state is one of reading it.
func (r *reconciler) newCopier(issuer *fleet.Issuer, mode mode) *copier {
	// Rule has checked both the destination and its client.
	d, _ := destination.Parse(issuer.Config().PublishTo)
	c := &copier{reconciler: r, destination: d, mode: mode, owesHeartbeat: d.IsConfigMap()}
	_ = c.open()
	c.stateUnreadable = issuer.Config().KeyRetention > 0 && c.hasStateProblem(issuer)
	return c
}

func (c *copier) open() (err error) {
	if !c.destination.IsConfigMap() {
		c.store, err = c.openStore(c.destination)
	}
	return err
}

func (c *copier) hasStateProblem(issuer *fleet.Issuer) bool {
	return len(c.fleet.StoreProblems())+len(issuer.RecordProblems()) > 0
}

// sync compares the copy with what is known now, and corrects it as far as the mode allows.
func (c *copier) sync(ctx context.Context, issuer *fleet.Issuer) (Result, error) {
	result, err := c.newPass().syncCopy(ctx, issuer)
	result.Issuer = issuer.URL()
	result.Destination = c.destination.String()
	if err != nil {
		result.State = Failed
	}
	warning := c.credentialWarning(issuer)
	if warning != "" && warning != c.warned {
		result.Warnings = append(result.Warnings, warning)
	}
	c.warned = warning
	return result, err
}

// pass is one look at a copy: it reads the copy, makes a plan, and writes.
type pass struct {
	*copier
	// configMap is set if the copier has no store.
	configMap *destination.ConfigMap
	// revoking is set if the pass may have a revoked key to take out.
	revoking bool
	// hurried is set if it has found a stranger's key. Once the state has failed with stateErr, it then isn't asked again.
	hurried  bool
	stateErr error
}

func (c *copier) newPass() *pass {
	if c.store == nil {
		return &pass{copier: c, configMap: destination.NewConfigMap(c.destination, c.cluster)}
	}
	return &pass{copier: c}
}

func (c *pass) syncCopy(ctx context.Context, issuer *fleet.Issuer) (Result, error) {
	w, err := c.want(issuer)
	if err != nil {
		return Result{}, err
	}
	if w.layout.jwksName == "" && !issuer.MayRevoke() {
		return Result{}, errNoKeys
	}
	c.revoking = c.mode == withdrawOnly || len(issuer.Revoked()) > 0
	found, denied, readErr := c.read(ctx, &w)
	if found == nil {
		return Result{}, readErr
	}
	c.sweep(ctx, found)
	c.search(ctx, issuer, &w, found)
	if w.savedByFleet && w.saved.Issuer != issuer.URL() {
		w.revokedBefore = c.fleet.RevokedIn(w.saved, w.findings.keys)
	}
	w.saved = withUndigestedFiles(w.saved, found, issuer)
	p, stateErr := c.planCopy(ctx, issuer, w, found)
	writeErr := c.apply(ctx, p, denied, stateErr == nil)
	return p.result, errors.Join(p.err, readErr, writeErr)
}

// planCopy makes a plan. If that would replace keys, it reads again what may have changed meanwhile, and makes another.
func (c *pass) planCopy(
	ctx context.Context, issuer *fleet.Issuer, w wanted, found map[string]*destination.Object,
) (p *plan, stateErr error) {
	c.readKeys(&w, issuer)
	p = newPlan(w, c.memory, found)
	var inputErr error
	// Another publisher may have written newer keys since the sources were read. Keys that are read after the copy,
	// and written only if that is unchanged, can't be the older ones.
	if c.mode == update && c.replacesUnseenKeys(p) {
		if w.informed && !hasFailed(w.keyring) && !w.findings.hasRefreshed {
			_ = issuer.Keyring().Refresh(ctx) // The status has any failure.
			c.readKeys(&w, issuer)
			w.informed = !hasFailed(w.keyring)
		}
		if c.CheckInput != nil {
			inputErr = c.CheckInput()
		}
		w.outdated = w.outdated || inputErr != nil
		p = newPlan(w, c.memory, found)
	}
	// Revocations are stored before a key leaves the copy, and read after the copy and before a key enters it. So a run
	// can neither forget one when it is interrupted, nor undo another run's.
	if c.mode != compareOnly && len(p.result.MissingKeys)+len(p.result.ExtraKeys) > 0 {
		c.revoking = c.revoking || len(p.revoked) > 0
		stateErr = c.syncRevocations(ctx, issuer)
		if stateErr != nil && len(p.result.MissingKeys) > 0 {
			inputErr = errors.Join(inputErr, stateErr)
			w.outdated = true
		}
		c.readKeys(&w, issuer)
		p = newPlan(w, c.memory, found)
	}
	p.err = cmp.Or(inputErr, p.err)
	return p, stateErr
}

// apply records a plan, makes its writes, and records how they went. denied has the files that couldn't be read.
func (c *pass) apply(ctx context.Context, p *plan, denied []string, stateAnswers bool) error {
	before := c.memory
	// Without its discovery document, nothing says whose copy this is.
	blind := p.adopted && !before.owned && slices.Contains(denied, configurationName)
	c.memory = p.memory
	ahead := p.recordAhead()
	c.saveAhead(ctx, ahead, len(p.writes) > 0 && stateAnswers)
	if c.mode == withdrawOnly {
		p.err = nil
	}
	err := c.write(ctx, p, denied, blind)
	hasWritten := slices.ContainsFunc(p.result.Files, func(f File) bool { return f.Written })
	if !before.owned && err != nil && !hasWritten {
		// Another cluster may yet get there first, so the next pass must check whose the copy is.
		c.memory = before
	}
	if blind {
		c.memory.owned = slices.ContainsFunc(p.result.Files, func(f File) bool { return f.Name == configurationName && f.Written })
	}
	p.owned = c.memory.owned
	if err == nil && p.err == nil {
		c.save(p.noteCurrent(p.claim(ahead)))
	}
	return err
}

// search brings what is wanted up to date, since it may have read the record and the sources again.
func (c *pass) search(ctx context.Context, issuer *fleet.Issuer, w *wanted, found map[string]*destination.Object) {
	former := w.readLabel(found[configurationName])
	w.findings = search{
		pass:           c,
		url:            issuer.URL(),
		issuer:         issuer,
		found:          found,
		mayChangeHands: !c.memory.owned && w.wouldRefuse(former, found),
		noteKeys: func(keys []publickey.Ref) []string {
			issuer.NoteCopy(former.validURL(), keys)
			return issuer.Revoked()
		},
	}.run(ctx)
	if c.hurried {
		w.saved = c.saved()
		w.savedByFleet = c.fleet.Owns(w.saved.Fleet)
	}
	w.saved.Foreign = c.saved().Foreign
	if w.findings.hasRefreshed && hasFailed(issuer.Keyring().Status()) {
		w.informed = false
	}
}

func hasFailed(keyring jwks.Status) bool {
	return slices.ContainsFunc(keyring.Sources, func(s jwks.SourceStatus) bool { return s.Err != nil })
}

func (c *copier) replacesUnseenKeys(p *plan) bool {
	return slices.ContainsFunc(p.writes, func(w write) bool {
		found := p.found[w.Name]
		return w.Name != configurationName && found != nil && !bytes.Equal(found.Body, w.Body) && !c.seen.has(w.Name, found.Body)
	})
}

func (c *copier) want(issuer *fleet.Issuer) (w wanted, err error) {
	c.stateUnreadable = c.stateUnreadable && c.hasStateProblem(issuer)
	// This is read before the keys, or those might be from before the stores' answers.
	awaitsStores := c.fleet.AwaitsStores()
	w = wanted{
		issuer:        issuer.Config(),
		keyring:       issuer.Keyring().Status(),
		adopted:       issuer.Adopts(),
		isNew:         issuer.IsNew(),
		hadOtherOwner: issuer.HadOtherOwner(),
		cacheControl:  render.CacheControl(c.fleet.MaxAge(), true),
		saved:         c.saved(),
		stored:        c.fleet.HasStores(),
		fleetID:       c.fleet.ID(),
		replace:       c.Replace,
		inConfigMap:   c.destination.IsConfigMap(),
	}
	w.savedByFleet = c.fleet.Owns(w.saved.Fleet)
	w.issuer.PublishTo = c.destination.String()
	w.informed = c.memory.isInformed(w.keyring) && !c.stateUnreadable
	onlyRemembered := w.issuer.Object != nil && w.keyring.Ready && !c.memory.isInformed(w.keyring)
	w.outdated = awaitsStores || onlyRemembered
	if len(w.issuer.URLs) > 0 && c.mode != withdrawOnly {
		w.layout, err = newLayout(w.issuer)
	}
	return w, err
}

// keepJWKSURI changes the layout of an issuer that is given no jwks_uri, if the copy has one of its own.
func (w *wanted) keepJWKSURI(configuration *destination.Object) {
	if w.layout.jwksName == "" || w.issuer.JWKSURI != "" || w.issuer.ExternalAddress != "" {
		return
	}
	w.issuer.JWKSURI = jwksURIToKeep(w.issuer.URLs[0], w.saved, parseMetadata(configuration))
	w.keepsJWKSURI = w.issuer.JWKSURI != ""
	if w.keepsJWKSURI {
		w.layout, _ = newLayout(w.issuer) // It has been checked.
	}
}

// readKeys is called after the copy has been read, so that the plan has every revocation that was made until then.
func (p *Publisher) readKeys(w *wanted, issuer *fleet.Issuer) {
	w.revoked = issuer.Revoked()
	w.keyring = issuer.Keyring().Status()
	w.sourcesAnswer = p.sourcesAnswer(w.issuer, w.keyring)
}

func (c *pass) get(ctx context.Context, name string) (*destination.Object, error) {
	if c.configMap != nil {
		return c.configMap.Get(ctx, name)
	}
	return c.store.Get(ctx, name)
}

// sweep clears away what a killed writer has left beside the files, at the first look at a copy.
func (c *pass) sweep(ctx context.Context, found map[string]*destination.Object) {
	sweeper, ok := c.store.(destination.Sweeper)
	if !ok || c.mode != update || c.memory.owned {
		return
	}
	for name := range found {
		sweeper.Sweep(ctx, name)
	}
}

// read returns nothing if the two documents can't be read. A refusal counts as a missing file where writing
// that file can lose nothing, and denied has the names of those.
func (c *pass) read(ctx context.Context, w *wanted) (found map[string]*destination.Object, denied []string, err error) {
	found = map[string]*destination.Object{}
	readDocument := func(name string) (err error) {
		found[name], err = c.get(ctx, name)
		if errors.Is(err, destination.ErrDenied) && c.mode == update && (w.informed || c.memory.owned) {
			denied = append(denied, name)
			return nil
		}
		return err
	}
	if err := readDocument(configurationName); err != nil {
		return nil, nil, err
	}
	w.keepJWKSURI(found[configurationName])
	if w.layout.jwksName != "" {
		if err := readDocument(w.layout.jwksName); err != nil {
			return nil, nil, err
		}
	}
	named := w.readLabel(found[configurationName]).advertised
	var errs []error
	for _, name := range namesToRead(w.saved, named) {
		// No two running issuers can have one standard name.
		if overlap(name, w.layout.jwksName) || name != standardJWKSName && c.isAnothersFile(name) {
			continue
		}
		found[name], err = c.get(ctx, name)
		switch {
		case err != nil && name == named && !c.memory.owned && (!w.informed || !errors.Is(err, destination.ErrDenied)):
			return nil, nil, err // Its keys are to be carried over, or show whose the copy is.
		case !errors.Is(err, destination.ErrDenied):
			// Without s3:ListBucket, that is the answer for the many copies that have no such file.
			errs = append(errs, err)
		}
	}
	return found, denied, errors.Join(errs...)
}

func (c *pass) write(ctx context.Context, p *plan, denied []string, blind bool) error {
	var errs []error
	p.result.State = Current
	c.seen = c.seen[:0]
	for name, o := range p.found {
		if o != nil {
			c.seen.set(name, o.Body)
		}
	}
	if c.configMap != nil {
		return c.writeConfigMap(ctx, p)
	}
	for _, w := range p.writes {
		var err error
		p.result.State = Drifted
		if c.mode != compareOnly {
			err = c.put(ctx, w, p.found[w.Name], slices.Contains(denied, w.Name), blind || p.adopted && slices.Contains(denied, w.Name))
			p.result.State = Updated
			w.Written = err == nil
		}
		p.result.Files = append(p.result.Files, w.File)
		errs = append(errs, err)
		if err != nil && w.Name == p.layout.jwksName {
			return err
		}
	}
	// If a file was in fact unreadable, reading it back says so.
	for _, name := range denied {
		if _, err := c.get(ctx, name); err != nil {
			return errors.Join(append(errs, err)...)
		}
	}
	return errors.Join(errs...)
}

// put replaces only what was found. With onlyCreate, what couldn't be read may be the copy of the cluster that was meant.
func (c *pass) put(ctx context.Context, w write, found *destination.Object, denied, onlyCreate bool) error {
	expected := destination.Unchanged(found)
	if denied || onlyCreate {
		expected = destination.Condition{Absent: onlyCreate}
	}
	err := c.store.Put(ctx, w.Name, w.Object, expected)
	if err == nil {
		c.seen.set(w.Name, w.Body)
	} else if onlyCreate && errors.Is(err, destination.ErrChanged) {
		return fmt.Errorf("%s exists, and an adopted issuer replaces no copy that it can't read; allow %s", c.destination.Locate(w.Name), c.destination.ReadPermission())
	}
	return err
}
