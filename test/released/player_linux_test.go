package released

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// player takes a release through a history, with both kinds of store. It knows what that release's records look
// like, and never runs today's binary.
type player struct {
	t      *testing.T
	build  build
	site   *site
	stores []store
}

// recordHistory writes the stores, any copies, and what each opening shows.
func recordHistory(t *testing.T, r recording) {
	t.Helper()
	p := &player{t, r.release.build(t), newSite(t, harness.SharedAPIServer(t)), []store{newDirectory(t), newConfigMaps(t)}}
	r.play(p)
	check(t, os.RemoveAll(r.path()))
	for _, s := range p.stores {
		s.save(t, r.path())
	}
	if slices.Contains(r.commands, "publish") {
		check(t, os.CopyFS(r.path("public"), os.DirFS(filepath.Join(p.site.dir, "public"))))
	}
	for _, o := range r.openings {
		observed := r.restore(t, newDirectory, o).observeOnceSettled(t, p.build)
		writeFile(t, r.path(o.name+".txt"), []byte(observed.String()))
	}
}

func (p *player) storeFlags() (flags []string) {
	for _, s := range p.stores {
		flags = append(flags, s.flag())
	}
	return flags
}

func (p *player) serve(d deployment) replica {
	p.t.Helper()
	p.site.configure(p.t, d)
	return p.site.serve(p.t, p.build, d, p.storeFlags()...)
}

func (p *player) serveThroughRotation(d deployment) replica {
	p.t.Helper()
	r := p.serve(d)
	r.awaitKeys(p.t, d, 0)
	p.site.list(p.t, 1)
	r.awaitKeys(p.t, d, 1)
	return r
}

func (p *player) publish(d deployment) {
	p.t.Helper()
	p.site.configure(p.t, d)
	got := p.site.command(p.build, slices.Concat([]string{"publish"}, d.flags, p.storeFlags())...).Run(p.t)
	if got.Code != 0 {
		p.t.Fatalf("publish failed: %+v", got)
	}
}

func (p *player) publishThroughRotation(d deployment) {
	p.t.Helper()
	p.publish(d)
	p.site.list(p.t, 1)
	p.publish(d)
}

// elsewhere returns a player with the same stores and its own files, whose sources have rotated once.
func (p *player) elsewhere() *player {
	p.t.Helper()
	other := *p
	other.site = newSite(p.t, harness.SharedAPIServer(p.t))
	other.site.list(p.t, 1)
	return &other
}

// inAnotherFile returns the deployment with other.yaml in place of fleet.yaml.
func (p *player) inAnotherFile(d deployment) deployment {
	p.t.Helper()
	p.site.write(p.t, "other.yaml", d.file)
	return deployment{flags: []string{"--config=" + here + "other.yaml"}, tenants: d.tenants}
}

// awaitStored waits until both stores hold each text.
func (p *player) awaitStored(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.awaitRecords(text, 1)
	}
}

// awaitMarks waits until the records of two entries have a presence.
func (p *player) awaitMarks(presence string) {
	p.t.Helper()
	p.awaitRecords(`"presence":"`+presence+`"`, 2)
}

// awaitRecords waits until each store has at least a number of records with a text in their name or content.
func (p *player) awaitRecords(text string, want int) {
	p.t.Helper()
	for _, s := range p.stores {
		harness.Eventually(p.t, "records with "+text, func() error {
			found := 0
			for name, content := range s.read(p.t) {
				if strings.Contains(name+string(content), text) {
					found++
				}
			}
			if found < want {
				return fmt.Errorf("%s has %d, want %d", s.flag(), found, want)
			}
			return nil
		})
	}
}
