package usage

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

func TestCausesSplitsJoinsAndNothingElse(t *testing.T) {
	a := errors.New("a")
	b := errors.New("b")
	for name, test := range map[string]struct {
		err  error
		want []string
	}{
		"nil":                             {nil, nil},
		"nested joins":                    {errors.Join(a, errors.Join(b, a)), []string{"a", "b", "a"}},
		"a join marked as a mistake":      {Error{errors.Join(a, b)}, []string{"a", "b"}},
		"a join with words in front":      {fmt.Errorf("x: %w", errors.Join(a, b)), []string{"x: a\nb"}},
		"two wrapped in one sentence":     {fmt.Errorf("%w: %w", a, b), []string{"a: b"}},
		"two wrapped to read like a join": {fmt.Errorf("%w\n%w", a, b), []string{"a\nb"}},
	} {
		var got []string
		for _, cause := range Causes(test.err) {
			got = append(got, cause.Error())
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
