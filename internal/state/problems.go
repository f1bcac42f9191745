package state

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// maxProblems is how many records of a store are named in its problems.
const maxProblems = 10

// problems says why the store, or a record in it, can't be read, and why a record that is to be removed is still there.
func (s *Syncer) problems() (problems []error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.listErr != nil:
		problems = append(problems, s.listErr)
	case s.versions == nil:
		problems = append(problems, fmt.Errorf("state in %s: no answer yet", s.store))
	}
	names := slices.Sorted(maps.Keys(s.unreadable))
	for _, name := range names[:min(len(names), maxProblems)] {
		problems = append(problems, s.unreadable[name])
	}
	if more := len(names) - maxProblems; more > 0 {
		problems = append(problems, fmt.Errorf("state in %s: %d more records can't be read", s.store, more))
	}
	for name := range s.removals {
		if err := s.unwritten[name]; err != nil {
			return append(problems, err)
		}
	}
	return problems
}

// writeProblem says why a record that can be read can't be written.
func (s *Syncer) writeProblem(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unreadable[name] != nil || errors.Is(s.unwritten[name], errLater) {
		return nil
	}
	return s.unwritten[name]
}

func (s *Syncer) setListErr(err error) {
	s.logChange(s.listErr, err)
	s.listErr = err
}

// setUnreadable also clears the fault of each rechecked record that has none now.
func (s *Syncer) setUnreadable(causes map[string]error, rechecked []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, cause := range causes {
		causes[name] = locate(s.store, name, cause)
		if s.unreadable[name] == nil {
			s.logger.Error("state can't be read; live keys are still served", "err", causes[name])
		}
	}
	for _, name := range rechecked {
		delete(s.unreadable, name)
	}
	maps.Copy(s.unreadable, causes)
}

func (s *Syncer) setUnwritten(name string, err error) {
	if !errors.Is(err, errLater) && !errors.Is(s.unwritten[name], errLater) {
		s.logChange(s.unwritten[name], err)
	}
	s.unwritten[name] = err
	if err == nil {
		delete(s.unwritten, name)
	}
}

// logChange logs a fault when it starts and when it ends.
func (s *Syncer) logChange(before, now error) {
	if now != nil && before == nil {
		s.logger.Error("the state can't be stored; live keys are still served", "err", now)
	} else if now == nil && before != nil {
		s.logger.Info("the state is stored again")
	}
}
