package released

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// facts is what was observed of each subject, such as a flag or a request. A recording has a line for each:
// "SUBJECT => FACT | FACT".
type facts map[string][]string

func (f facts) add(subject string, observed ...string) {
	f[subject] = slices.Compact(slices.Sorted(slices.Values(append(f[subject], observed...))))
}

func (f facts) String() string {
	var text strings.Builder
	for _, subject := range slices.Sorted(maps.Keys(f)) {
		fmt.Fprintf(&text, "%s => %s\n", subject, strings.Join(f[subject], " | "))
	}
	return text.String()
}

func parseFacts(text string) facts {
	f := facts{}
	for line := range strings.Lines(text) {
		subject, observed, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " => ")
		f.add(subject, strings.Split(observed, " | ")...)
	}
	return f
}

// missingFrom describes the facts that other lacks.
func (f facts) missingFrom(other facts) (missing []string) {
	for _, subject := range slices.Sorted(maps.Keys(f)) {
		lost := without(f[subject], other[subject])
		if len(lost) > 0 {
			missing = append(missing, fmt.Sprintf("%s: want %q, got %q", subject, lost, other[subject]))
		}
	}
	return missing
}

// differences describes the facts that only one of the two has.
func (f facts) differences(observed facts) []string {
	differences := f.missingFrom(observed)
	for _, subject := range slices.Sorted(maps.Keys(observed)) {
		extra := without(observed[subject], f[subject])
		if len(extra) > 0 {
			differences = append(differences, fmt.Sprintf("%s: got %q, which isn't recorded", subject, extra))
		}
	}
	return differences
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(others, item) })
}

func readFacts(t *testing.T, path string) facts {
	t.Helper()
	recorded := parseFacts(string(readFile(t, path)))
	if len(recorded) == 0 {
		t.Fatalf("%s is empty", path)
	}
	return recorded
}

// honour fails unless every fact that is recorded of a release, or of a later one, is observed of today's build
// too. Today's may have more.
func honour(t *testing.T, since release, recording string, observe func(*testing.T, build) facts) {
	t.Helper()
	current := observe(t, today(t))
	for _, r := range since.onwards() {
		path := r.path(recording)
		if *record {
			writeFile(t, path, []byte(observe(t, r.build(t)).String()))
		}
		recorded := readFacts(t, path)
		if *releasesDir != "" {
			for _, difference := range recorded.differences(observe(t, r.build(t))) {
				t.Errorf("%s doesn't describe the release: %s", path, difference)
			}
		}
		for _, lost := range recorded.missingFrom(current) {
			t.Errorf("this breaks users of %s: %s", r, lost)
		}
	}
}

// walkJSON calls leaf for each scalar and each empty list or object, with a path such as "keys[].kid".
func walkJSON(path string, value json.RawMessage, leaf func(path, value string)) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	switch {
	case json.Unmarshal(value, &object) == nil && len(object) > 0:
		for name, member := range object {
			walkJSON(strings.TrimPrefix(path+"."+name, "."), member, leaf)
		}
	case json.Unmarshal(value, &list) == nil && len(list) > 0:
		for _, item := range list {
			walkJSON(path+"[]", item, leaf)
		}
	default:
		leaf(path, string(bytes.TrimSpace(value)))
	}
}

func TestOnlyAdditionsHonourARecording(t *testing.T) {
	t.Parallel()
	recorded := parseFacts(facts{"GET /": {"200", "Vary: Accept"}, "--v": {"int"}}.String())
	for observed, broken := range map[string]int{
		"GET / => 200 | Vary: Accept\n--v => int":                          0,
		"GET / => 200 | Age: 1 | Vary: Accept\n--v => int\n--new => text":  0,
		"GET / => 200\n--v => int":                                         1,
		"GET / => 200 | Vary: Accept, Origin\n--v => int":                  1,
		"GET / => 404 | Vary: Accept\n--verbosity => int\n--other => text": 2,
	} {
		if missing := recorded.missingFrom(parseFacts(observed)); len(missing) != broken {
			t.Errorf("%q misses %q, want %d subjects", observed, missing, broken)
		}
	}
}
