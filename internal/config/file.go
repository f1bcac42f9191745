package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
)

// APIVersion is the version of the configuration file, and of the status report.
const APIVersion = "issuer-discovery/v1"

// The limits of the configuration file.
const (
	MaxFileSize  = 32 << 20
	maxIssuers   = 100_000
	maxIDLength  = 253
	maxTemplates = 100
)

// Parse reads the content of the configuration file at path. It opens none of the files named in it. Its error
// refuses the file as a whole, and may still come with entries, for their revocations.
func Parse(path string, data []byte) ([]Entry, error) {
	root, err := onlyDocument(data, "issuers", 4*MaxFileSize)
	dir, dirErr := filepath.Abs(filepath.Dir(path))
	if err := cmp.Or(err, dirErr); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	file := &decoder{Entry: Entry{path: path}}
	top := value{decoder: file, node: root}.mapping("apiVersion", "kind", "issuers", "issuerTemplates", "$schema")
	top.checkKind("Configuration")
	issuers := top.get("issuers").list()
	templates := top.get("issuerTemplates").list()
	switch {
	case len(issuers)+len(templates) == 0:
		top.get("issuers").check(errors.New("lists no issuer; add one with a url and sources, or add issuerTemplates"))
	case len(issuers) > maxIssuers:
		return nil, fmt.Errorf("%s: has %d issuers, over the limit of 100,000; split it between servers", path, len(issuers))
	case len(templates) > maxTemplates:
		return nil, fmt.Errorf("%s: has %d templates, over the limit of %d; give each more namespaces instead",
			path, len(templates), maxTemplates)
	}
	entries := make([]Entry, 0, len(issuers)+len(templates))
	for i, item := range issuers {
		place := Entry{path: path, list: "issuers", index: i}
		entries = append(entries, readEntry(place, item.node, dir, value.issuer))
	}
	for i, item := range templates {
		place := Entry{path: path, list: "issuerTemplates", index: i}
		entries = append(entries, readEntry(place, item.node, dir, value.template))
	}
	return entries, file.err()
}

// readEntry fills in an entry that has only its place in the file.
func readEntry(place Entry, node *yaml.Node, dir string, read func(v value, dir string) *Issuer) Entry {
	d := &decoder{Entry: place}
	d.Issuer = read(value{decoder: d, node: node}, dir)
	d.Err = d.err()
	// A large file's tree takes more memory than its entries, so each part goes as soon as no alias can need it.
	if node.Anchor == "" {
		node.Content = nil
	}
	return d.Entry
}

func (o mapping) checkKind(kind string) {
	o.expect("apiVersion", APIVersion)
	o.expect("kind", kind)
}

// expect checks a field that has only one valid value.
func (o mapping) expect(field, want string) {
	if v := o.get(field); v.node.Value != want {
		v.check(fmt.Errorf("is %.80q; write %s: %s", v.node.Value, field, want))
	}
}

func entryFields() []string {
	return []string{
		"id", "url", "additionalURLs", "tokenIssuer", "jwksURI", "hosts", "sources", "keyRetention", "revokedKeyIDs",
		"extraMetadata", "publishTo",
	}
}

func (v value) issuer(dir string) *Issuer {
	o := v.mapping(entryFields()...)
	issuer := o.settings(dir, withoutPlaceholders)
	issuer.Sources = o.get("sources").sources(dir)
	// An id that a generator left empty must not turn the entry into one that goes by its URL.
	if o.has("id") {
		issuer.ID = o.get("id").required(checkID)
	}
	url := o.get("url").required(issuerurl.Check)
	additional := o.get("additionalURLs").texts(issuerurl.Check)
	if url != "" {
		issuer.URLs = issuerurl.Addresses(append([]string{url}, additional...))
	}
	if len(issuer.URLs) > 1 {
		o.get("additionalURLs").check(CheckURLCount(issuer.URLs))
		o.get("additionalURLs").check(render.Check(render.Description{Issuers: issuerurl.Strings(issuer.URLs)}))
		o.get("extraMetadata").check(render.CheckSize(issuer.Documents()))
	}
	v.check(issuer.checkRoutes(maxRoutes))
	issuer.RevokedKeyIDs = revocations(o.get("revokedKeyIDs").list()...)
	if len(v.faults) > 0 {
		return issuer.Revoking(o.strayRevocations(nil))
	}
	return issuer
}

// settings reads the fields that issuers and templates have in common. address is withPlaceholders for a template.
func (o mapping) settings(dir string, address func(checker) checker) *Issuer {
	// Besides the fields, there is room for the entry itself and for its first source.
	o.lines = make([]fieldLine, 0, len(o.fields)+2)
	o.lines = append(o.lines, fieldLine{line: o.node.Line})
	for name, node := range o.fields {
		o.lines = append(o.lines, fieldLine{field: name, line: node.Line})
	}
	checkJWKSURI := func(uri string) error { return render.Check(render.Description{JWKSURI: uri}) }
	issuer := &Issuer{
		JWKSURI:     o.get("jwksURI").text(address(checkJWKSURI)),
		Hosts:       o.get("hosts").texts(address(issuerurl.CheckHost)),
		PublishTo:   o.get("publishTo").text(),
		TokenIssuer: issuerurl.Iss(o.get("tokenIssuer").text(address(issuerurl.Check))),
	}
	o.get("keyRetention").text(func(text string) (err error) {
		issuer.KeyRetention, err = time.ParseDuration(text)
		if err != nil || issuer.KeyRetention < 0 {
			return fmt.Errorf("%.80q is not a duration; write it with a unit, as in 30m or 24h", text)
		}
		return nil
	})
	// What isn't a path stays as it was typed, for publish to take or refuse.
	if to := issuer.PublishTo; to != "" && !HasScheme(to) && !input.IsSecret(to) {
		issuer.PublishTo = within(dir, o.get("publishTo").text(CheckPath))
	}
	if metadata := o.get("extraMetadata"); !metadata.isNull() {
		issuer.ExtraMetadata = metadata.members(0)
		metadata.check(CheckExtraMetadata(issuer.ExtraMetadata))
	}
	return issuer
}

// strayRevocations reads what an invalid entry can only have meant as revocations: those in a field that is
// given twice, in the wrong case or indented too far, and one that isn't in a list. It appends them to entries.
func (v value) strayRevocations(entries []revocation.Entry) []revocation.Entry {
	for n, node := range v.node.Content {
		isValue := v.node.Kind == yaml.MappingNode && n%2 == 1
		if isValue && strings.EqualFold(v.node.Content[n-1].Value, "revokedKeyIDs") {
			quiet := value{decoder: &decoder{Entry: Entry{path: v.path}}}
			field := quiet.child(node, "")
			entries = append(entries, revocations(append(field.list(), field)...)...)
		}
		entries = value{decoder: v.decoder, node: node}.strayRevocations(entries)
	}
	return entries
}

// revocations returns the values that are key IDs.
func revocations(values ...value) (entries []revocation.Entry) {
	for _, v := range values {
		if text := v.required(revocation.Check); text != "" {
			entries = append(entries, revocation.Entry{Text: text, List: v.path, Line: v.node.Line})
		}
	}
	return entries
}

func checkID(id string) error {
	isPrintable := id == strings.TrimSpace(id) && id == sanitize.Escape(id)
	if len(id) > maxIDLength || !isPrintable || input.IsSecret(id) {
		return fmt.Errorf("must be at most %d printable characters, with no secret and no space at either end; "+
			"use the cluster's UID or name", maxIDLength)
	}
	return nil
}

func (v value) sources(dir string) (sources []Source) {
	for _, item := range v.nonEmpty("a file, an apiserver or a jwks source").list() {
		v.lines = append(v.lines, fieldLine{field: item.field, line: item.node.Line})
		before := len(v.faults)
		kinds := item.mapping("file", "apiserver", "jwks")
		if len(kinds.fields) != 1 && len(v.faults) == before {
			item.check(errors.New("must have exactly one of file, apiserver and jwks; start each source with its own dash"))
		}
		sources = append(sources, kinds.source(dir))
	}
	v.check(CheckSources(sources))
	return sources
}

func (o mapping) source(dir string) (source Source) {
	if o.has("file") {
		source.File = within(dir, o.get("file").mapping("path").get("path").required(CheckPath))
	}
	if o.has("apiserver") {
		cluster := o.get("apiserver").mapping("kubeconfig", "context")
		kubeconfig := cluster.get("kubeconfig")
		paths := filepath.SplitList(kubeconfig.text())
		for i := range paths {
			kubeconfig.check(CheckPath(paths[i]))
			paths[i] = within(dir, paths[i])
		}
		if cluster.has("kubeconfig") && len(paths) == 0 {
			kubeconfig.check(errors.New("is empty; give a path, or leave the field out to mirror the cluster that this server runs in"))
		}
		source.APIServer = &APIServer{
			Kubeconfig: strings.Join(paths, string(filepath.ListSeparator)),
			Context:    cluster.get("context").text(),
		}
	}
	if o.has("jwks") {
		remote := o.get("jwks").mapping("url", "certificateAuthority")
		source.JWKS = &JWKS{
			URL:                  remote.get("url").required(issuerurl.CheckDocument),
			CertificateAuthority: within(dir, remote.get("certificateAuthority").text(CheckPath)),
		}
	}
	return source
}
