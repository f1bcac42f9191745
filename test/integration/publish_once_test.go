package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/atomicfile"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestPublishWritesTheServedBytesOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ca := harness.NewCA(t)
	flags := []string{publishKeyFlag(t, harness.ECKey(t), harness.ECKey(t)), `--extra-metadata=claims_supported=["sub"]`}
	publishRun(t, publishTo(dir, flags...), 0, "updated", "added key")
	wantCopiedFiles(t, dir, copiedConfiguration, copiedJWKS)

	server := harness.Serve(t, slices.Concat(flags, openServeFlags(t, ca, publishedHost), []string{publishedFlag})...)
	for _, name := range []string{copiedConfiguration, copiedJWKS} {
		if got, want := publishRead(t, dir, name), harness.Get(t, ca.Client(server.Address), publishedIssuer+"/"+name).Body; got != want {
			t.Errorf("%s is\n%s\nand serve answers\n%s", name, got, want)
		}
	}

	// A link to the file shows whether it is later replaced, or rewritten in place.
	path := filepath.Join(dir, copiedJWKS)
	link := t.TempDir()
	first := publishRead(t, dir, copiedJWKS)
	publishMust(t, os.Link(path, filepath.Join(link, "jwks")))
	before, _ := os.Stat(path)
	publishRun(t, publishTo(dir, flags...), 0, ": current\n")
	if after, _ := os.Stat(path); !os.SameFile(before, after) || !after.ModTime().Equal(before.ModTime()) {
		t.Error("an unchanged JWKS was written again")
	}
	next := harness.ECKey(t)
	publishRun(t, publishTo(dir, publishKeyFlag(t, next)), 0, "removed key")
	wantCopy(t, dir, next)
	if publishRead(t, link, "jwks") != first {
		t.Error("the JWKS was rewritten in place")
	}
}

func TestPublishMakesACopyThatOthersCanReadWhateverTheUmask(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("there is no umask")
	}
	dir := filepath.Join(t.TempDir(), "public")
	publishArgs := publishTo(dir, publishKeyFlag(t, harness.ECKey(t))).Args
	args := append([]string{"-c", `umask 077; exec "$@"`, "sh", harness.Binary(t)}, publishArgs...)
	publishRun(t, harness.Command{Path: "sh", Args: args}, 0)
	for name, want := range map[string]os.FileMode{".": 0o755, "openid": 0o755, "openid/v1": 0o755, copiedJWKS: 0o644} {
		info, err := os.Stat(filepath.Join(dir, name))
		publishMust(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has the mode %v, want %v", name, info.Mode(), want)
		}
	}
}

func TestPublishCheckNamesDriftAndWritesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	state := t.TempDir()
	kept := harness.ECKey(t)
	dropped := harness.ECKey(t)
	added := harness.ECKey(t)
	check := publishTo(dir, publishKeyFlag(t, kept, added), "--check", "--state-dir="+state)
	publishRun(t, check, 1, "missing key "+kept.ID, copiedConfiguration+": missing")
	wantCopiedFiles(t, dir)

	publishRun(t, publishTo(dir, publishKeyFlag(t, kept, dropped)), 0)
	publishRun(t, publishTo(dir, publishKeyFlag(t, kept, dropped), "--check"), 0, ": current\n")
	publishRun(t, check, 1, "drifted", "missing key "+added.ID, "extra key "+dropped.ID)

	check.Args = append(check.Args, "--output=json")
	var got, want map[string]any
	publishMust(t, json.Unmarshal([]byte(publishRun(t, check, 1).Stdout), &got))
	publishMust(t, json.Unmarshal(fmt.Appendf(nil, `{"copies": [{
		"issuer": %q, "destination": %q, "state": "drifted", "missingKeys": [%q], "extraKeys": [%q],
		"files": [{"name": "openid/v1/jwks", "differences": ["different content"], "written": false}]
	}]}`, publishedIssuer, dir, added.ID, dropped.ID), &want))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the report is %v, want %v", got, want)
	}

	// A copy that can't be judged isn't reported as current.
	publishRun(t, publishTo(dir, publishDownFlag(t), "--check"), 1, "a source failed")
	publishRun(t, publishTo(dir, "--service-account-key-file=missing", publishRevokeFlag(t, kept.ID), "--check"), 2)
	wantCopy(t, dir, kept, dropped)
	wantCopiedFiles(t, state)

	publishWrite(t, dir, copiedJWKS, []byte(`{"keys":[{"kid":"odd\u001b[2J","kty":"oct","k":"c2VjcmV0"}]}`))
	publishRun(t, publishTo(dir, publishKeyFlag(t, kept), "--check"), 1, `extra key odd\x1b[2J`)
}

func TestPublishWithAFailedSourceTakesOutOnlyRevokedKeys(t *testing.T) {
	t.Parallel()
	a := harness.ECKey(t)
	b := harness.ECKey(t)
	c := harness.ECKey(t)
	type keys = []*harness.Key
	down := publishDownFlag(t)
	missing := "--service-account-key-file=missing.pub"
	for name, test := range map[string]struct {
		copied []byte
		flags  []string
		code   int
		want   keys
	}{
		"nothing is known":          {publishJWKS(t, a, b), []string{down}, 1, keys{a, b}},
		"another source adds a key": {publishJWKS(t, a), []string{down, publishKeyFlag(t, b)}, 1, keys{a, b}},
		"a revoked key":             {publishJWKS(t, a, b), []string{down, publishRevokeFlag(t, a.ID)}, 1, keys{b}},
		"the last key is revoked":   {publishJWKS(t, a), []string{down, publishRevokeFlag(t, a.ID)}, 1, nil},
		"revoked by fingerprint":    {publishJWKS(t, publishAlias(a, "x"), b), []string{down, publishRevokeFlag(t, a.ID)}, 1, keys{b}},
		"revoked under another ID": {
			publishJWKS(t, publishAlias(a, "x"), a, b), []string{down, publishKeyFlag(t, a), publishRevokeFlag(t, "x")}, 1, keys{b},
		},
		"a source has the ID's true key": {publishJWKS(t, publishAlias(c, a.ID), b), []string{down, publishKeyFlag(t, a)}, 1, keys{a, b}},
		"a corrupt copy":                 {[]byte(`{"keys":[{"kty`), []string{down, publishKeyFlag(t, a)}, 1, keys{a}},
		"a copy with a BOM and a bad entry": {
			[]byte("\ufeff" + strings.Replace(string(publishJWKS(t, a, b)), "[", `[{"kty":"RSA"},`, 1)),
			[]string{down, publishRevokeFlag(t, a.ID)},
			1,
			keys{b}},
		"a conflict": {publishJWKS(t, a), func() []string {
			source := startPublishSource(t)
			source.list(t, publishAlias(c, a.ID))
			return source.flags(publishKeyFlag(t, a, b))
		}(), 1, keys{a, b}},
		"a bad key file": {publishJWKS(t, a), []string{missing, publishKeyFlag(t, b)}, 2, keys{a}},
		"a bad key file and a revocation": {
			publishJWKS(t, a, b), []string{missing, publishKeyFlag(t, c), publishRevokeFlag(t, a.ID)}, 2, keys{b},
		},
		"a bad CA file": {publishJWKS(t, a, b), []string{down, "--jwks-certificate-authority=gone", publishRevokeFlag(t, a.ID)}, 2, keys{b}},
		"a missing kubeconfig": {
			publishJWKS(t, a, b),
			[]string{"--from-apiserver", "--kubeconfig=gone", "--state-namespace=oidc", publishRevokeFlag(t, a.ID)},
			2,
			keys{b},
		},
		"the same, with state": {publishJWKS(t, a, b), []string{missing, publishRevokeFlag(t, a.ID), "--state-dir=" + t.TempDir()}, 2, keys{b}},
		"the same, with --watch": {
			publishJWKS(t, a, b), []string{missing, publishRevokeFlag(t, a.ID), "--watch", "--admin-address=127.0.0.1:0"}, 2, keys{b},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			publishWrite(t, dir, copiedJWKS, test.copied)
			publishRun(t, publishTo(dir, test.flags...), test.code, "error: ")
			wantCopy(t, dir, test.want...)
		})
	}
}

func TestPublishWritesNoEmptySetForWantOfKeys(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	publishRun(t, publishTo(dir, publishDownFlag(t), publishRevokeFlag(t, "other")), 1, "no keys are known")
	wantCopiedFiles(t, dir)

	// A first answer without keys makes no copy, but it does withdraw the keys of one that exists.
	source := startPublishSource(t)
	source.list(t)
	publishRun(t, publishTo(dir, source.flags()...), 1, "no keys are known")
	wantCopiedFiles(t, dir)

	publishRun(t, publishTo(dir, publishKeyFlag(t, harness.ECKey(t))), 0)
	publishRun(t, publishTo(dir, source.flags()...), 0, "no source lists a key")
	wantCopy(t, dir)
}

func TestPublishTrustsTheCopyOverOlderState(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	source := startPublishSource(t)
	a := harness.ECKey(t)
	b := harness.ECKey(t)
	withState := publishTo(dir, source.flags("--state-dir="+t.TempDir())...)
	source.list(t, a)
	publishRun(t, withState, 0)
	source.list(t, a, b)
	publishRun(t, publishTo(dir, source.flags()...), 0)
	source.body.Store(nil)
	publishRun(t, withState, 1, "kept key "+b.ID, "unless a source lists it")
	wantCopy(t, dir, a, b)

	publishMust(t, os.RemoveAll(dir))
	publishRun(t, withState, 1)
	wantCopy(t, dir, a)

	source.list(t, a, b)
	publishRun(t, withState, 0, "added key "+b.ID)
}

func TestPublishRetainsKeysFromRunToRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	state := t.TempDir()
	old := harness.ECKey(t)
	next := harness.ECKey(t)
	file := harness.KeyFile(t, old)
	run := func(code int, retention, state string, want ...*harness.Key) {
		t.Helper()
		publishRun(t, publishTo(dir, "--service-account-key-file="+file, "--state-dir="+state, "--key-retention="+retention), code)
		wantCopy(t, dir, want...)
	}
	run(0, "1h", state, old)
	harness.ReplaceFile(t, file, next.PublicPEM)
	run(0, "1h", state, old, next)
	// State that can't be read doesn't end a retention.
	run(1, "1h", file, old, next)
	run(0, "1ms", state, next)
}

func TestPublishPutsTheJWKSWhereTheDocumentSays(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a := harness.ECKey(t)
	b := harness.ECKey(t)
	publishRun(t, publishTo(dir, publishKeyFlag(t, a), "--service-account-jwks-uri="+publishedIssuer+"/keys.json",
		"--service-account-issuer=https://old.example.com"),
		0, `warning: "https://old.example.com" is not published`)
	wantCopiedFiles(t, dir, copiedConfiguration, "keys.json")
	publishMust(t, copyLists(dir, "keys.json", a))

	// A move of the JWKS while a source is down takes its keys along.
	standard := "--service-account-jwks-uri=" + publishedIssuer + "/" + copiedJWKS
	publishRun(t, publishTo(dir, standard, publishKeyFlag(t, b), publishDownFlag(t)), 1, `moves from "keys.json"`)
	wantCopy(t, dir, a, b)
}

func TestPublishKeepsAFormerJWKSCurrentInLaterRuns(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a := harness.ECKey(t)
	b := harness.ECKey(t)
	c := harness.ECKey(t)
	keys := publishKeyFlag(t, a, b, c)
	state := "--state-dir=" + t.TempDir()
	at := func(name string) string { return "--service-account-jwks-uri=" + publishedIssuer + "/" + name }
	publishRun(t, publishTo(dir, keys, at("first.json")), 0)
	publishRun(t, publishTo(dir, keys, at("second.json"), state, publishRevokeFlag(t, a.ID)), 0, `moves from "first.json"`)
	publishMust(t, copyLists(dir, "first.json", b, c))

	// By now only the state knows of the first name.
	publishRun(t, publishTo(dir, keys, at("second.json"), state, publishRevokeFlag(t, a.ID, b.ID)), 0, "removed key "+b.ID)
	publishMust(t, copyLists(dir, "first.json", c))
	added := harness.ECKey(t)
	publishRun(t, publishTo(dir, publishKeyFlag(t, c, added), at("second.json"), state), 0)
	publishMust(t, copyLists(dir, "first.json", c, added))
	publishRun(t, publishTo(dir, keys, at("third.json")), 0, "since there is no --state-dir or --state-namespace")
}

func TestPublishClearsAwayWhatAKilledWriterLeft(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	publishWrite(t, dir, "openid/v1/"+atomicfile.TempPrefix+"123", []byte(`{"keys":[`))
	publishRun(t, publishTo(dir, publishKeyFlag(t, harness.ECKey(t))), 0)
	wantCopiedFiles(t, dir, copiedConfiguration, copiedJWKS)
}

func TestPublishCarriesNoKeysOverToANewClusterAtTheSameURL(t *testing.T) {
	t.Parallel()
	old := harness.ECKey(t)
	ours := harness.ECKey(t)
	state := "--state-dir=" + t.TempDir()
	blue := publishEntry("/blue", harness.KeyFile(t, old), "id: old", "publishTo: out")
	file := harness.TempFile(t, "issuers.yaml", publishConfiguration(blue))
	run := harness.Command{Args: []string{"publish", "--config=" + file, state}}
	dir := filepath.Join(filepath.Dir(file), "out")
	publishRun(t, run, 0)
	harness.ReplaceFile(t, file, publishConfiguration(fmt.Sprintf(
		"id: new, url: %q, publishTo: out, sources: [{file: {path: %q}}, {file: {path: missing}}]", publishedIssuer, harness.KeyFile(t, ours))))
	publishRun(t, run, 1, "a source failed")
	wantCopy(t, dir, ours)

	harness.ReplaceFile(t, file, publishConfiguration(publishEntry("/blue", "missing", "id: newer", "publishTo: out")))
	publishRun(t, run, 1, "a source failed")
	wantCopy(t, dir)
}

func TestPublishTakesARevokedKeyOutThoughAnotherEntryIsInvalid(t *testing.T) {
	t.Parallel()
	kept := harness.ECKey(t)
	leaked := harness.ECKey(t)
	entry := publishEntry("/blue", harness.KeyFile(t, kept, leaked), "publishTo: out")
	file := harness.TempFile(t, "issuers.yaml", publishConfiguration(entry))
	store := publishStoreFlag(t)
	publishRun(t, harness.Command{Args: []string{"publish", "--config=" + file, store}}, 0)
	harness.ReplaceFile(t, file, publishConfiguration(entry, publishEntry("/green", "other", "typo: 1")))
	publishRun(t, harness.Command{Args: []string{"publish", "--config=" + file, store, publishRevokeFlag(t, leaked.ID)}}, 2, "typo")
	wantCopy(t, filepath.Join(filepath.Dir(file), "out"), kept)
}

func TestPublishKeepsAJWKSAtTheStandardNameCurrent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a := harness.ECKey(t)
	b := harness.ECKey(t)
	c := harness.ECKey(t)
	moved := "--service-account-jwks-uri=" + publishedIssuer + "/keys.json"
	all := publishKeyFlag(t, a, b, c)
	publishRun(t, publishTo(dir, publishKeyFlag(t, a, b)), 0)
	publishRun(t, publishTo(dir, moved, all), 0, `moves from "openid/v1/jwks"`)
	wantCopy(t, dir, a, b, c)

	publishRun(t, publishTo(dir, moved, publishDownFlag(t), publishRevokeFlag(t, a.ID)), 1)
	wantCopy(t, dir, b, c)
	publishRun(t, publishTo(dir, moved, "--service-account-key-file=gone", publishRevokeFlag(t, b.ID)), 2)
	wantCopy(t, dir, c)

	publishWrite(t, dir, copiedJWKS, publishJWKS(t, a, c))
	publishRun(t, publishTo(dir, moved, publishKeyFlag(t, c), "--check"), 1, "drifted", "extra key "+a.ID, copiedJWKS+": different content")
	wantCopy(t, dir, a, c)

	// The standard name may be a directory of the JWKS's.
	below := publishTo(t.TempDir(), all, "--service-account-jwks-uri="+publishedIssuer+"/"+copiedJWKS+"/keys.json")
	publishRun(t, below, 0)
}

func TestPublishCarriesNoKeyOverFromAnotherIssuersCopy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	theirs := harness.ECKey(t)
	ours := harness.ECKey(t)
	green := harness.Command{Args: []string{"publish", dir, "--service-account-issuer=https://green.example.com", publishKeyFlag(t, theirs)}}
	publishRun(t, green, 0)
	replace := []string{"--replace", publishKeyFlag(t, ours)}
	publishRun(t, publishTo(dir, append(replace, publishDownFlag(t))...), 1, `holds the documents of "https://green.example.com"`)
	wantCopy(t, dir, theirs)
	publishRun(t, publishTo(dir, replace...), 0, "warning: ")
	wantCopy(t, dir, ours)
}

func TestPublishAdoptsAClustersIssuerButReplacesNoOther(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	adopt := func(dir, address string, flags ...string) harness.Command {
		kubeconfig := api.KubeconfigFor(t, address, api.AdminToken)
		return harness.Command{Args: append([]string{"publish", dir, "--from-apiserver", "--kubeconfig=" + kubeconfig}, flags...)}
	}
	dir := t.TempDir()
	publishRun(t, adopt(dir, api.Address, "--external-address=elsewhere.example.com"), 1, "outside the destination")
	publishRun(t, adopt(dir, api.Address), 0)
	wantCopy(t, dir, api.Key)
	if document := publishRead(t, dir, copiedConfiguration); !strings.Contains(document, `"issuer":"`+harness.Issuer+`"`) {
		t.Errorf("the document is %s", document)
	}

	production := t.TempDir()
	a := harness.ECKey(t)
	b := harness.ECKey(t)
	publishRun(t, publishTo(production, publishKeyFlag(t, a, b), "--service-account-jwks-uri="+publishedIssuer+"/keys.json"), 0)
	publishRun(t, adopt(production, api.Address), 1, "check the kubeconfig's context")
	publishRun(t, adopt(production, api.Address, publishedFlag, "--service-account-jwks-uri="+publishedIssuer+"/keys.json"), 1,
		"its keys are not taken")
	publishMust(t, copyLists(production, "keys.json", a, b))

	// With the cluster down the issuer isn't known, and the copy says where its JWKS is.
	publishRun(t, adopt(production, harness.FreeAddress(t), publishRevokeFlag(t, a.ID)), 1, "removed key "+a.ID)
	publishMust(t, copyLists(production, "keys.json", b))
	publishRun(t, adopt(production, api.Address, "--context=gone", publishRevokeFlag(t, b.ID)), 2, "removed key "+b.ID, `"gone"`)
	publishMust(t, copyLists(production, "keys.json"))
	wantCopiedFiles(t, production, copiedConfiguration, "keys.json")
}

func TestPublishGivesEachIssuerOfAFileItsOwnCopy(t *testing.T) {
	t.Parallel()
	root := harness.ECKey(t)
	blue := harness.ECKey(t)
	file := harness.TempFile(t, "issuers.yaml", publishConfiguration(
		publishEntry("", harness.KeyFile(t, root), "publishTo: public"),
		publishEntry("/broken", "missing.pub", "publishTo: public/broken"),
		publishEntry("/blue", harness.KeyFile(t, blue), "publishTo: public/blue"),
		publishEntry("/served", "missing.pub"),
	))
	command := harness.Command{Args: []string{"publish", "--config=" + file, publishStoreFlag(t)}}
	publishRun(t, command, 1, "/broken: a source failed", "/served: skipped")
	dir := filepath.Join(filepath.Dir(file), "public")
	wantCopiedFiles(t, dir, copiedConfiguration, "blue/"+copiedConfiguration, "blue/"+copiedJWKS, copiedJWKS)
	wantCopy(t, dir, root)
	wantCopy(t, filepath.Join(dir, "blue"), blue)
}

func TestPublishRefusesBadInputBeforeItWrites(t *testing.T) {
	t.Parallel()
	keyFile := harness.KeyFile(t, harness.ECKey(t))
	one := func(args ...string) []string {
		return append(args, publishedFlag, "--service-account-key-file="+keyFile)
	}
	withoutStore := func(entries ...string) []string {
		return []string{"--config=" + harness.TempFile(t, "issuers.yaml", publishConfiguration(entries...))}
	}
	many := func(entries ...string) []string { return append(withoutStore(entries...), publishStoreFlag(t)) }
	for phrase, args := range map[string][]string{
		"DEST: is missing":                         one(),
		`unexpected argument "more"`:               one("out", "more"),
		"no source of keys is named":               {"out", publishedFlag},
		"is not a directory, s3://":                one("gcs://oidc/blue"),
		"in single quotes if it is $web":           one("azblob://account//blue"),
		"is a file; give the directory":            one(keyFile),
		"no AWS region is set":                     one("s3://oidc"),
		"--s3-path-style: \"out\" is not in S3":    one("out", "--s3-path-style"),
		"--check: can't be used with --watch":      one("out", "--check", "--watch"),
		"--output: --watch prints no report":       one("out", "--watch", "-o", "json"),
		"--admin-address: has no effect":           one("out", "--admin-address=127.0.0.1:0"),
		`--admin-address: "8081" is not`:           one("out", "--watch", "--admin-address=8081"),
		"--key-retention: a single run":            one("out", "--key-retention=1h"),
		"--service-account-jwks-uri: the jwks_uri": one("out", "--service-account-jwks-uri="+publishedIssuer+"-green/keys.json"),
		"--external-address: the jwks_uri":         one("out", "--external-address="+publishedHost),
		"can't be used with --config":              append(many(publishEntry("", keyFile, "publishTo: out")), "out"),
		`"s3:oidc" is not`:                         many(publishEntry("", keyFile, `publishTo: "s3:oidc"`)),
		`DEST: "~/oidc" starts with ~`:             one("~/oidc"),
		"out/a/openid/v1/jwks, as issuers[0]": many(
			publishEntry("/a", keyFile, "publishTo: out/a", `jwksURI: "https://`+publishedHost+`/a/k"`),
			publishEntry("/b", keyFile, "publishTo: out", `jwksURI: "https://`+publishedHost+`/b/a/openid/v1/jwks"`)),
		"--replace: is for one run":      one("out", "--replace", "--watch"),
		"--replace: is for one issuer":   append(many(publishEntry("", keyFile, "publishTo: out")), "--replace"),
		"--removal-delay: has no effect": one("out", "--removal-delay=1m"),
		"--removal-delay: -1s":           append(many(publishEntry("", keyFile, "publishTo: out")), "--removal-delay=-1s"),
		"no issuer has a publishTo":      many(publishEntry("", keyFile)),
		"keyRetention: a single run":     withoutStore(publishEntry("", keyFile, "publishTo: out", "keyRetention: 1h")),
		"jwksURI: the jwks_uri":          many(publishEntry("", keyFile, "publishTo: out", `jwksURI: "https://cdn.example.com/k"`)),
		"openid-configuration, as issuers[0]": many(publishEntry("/a", keyFile, "publishTo: out"),
			publishEntry("/b", keyFile, "publishTo: ./out/")),
	} {
		t.Run(phrase, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			publishRun(t, harness.Command{Args: append([]string{"publish"}, args...), Dir: dir}, 2, phrase)
			wantCopiedFiles(t, dir)
		})
	}
}
