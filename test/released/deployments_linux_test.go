package released

import (
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	blue, formerBlue = "https://oidc.example.com/blue", "https://old.example.com"
	green, red       = "https://oidc.example.com/green", "https://oidc.example.com/red"
	amber, violet    = "https://oidc.example.com/clusters/amber", "https://oidc.example.com/edges/violet"

	// A record names each source by its absolute path or its URL. These are the same in every run, so a
	// recorded one can be opened byte for byte as it was written.
	here                    = "/proc/self/cwd/"
	clusterHost, signerHost = "cluster.invalid", "signer.invalid"

	century = "876000h"
	header  = "apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers:\n"
)

// tenant is one key set.
type tenant struct {
	urls    []string
	sources []source
	retains bool
}

// keys returns what the tenant publishes once it has seen a number of rotations.
func (n tenant) keys(rotations int) (keys []*harness.Key) {
	for _, s := range n.sources {
		for i := range rotations + 1 {
			if n.retains || i == rotations {
				keys = append(keys, s.key(i))
			}
		}
	}
	return keys
}

// deployment is one way to describe issuers to serve or publish.
type deployment struct {
	name string
	// since is the first release that can run it.
	since release
	flags []string
	// file is the content of fleet.yaml, if the flags name that.
	file    string
	tenants []tenant
}

func (d deployment) hasObjects() bool { return strings.Contains(d.file, "issuerTemplates:") }

var (
	byFlags = deployment{
		name:  "flags",
		since: v010,
		flags: []string{
			"--service-account-issuer=" + blue, "--service-account-issuer=" + formerBlue,
			"--service-account-key-file=" + here + "blue.pub", "--service-account-key-file=" + here + "spare.pub",
			"--from-jwks-url=https://" + signerHost + "/jwks", "--jwks-certificate-authority=ca.crt",
			"--key-retention=" + century, "--revoked-keys-file=revoked",
		},
		tenants: []tenant{{[]string{blue, formerBlue}, []source{blueFile, spareFile, signer}, true}},
	}

	adopted = deployment{
		name:    "adopted",
		since:   v010,
		flags:   []string{"--from-apiserver", "--key-retention=" + century},
		tenants: []tenant{{[]string{green}, []source{cluster}, true}},
	}

	byFile = deployment{
		name:  "fleet",
		since: v010,
		flags: []string{"--config=" + here + "fleet.yaml"},
		file:  fleetFile(),
		tenants: []tenant{
			{[]string{blue, formerBlue}, []source{blueFile, spareFile}, true},
			{[]string{green}, []source{cluster, signer}, true},
			{[]string{red}, []source{redFile}, false},
		},
	}

	withIDs = deployment{
		name:  "ids",
		since: v020,
		flags: byFile.flags,
		file: strings.NewReplacer(
			"- url: "+blue, "- id: blue-1\n  url: "+blue,
			"- url: "+green, "- id: green-1\n  url: "+green,
			"- url: "+red, "- id: red-1\n  url: "+red,
		).Replace(fleetFile()),
		tenants: byFile.tenants,
	}

	byTemplates = deployment{
		name:  "objects",
		since: v020,
		flags: byFile.flags,
		file:  header + templates,
		tenants: []tenant{
			{[]string{amber}, []source{amberSecret}, true},
			{[]string{violet}, []source{violetConfigMap}, true},
		},
	}
)

const templates = `issuerTemplates:
- objects: {kind: Secret, namespaces: [` + objectsNamespace + `], labelSelector: cluster, nameSuffix: -sa, key: tls.crt}
  url: https://oidc.example.com/{namespace}/{name}
  keyRetention: ` + century + `
  publishTo: public/{namespace}/{name}
- objects: {kind: ConfigMap, namespaces: [` + objectsNamespace + `], labelSelector: cluster, key: tls.crt}
  url: https://oidc.example.com/edges/{name}
  keyRetention: ` + century + `
  publishTo: public/edges/{name}
`

func fleetFile() string {
	return header + `- url: ` + blue + `
  additionalURLs: [` + formerBlue + `]
  sources: [{file: {path: blue.pub}}, {file: {path: spare.pub}}]
  keyRetention: ` + century + `
  revokedKeyIDs: ["` + leaked().ID + `"]
  publishTo: public/blue
- url: ` + green + `
  sources:
  - apiserver: {kubeconfig: kubeconfig, context: green}
  - jwks: {url: "https://` + signerHost + `/jwks", certificateAuthority: ca.crt}
  keyRetention: ` + century + `
- url: ` + red + `
  jwksURI: https://keys.example.com/red.json
  hosts: [red.identity.svc]
  sources: [{file: {path: red.pub}}]
  extraMetadata: {claims_supported: [sub]}
`
}

// entry is an issuer that has key files and retains their keys.
type entry struct {
	id, url string
	files   []source
	// more has any further fields, as lines of YAML.
	more []string
}

// fleetOf returns the deployment whose file has these entries.
func fleetOf(entries ...entry) deployment {
	d := deployment{flags: byFile.flags, file: header}
	for _, e := range entries {
		lines := []string{"- url: " + e.url, "keyRetention: " + century, "sources:"}
		for _, file := range e.files {
			lines = append(lines, "- file: {path: "+file.String()+"}")
		}
		if e.id != "" {
			lines = append(lines, "id: "+e.id)
		}
		d.file += strings.Join(append(lines, e.more...), "\n  ") + "\n"
		d.tenants = append(d.tenants, tenant{[]string{e.url}, e.files, true})
	}
	return d
}

// edited returns the deployment with some text of its file replaced, and its tenants as they were.
func (d deployment) edited(oldNew ...string) deployment {
	d.file = strings.NewReplacer(oldNew...).Replace(d.file)
	return d
}
