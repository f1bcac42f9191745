//go:build upgrade

package released

import (
	"slices"
	"testing"
)

// layout says where two replicas keep their state.
type layout struct {
	name     string
	newStore func(*testing.T) store
	shared   bool
}

func TestARollingUpgradeFailsNoRequestAndLosesNoKey(t *testing.T) {
	t.Parallel()
	layouts := []layout{
		{"ConfigMaps", newConfigMaps, true},
		{"one directory", newDirectory, true},
		{"a directory each", newDirectory, false},
	}
	for _, from := range v010.onwards() {
		for _, d := range []deployment{byFlags, adopted, byFile, withIDs, byTemplates} {
			if !slices.Contains(d.since.onwards(), from) {
				continue
			}
			for _, l := range layouts {
				t.Run(string(from)+"/"+d.name+"/"+l.name, func(t *testing.T) {
					t.Parallel()
					upgrade(t, from.build(t), d, l)
				})
			}
		}
	}
}

func upgrade(t *testing.T, older build, d deployment, l layout) {
	newer := today(t)
	r := newRollout(t, older, d, l)
	defer r.load()()
	first := r.pods[0]
	second := r.pods[1]

	r.step("rotate with the old version", r.rotate)
	r.step("upgrade the first replica without its sources", func() {
		r.loseSources(first)
		r.replace(first, newer)
	})
	r.step("give the first replica its sources", func() { r.restoreSources(first) })
	r.step("rotate with both versions", r.rotate)
	r.step("restart the old replica", func() { r.replace(second, older) })
	r.step("rotate after that restart", r.rotate)
	r.step("restart both versions without sources", func() {
		r.loseSources(first, second)
		r.replace(second, older)
		r.replace(first, newer)
	})
	r.step("give the old replica its sources", func() { r.restoreSources(second) })
	if l.shared {
		// The key between these two is never listed to the new version, which can learn of it only from the old one's records.
		r.step("rotate where only the old replica sees it", r.rotate)
		r.step("rotate again where only the old replica sees it", r.rotate)
	}
	r.step("upgrade the second replica without sources", func() {
		r.loseSources(second)
		r.replace(second, newer)
	})
	r.step("give both replicas their sources", func() { r.restoreSources(first, second) })
	r.step("rotate with the new version", r.rotate)
	r.step("restart the new version without sources", func() {
		r.loseSources(first, second)
		r.replace(first, newer)
		r.replace(second, newer)
	})
}
