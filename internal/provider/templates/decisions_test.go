package templates

import (
	"cmp"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// These tests hand objects straight to a provider's watches, with no apiserver, and check what the fleet is told.

const (
	byName  = "{objects: {kind: Secret, key: key}, url: 'https://h/{namespace}/{name}'}"
	forGold = "{objects: {kind: Secret, key: key, labelSelector: gold}, url: 'https://gold/{namespace}/{name}'}"
	anEntry = "{url: 'https://h/team/a', sources: [{file: {path: a}}]}"
	noKeys  = `{"keys": []}`
	notAKey = "not a key"
)

// keySet returns a JWKS whose key IDs are k and a number.
func keySet(numbers ...int) string {
	var keys []jwks.Key
	for _, n := range numbers {
		keys = append(keys, testkeys.Named(fmt.Sprint("k", n), n))
	}
	return testkeys.JWKS(keys...)
}

// secret returns one in the namespace team. Its UID is its name and "-1".
func secret(name, data string, edits ...func(*corev1.Secret)) *corev1.Secret {
	s := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name + "-1")},
		Data:       map[string][]byte{"key": []byte(data)},
	}
	for _, edit := range edits {
		edit(s)
	}
	return s
}

func annotated(name, value string) func(*corev1.Secret) {
	return func(s *corev1.Secret) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, name, value) }
}

func revoking(ids string) func(*corev1.Secret) { return annotated(revokedAnnotation, ids) }

// createdAgain makes a later object of the same name.
func createdAgain(s *corev1.Secret) {
	s.UID = types.UID(s.Name + "-2")
	s.CreationTimestamp = metav1.Unix(1, 0)
}

// scene is a provider that doesn't run, and the fleet that it tells.
type scene struct {
	t        *testing.T
	provider *Provider

	records []record.Claim
	issuers []*config.Issuer
	input   config.Input
	gone    []config.Gone
}

func newScene(t *testing.T, entries, templates string) *scene {
	s := &scene{t: t}
	s.provider = New(Config{Fleet: s, Logger: slog.New(slog.DiscardHandler)})
	s.Apply(s.provider.Load(s.parse(entries, templates)))
	return s
}

func (s *scene) parse(entries, templates string) config.List {
	s.t.Helper()
	file := "{apiVersion: issuer-discovery/v1, kind: Configuration, issuers: [" + entries + "], issuerTemplates: [" + templates + "]}"
	parsed, err := config.Parse("fleet.yaml", []byte(file))
	if err != nil {
		s.t.Fatal(err)
	}
	list := config.Admit(parsed, nil, nil)
	if err := list.Errors(); err != nil {
		s.t.Fatal(err)
	}
	return list
}

func (s *scene) Apply(update config.Update) {
	s.issuers = slices.DeleteFunc(s.issuers, func(i *config.Issuer) bool { return slices.Contains(update.Removed, i) })
	s.issuers = append(s.issuers, update.Added...)
	s.input = update.Input
	s.gone = append(s.gone, update.Gone...)
}

func (s *scene) Remembered() []record.Claim { return s.records }

func (*scene) AnnotationWarnings(string) []string { return nil }

// send gives events to the watch at a position. The fleet hears of them at the next flush.
func (s *scene) send(position int, kind apiwatch.EventType, objects ...*corev1.Secret) {
	w := s.provider.watches[position]
	r := &reflector{selection: w.selection, withWatch: func(use func(*watch)) { use(w) }, signal: func() {}}
	for _, o := range objects {
		r.handleEvent(kind, o)
	}
}

func (s *scene) flush() { s.provider.update() }

// list gives a whole list to the watch at a position.
func (s *scene) list(position int, objects ...*corev1.Secret) {
	s.provider.watches[position].beginList()
	s.send(position, apiwatch.Added, objects...)
	s.provider.watches[position].endList()
	s.flush()
}

// outcome has a line for each issuer of an object, each refusal, and each object that has gone.
func (s *scene) outcome() (lines []string) {
	for _, issuer := range s.issuers {
		if issuer.Object != nil {
			lines = append(lines, describeIssuer(issuer))
		}
	}
	slices.Sort(lines)
	for _, err := range s.input.Refused {
		_, why, _ := strings.Cut(err.Error(), " gets no issuer: ")
		lines = append(lines, "refused: "+why)
	}
	reasons := map[config.Reason]string{config.Deleted: "deleted", config.Moved: "moved", config.LeftOut: "left out"}
	for _, gone := range s.gone {
		lines = append(lines, gone.UID+" "+reasons[gone.Reason])
	}
	return lines
}

func describeIssuer(issuer *config.Issuer) string {
	line := fmt.Sprint(issuer.ID, " at ", issuer.URLs[0], " has ", testkeys.IDs(issuer.InlineKeys.Reading.Keys))
	for _, entry := range issuer.RevokedByTenant {
		line += ", revokes " + entry.Text
	}
	if err := issuer.InlineKeys.Err; err != nil {
		line += ", fails: " + err.Error()
	}
	for _, warning := range issuer.InlineKeys.Reading.Warnings {
		line += ", warns: " + warning
	}
	return line
}

// expect checks the whole outcome. In a line, ... stands for any text.
func (s *scene) expect(want ...string) {
	s.t.Helper()
	matches := func(got, want string) bool {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*")
		return regexp.MustCompile("^" + pattern + "$").MatchString(got)
	}
	if got := s.outcome(); !slices.EqualFunc(got, want, matches) {
		s.t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestWhatATemplateMakesOfAnObject(t *testing.T) {
	const (
		hasNoKey   = "a-1 at https://h/team/a has []"
		hasOneKey  = "a-1 at https://h/team/a has [k1]"
		withSuffix = "{objects: {kind: Secret, key: key, nameSuffix: -sa}, url: 'https://h/{namespace}/{name}'}"
		inHost     = "{objects: {kind: Secret, key: key}, url: 'https://{name}.h/{namespace}'}"
	)
	withoutData := func(s *corev1.Secret) { s.Data = nil }
	manyIDs := func(count int) (ids string) {
		for n := range count {
			ids += fmt.Sprintf("id%d,", n)
		}
		return ids
	}
	for name, c := range map[string]struct {
		// template is byName if it is empty.
		template string
		object   *corev1.Secret
		// want is empty for an object that is ignored.
		want string
	}{
		"a key":             {object: secret("a", keySet(1)), want: hasOneKey},
		"an empty key set":  {object: secret("a", noKeys), want: hasNoKey},
		"an empty value":    {object: secret("a", ""), want: hasNoKey + ", fails: ..."},
		"text":              {object: secret("a", notAKey), want: hasNoKey + ", fails: ..."},
		"no such data key":  {object: secret("a", "", withoutData), want: hasNoKey + ", fails: ...key: is missing..."},
		"ten keys":          {object: secret("a", keySet(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)), want: "a-1 at ... has [k0 ... k9]"},
		"eleven keys":       {object: secret("a", keySet(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)), want: hasNoKey + ", fails: ...has 11 keys..."},
		"too large a value": {object: secret("a", keySet(1)+strings.Repeat(" ", maxDataSize)), want: hasNoKey + ", fails: ...32 KiB..."},
		"an odd key ID": {
			object: secret("a", testkeys.JWKS(testkeys.Named("a<b", 1))),
			want:   hasNoKey + ", fails: ...give the key another ID",
		},
		"revocations":             {object: secret("a", keySet(1), revoking("k2,k3")), want: hasOneKey + ", revokes k2, revokes k3"},
		"a revocation and no key": {object: secret("a", notAKey, revoking("k2")), want: hasNoKey + ", revokes k2, fails: ..."},
		"the most revocations":    {object: secret("a", keySet(1), revoking(manyIDs(190))), want: hasOneKey + "..., revokes id189"},
		"one revocation too many": {object: secret("a", keySet(1), revoking(manyIDs(191))), want: "refused: ...limit of 190 IDs..."},
		"a misspelt annotation": {
			object: secret("a", keySet(1), annotated("issuer-discovery/revoked-keys", "k1")),
			want:   hasOneKey + ", warns: ...is unknown, and has no effect...",
		},
		"the suffix":        {template: withSuffix, object: secret("a-sa", keySet(1)), want: "a-sa-1 at https://h/team/a has [k1]"},
		"another suffix":    {template: withSuffix, object: secret("a-ca", keySet(1))},
		"a name in a host":  {template: inHost, object: secret("a", keySet(1)), want: "a-1 at https://a.h/team has [k1]"},
		"a dot in the host": {template: inHost, object: secret("a.b", keySet(1)), want: "refused: ...not one host label..."},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "", cmp.Or(c.template, byName))
			s.list(0, c.object)
			if c.want == "" {
				s.expect()
			} else {
				s.expect(c.want)
			}
		})
	}
}

func TestAWithdrawalReachesTheFleetEvenIfNewKeysFollowAtOnce(t *testing.T) {
	s := newScene(t, "", byName)
	s.list(0, secret("a", keySet(1)))
	s.send(0, apiwatch.Modified, secret("a", noKeys), secret("a", keySet(2)))
	s.flush()
	s.expect("a-1 at https://h/team/a has []")
	s.flush()
	s.expect("a-1 at https://h/team/a has [k2]")
}

func TestANamespaceAtALimitAffectsOnlyTheObjectThatIsPastIt(t *testing.T) {
	const (
		first     = "a-1 at https://h/team/a has [k1]"
		elsewhere = "c-1 at https://h/other/c has [k3], revokes k9"
	)
	inOther := func(s *corev1.Secret) { s.Namespace = "other" }
	for name, c := range map[string]struct {
		// used is what the namespace holds once it has its first object.
		used quota
		want []string
	}{
		"room for one issuer": {quota{issuers: maxIssuers - 1}, []string{first, "b-1 ... has [k2], revokes k9", elsewhere}},
		"issuers":             {quota{issuers: maxIssuers}, []string{first, elsewhere, "refused: ...5,000 issuers..."}},
		"room for one revocation": {
			quota{issuers: 1, revokedBytes: maxRevokedBytes - usualIDLength},
			[]string{first, "b-1 ... has [k2], revokes k9", elsewhere},
		},
		"revocations": {
			quota{issuers: 1, revokedBytes: maxRevokedBytes - usualIDLength + 1},
			[]string{first, elsewhere, "refused: ...1 MiB of revoked key IDs..."},
		},
		"keys": {
			quota{issuers: 1, keyBytes: maxKeyBytes},
			[]string{first, "b-1 ... has [], revokes k9, fails: ...5 MiB of public keys...", elsewhere},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "", byName)
			s.list(0, secret("a", keySet(1)))
			*s.provider.watches[0].quotas["team"] = c.used
			s.send(0, apiwatch.Added, secret("b", keySet(2), revoking("k9")), secret("c", keySet(3), revoking("k9"), inOther))
			s.flush()
			s.expect(c.want...)
			isRefused := len(s.input.Refused) > 0
			if s.input.MayName("https://h/team/b") != isRefused {
				t.Errorf("the refused URLs are %v", s.input.RefusedURLs)
			}
		})
	}
}

func TestWhyAnObjectLosesItsIssuer(t *testing.T) {
	a := func(edits ...func(*corev1.Secret)) *corev1.Secret { return secret("a", keySet(1), edits...) }
	terminating := func(s *corev1.Secret) { s.DeletionTimestamp = new(metav1.Unix(1, 0)) }
	for name, c := range map[string]struct {
		change func(*scene)
		want   []string
	}{
		"a deletion": {
			func(s *scene) { s.send(0, apiwatch.Deleted, a()) },
			[]string{"a-1 deleted"},
		},
		"a deletion that a finalizer holds up": {
			func(s *scene) { s.send(0, apiwatch.Modified, a(terminating)) },
			[]string{"a-1 deleted"},
		},
		"a list without it": {
			func(s *scene) { s.list(0) },
			[]string{"a-1 deleted"},
		},
		"a list that hasn't ended": {
			func(s *scene) { s.provider.watches[0].beginList() },
			[]string{"a-1 at https://h/team/a has [k1]"},
		},
		"a move": {
			func(s *scene) { s.send(0, apiwatch.Deleted, a(annotated(moveAnnotation, ""))) },
			[]string{"a-1 moved"},
		},
		"another object of its name": {
			func(s *scene) { s.list(0, secret("a", keySet(2), createdAgain)) },
			[]string{"a-2 at https://h/team/a has [k2]", "a-1 deleted"},
		},
		"a refusal": {
			func(s *scene) { s.provider.Apply(s.parse(anEntry, byName)) },
			[]string{"refused: ..."},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "", byName)
			s.list(0, a())
			c.change(s)
			s.flush()
			s.expect(c.want...)
		})
	}
}

func TestWhatAListSaysOfARememberedObject(t *testing.T) {
	const inOther = "{objects: {kind: Secret, key: key, namespaces: [other]}, url: 'https://h/{name}'}"
	for name, c := range map[string]struct {
		template string
		listed   []*corev1.Secret
		// beforeList and afterList are the outcomes.
		beforeList, afterList []string
	}{
		"it is there": {
			template:  byName,
			listed:    []*corev1.Secret{secret("a", keySet(1))},
			afterList: []string{"a-1 at https://h/team/a has [k1]"},
		},
		"it is missing":                       {template: byName, afterList: []string{"a-1 deleted"}},
		"the template looks for other labels": {template: forGold, afterList: []string{"a-1 left out"}},
		"the template looks elsewhere":        {template: inOther, beforeList: []string{"a-1 left out"}, afterList: []string{"a-1 left out"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t, "", c.template)
				object := &record.Object{Kind: config.Secret, Namespace: "team", Name: "a"}
				s.records = []record.Claim{{Owner: record.Owner{ID: "a-1", Object: object}}}
				time.Sleep(unlistedInterval)
				s.flush()
				s.expect(c.beforeList...)
				s.gone = nil
				s.list(0, c.listed...)
				s.expect(c.afterList...)
			})
		})
	}
}

func TestOnlyOneClaimantGetsAURLOrAnObject(t *testing.T) {
	older := secret("a", keySet(1))
	newer := secret("a", keySet(2), createdAgain)
	const goldByName = "{objects: {kind: Secret, key: key, labelSelector: gold}, url: 'https://h/{namespace}/{name}'}"
	for name, c := range map[string]struct {
		entries, templates string
		// lists has the one object that each template's watch lists.
		lists []*corev1.Secret
		want  string
	}{
		"an entry keeps its URL from an object": {
			anEntry, byName, []*corev1.Secret{older},
			"refused: ...belongs to an entry of the server's configuration...",
		},
		"the first template gets an object that two select": {
			"", forGold + "," + byName, []*corev1.Secret{older, older},
			"a-1 at https://gold/team/a has [k1]",
		},
		"the newer object gets a URL if the first watch is behind": {
			"", goldByName + "," + byName, []*corev1.Secret{older, newer},
			"a-2 at https://h/team/a has [k2]",
		},
		"the newer object gets a URL if the second watch is behind": {
			"", goldByName + "," + byName, []*corev1.Secret{newer, older},
			"a-2 at https://h/team/a has [k2]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, c.entries, c.templates)
			for position, object := range c.lists {
				s.list(position, object)
			}
			s.expect(c.want)
		})
	}
}

func TestAnObjectThatLosesOneTemplatesLabelsGoesToTheNextAndHasNotGone(t *testing.T) {
	s := newScene(t, "", forGold+","+byName)
	object := secret("a", keySet(1))
	s.list(0, object)
	s.list(1, object)
	s.send(0, apiwatch.Deleted, object)
	s.flush()
	s.expect("a-1 at https://h/team/a has [k1]")
}
