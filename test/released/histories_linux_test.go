package released

import (
	"slices"
	"testing"
)

// history is one way in which a release comes to leave state behind. Its recording is testdata/COMMIT/state/NAME.
type history struct {
	name string
	// since is the first release that has it.
	since release
	// commands are those that open the state: serve, publish or both.
	commands []string
	// play takes the release through the history. The sources rotate once in it.
	play func(*player)
	// openings include sources-up and sources-down, which have the same deployment.
	openings []opening
}

func (h history) opening(name string) opening {
	return h.openings[slices.IndexFunc(h.openings, func(o opening) bool { return o.name == name })]
}

// opening is one start from a history's state. NAME.txt in the recording has what the release then showed.
type opening struct {
	name       string
	deployment deployment
	// arrange starts from sources that answer as they did when the state was stored.
	arrange func(*testing.T, *site)
	// swapped is set where keys wait for a source that has never answered. Which source they are shown under is free.
	swapped bool
	// readyLate is set where the server waits 30 s for a list of objects before it is ready. The test doesn't.
	readyLate bool
}

func asStored(*testing.T, *site) {}

func sourcesDown(t *testing.T, s *site) {
	t.Helper()
	s.loseSources(t)
}

func rotatedAgain(t *testing.T, s *site) {
	t.Helper()
	s.list(t, 2)
}

func upAndDown(d deployment, more ...opening) []opening {
	return append([]opening{
		{name: "sources-up", deployment: d, arrange: asStored},
		{name: "sources-down", deployment: d, arrange: sourcesDown, readyLate: d.hasObjects()},
	}, more...)
}

// historiesOf returns the histories that are recorded of a release.
func historiesOf(r release) []history {
	all := []history{
		rotated(byFlags), rotated(adopted), rotated(byFile), rotatedWithIDs(), rotatedObjects(),
		movedJWKS(), swappedSources(), lostSources(),
		markedAbsent(), markedAbsentObjects(), markedDisputed(), markedUnseen(), markedUnseenByPublish(), markedWithoutAnIssuer(),
	}
	return slices.DeleteFunc(all, func(h history) bool { return !slices.Contains(h.since.onwards(), r) })
}

func rotated(d deployment) history {
	return history{
		name:     d.name,
		since:    d.since,
		commands: []string{"serve"},
		play:     func(p *player) { p.serveThroughRotation(d).stop(p.t) },
		openings: upAndDown(d),
	}
}

func rotatedWithIDs() history {
	h := rotated(withIDs)
	h.openings = upAndDown(withIDs,
		opening{name: "url-changed", deployment: withIDs.edited(blue, blue+"-moved"), arrange: sourcesDown},
		opening{name: "id-changed", deployment: withIDs.edited("blue-1", "blue-2"), arrange: asStored},
		opening{name: "ids-removed", deployment: byFile, arrange: sourcesDown},
	)
	return h
}

// rotatedObjects has serve and publish on one store, where each keeps a record of its own for an object.
func rotatedObjects() history {
	d := byTemplates
	return history{
		name:     d.name,
		since:    d.since,
		commands: []string{"serve", "publish"},
		play: func(p *player) {
			p.publish(d)
			p.serveThroughRotation(d).stop(p.t)
			p.publish(d)
		},
		openings: upAndDown(d,
			opening{name: "rotated-again", deployment: d, arrange: rotatedAgain},
			opening{name: "deleted", deployment: d, arrange: func(t *testing.T, s *site) { s.objects.deleteSecret(t) }},
			opening{name: "new-cluster", deployment: d, arrange: func(t *testing.T, s *site) { s.objects.replaceSecret(t) }},
		),
	}
}

// The fleet of the remaining histories has an entry with an id, one without, and one that no edit removes.
func blueEntry(files ...source) entry  { return entry{id: "blue-1", url: blue, files: files} }
func greenEntry(files ...source) entry { return entry{url: green, files: files} }
func redEntry(files ...source) entry   { return entry{url: red, files: files} }

func wholeFleet() deployment {
	return fleetOf(blueEntry(blueFile), greenEntry(greenFile), redEntry(redFile))
}

func onlyRed() deployment { return fleetOf(redEntry(redFile)) }

func publishedFleet() deployment {
	withID := blueEntry(blueFile)
	withID.more = []string{"publishTo: public/blue", "jwksURI: " + blue + "/keys.json"}
	withoutID := greenEntry(greenFile)
	withoutID.more = []string{"publishTo: public/green"}
	return fleetOf(withID, withoutID)
}

// movedJWKS leaves a file in the copy that only the state still names, and that revocations must reach.
func movedJWKS() history {
	before := publishedFleet()
	after := before.edited("/keys.json", "/moved.json")
	revoking := after.edited("id: blue-1", "id: blue-1\n  revokedKeyIDs: ['"+blueFile.key(0).ID+"']")
	return history{
		name:     "moved-jwks",
		since:    v020,
		commands: []string{"publish"},
		play: func(p *player) {
			p.publishThroughRotation(before)
			p.publish(after)
			p.awaitStored(`"jwksNames":["keys.json"`)
		},
		openings: upAndDown(revoking, opening{name: "nothing-revoked", deployment: after, arrange: asStored}),
	}
}

func swappedSources() history {
	before := wholeFleet()
	after := before.edited("blue.pub", "blue.typo", "green.pub", "green.typo")
	answerWith := func(forBlue, forGreen source) func(*testing.T, *site) {
		return func(t *testing.T, s *site) {
			s.write(t, "blue.typo", forBlue.pem(1))
			s.write(t, "green.typo", forGreen.pem(1))
		}
	}
	return history{
		name:     "swapped-sources",
		since:    v020,
		commands: []string{"serve"},
		play: func(p *player) {
			r := p.serveThroughRotation(before)
			p.site.configure(p.t, after)
			p.awaitStored(`"name":"file:`+here+`blue.typo"`, `"name":"file:`+here+`green.typo"`)
			r.stop(p.t)
		},
		openings: []opening{
			{name: "sources-up", deployment: after, arrange: asStored, swapped: true},
			{name: "sources-down", deployment: after, arrange: sourcesDown, swapped: true},
			{name: "answered-with-the-same-keys", deployment: after, arrange: answerWith(blueFile, greenFile)},
			{name: "answered-with-other-keys", deployment: after, arrange: answerWith(newFile, otherFile)},
			{name: "reverted", deployment: before, arrange: asStored},
			{name: "reverted-sources-down", deployment: before, arrange: sourcesDown, swapped: true},
		},
	}
}

func lostSources() history {
	before := fleetOf(blueEntry(blueFile, newFile), greenEntry(greenFile, otherFile), redEntry(redFile))
	after := fleetOf(blueEntry(blueFile), greenEntry(greenFile), redEntry(redFile, newFile, otherFile))
	return history{
		name:     "lost-sources",
		since:    v020,
		commands: []string{"serve"},
		play: func(p *player) {
			r := p.serveThroughRotation(before)
			p.site.configure(p.t, after)
			p.awaitStored(`"lostSources":["file:`+here+`new.pub"]`, `"lostSources":["file:`+here+`other.pub"]`)
			r.awaitReads(p.t)
			r.stop(p.t)
		},
		openings: upAndDown(after,
			opening{name: "taker-removed", deployment: fleetOf(blueEntry(blueFile), greenEntry(greenFile)), arrange: sourcesDown},
			opening{name: "reverted", deployment: before, arrange: asStored},
		),
	}
}

// marked is a history that ends with marks on the records of blue and green. Both entries are back in every opening
// but the last two.
func marked(name string, play func(*player)) history {
	newClusters := fleetOf(entry{id: "blue-2", url: blue, files: []source{newFile}}, greenEntry(otherFile), redEntry(redFile))
	return history{
		name:     name,
		since:    v020,
		commands: []string{"serve"},
		play:     play,
		openings: upAndDown(wholeFleet(),
			opening{name: "rotated-again", deployment: wholeFleet(), arrange: rotatedAgain},
			opening{name: "still-removed", deployment: onlyRed(), arrange: asStored},
			opening{name: "new-clusters", deployment: newClusters, arrange: asStored},
		),
	}
}

// markedAbsent removes the entries from a running server's file.
func markedAbsent() history {
	return marked("absent", func(p *player) {
		r := p.serveThroughRotation(wholeFleet())
		p.site.configure(p.t, onlyRed())
		p.awaitMarks("absent")
		r.stop(p.t)
	})
}

// markedAbsentObjects removes the templates from a running server's file, while their objects stay.
func markedAbsentObjects() history {
	d := onlyRed()
	d.file += templates
	d.tenants = append(d.tenants, byTemplates.tenants...)
	return history{
		name:     "absent-objects",
		since:    v020,
		commands: []string{"serve"},
		play: func(p *player) {
			r := p.serveThroughRotation(d)
			p.site.configure(p.t, onlyRed())
			p.awaitMarks("absent")
			r.stop(p.t)
		},
		openings: upAndDown(d, opening{name: "still-removed", deployment: onlyRed(), arrange: asStored}),
	}
}

// markedDisputed starts a replica that lacks the entries, beside one that has them.
func markedDisputed() history {
	return marked("disputed", func(p *player) {
		having := p.serveThroughRotation(wholeFleet())
		lacking := p.elsewhere().serve(onlyRed())
		p.awaitMarks("disputed")
		lacking.stop(p.t)
		having.stop(p.t)
	})
}

// markedUnseen starts a server with a file of another name, while the one that has the entries is down.
func markedUnseen() history {
	return marked("unseen", func(p *player) {
		p.serveThroughRotation(wholeFleet()).stop(p.t)
		r := p.serve(p.inAnotherFile(onlyRed()))
		p.awaitMarks("unseen")
		r.stop(p.t)
	})
}

// markedUnseenByPublish is the same for single runs of publish, which aren't there to take a mark off.
func markedUnseenByPublish() history {
	d := publishedFleet()
	other := redEntry(redFile)
	other.more = []string{"publishTo: public/red"}
	return history{
		name:     "unseen-by-publish",
		since:    v020,
		commands: []string{"publish"},
		play: func(p *player) {
			p.publishThroughRotation(d)
			p.publish(p.inAnotherFile(fleetOf(other)))
			p.awaitMarks("unseen")
		},
		openings: upAndDown(d, opening{name: "rotated-again", deployment: d, arrange: rotatedAgain}),
	}
}

// markedWithoutAnIssuer upgrades from the first release with a file that lacks the entries, so their records of
// format 1 are found without an issuer. Blue comes back with an id, which it didn't have.
func markedWithoutAnIssuer() history {
	return marked("absent-format-1", func(p *player) {
		first := *p
		first.build = v010.build(p.t)
		first.serveThroughRotation(wholeFleet().edited("\n  id: blue-1", "")).stop(p.t)
		r := p.serve(onlyRed())
		p.awaitRecords(".serve.absent", 2)
		r.stop(p.t)
	})
}
