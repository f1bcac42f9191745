package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
)

// write makes a plan's writes in their order, and notes each in its result. It stops if the JWKS can't be written.
func (c *pass) write(ctx context.Context, p *plan, denied []string, isOwnerUnknown bool) error {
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
			wasDenied := slices.Contains(denied, w.Name)
			onlyCreate := isOwnerUnknown || p.adopted && wasDenied
			err = c.put(ctx, w, p.found[w.Name], wasDenied, onlyCreate)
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
		const format = "%s exists, and an adopted issuer replaces no copy that it can't read; allow %s"
		return fmt.Errorf(format, c.destination.Locate(w.Name), c.destination.ReadPermission())
	}
	return err
}
