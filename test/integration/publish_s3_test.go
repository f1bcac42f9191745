package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	blueDestination   = "s3://" + storeBucket + "/blue"
	blueJWKS          = "blue/" + copiedJWKS
	blueConfiguration = "blue/" + copiedConfiguration
)

// A real kube-apiserver rotates its key, and go-oidc reads nothing but the bucket's objects.
func TestPublishWatchFollowsAClusterAndRepairsItsBucket(t *testing.T) {
	t.Parallel()
	store := startSeaweedFS(t)
	old := harness.ECKey(t)
	next := harness.ECKey(t)
	api := harness.NewCluster(t).NewAPIServer(t)
	restart := func(signer *harness.Key, keys ...*harness.Key) {
		api.Start(t, harness.APIServerConfig{Issuers: []string{publishedIssuer}, SigningKey: signer, Keys: keys})
	}
	restart(old, old)
	oldToken := relyingToken(t, api)
	website := store.website(t)
	flags := []string{
		blueDestination,
		publishedFlag,
		"--s3-path-style",
		"--from-apiserver",
		"--kubeconfig=" + api.Kubeconfig(t, api.AdminToken),
		"--cache-max-age=1m",
	}
	watcher := store.publish(append(flags, "--watch", "--refresh-interval=250ms")...).Listen(t)
	watcher.WaitReady(t)
	const jwksURL = publishedIssuer + "/" + copiedJWKS
	longRunning := discoverWithGoOIDC(t, website, publishedIssuer)
	longRunning.accepts(t, "the old key's token", oldToken)

	restart(old, old, next)
	harness.WaitForKeys(t, website, jwksURL, old, next)
	restart(next, old, next)
	newToken := relyingToken(t, api)
	longRunning.accepts(t, "the new key's token", newToken)
	discoverWithGoOIDC(t, website, publishedIssuer).accepts(t, "the old key's token, after the switch", oldToken)

	restart(next, next)
	harness.WaitForKeys(t, website, jwksURL, next)
	discoverWithGoOIDC(t, website, publishedIssuer).refuses(t, "the old key's token, after its removal", oldToken)
	// The check finds the store's headers as they were written, and so has nothing to warn of.
	if result := publishRun(t, store.publish(append(flags, "--check")...), 0, ": current\n"); result.Stderr != "" {
		t.Errorf("the check says %s", result.Stderr)
	}

	api.Stop()
	publishMust(t, store.put(t, blueJWKS, string(publishJWKS(t, old, next)), "text/plain", "max-age=86400"))
	_, err := store.client().DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: new(storeBucket), Key: new(blueConfiguration)})
	publishMust(t, err)
	harness.WaitForKeys(t, website, jwksURL, next)
	for name, contentType := range map[string]string{copiedJWKS: "application/jwk-set+json", copiedConfiguration: "application/json"} {
		watcher.Await(t, name+" to be repaired", func() error {
			header := harness.Get(t, website, publishedIssuer+"/"+name).Header
			if header.Get("Content-Type") != contentType || header.Get("Cache-Control") != "public, max-age=60" {
				return fmt.Errorf("its headers are %v", header)
			}
			return nil
		})
	}
	discoverWithGoOIDC(t, website, publishedIssuer).accepts(t, "the new key's token, with the cluster down", newToken)
}

func TestPublishWritesToABucketTheJWKSFirstAndOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	store := startFakeStore(t)
	flags := []string{blueDestination + "/", publishedFlag, publishKeyFlag(t, harness.ECKey(t))}
	store.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, copiedJWKS) && refuseAsStore(w, http.StatusForbidden, "AccessDenied")
	})
	publishRun(t, store.publish(flags...), 1, "writing "+blueDestination+"/"+copiedJWKS, "allow s3:PutObject")
	store.wantWrites(t)

	store.setFault(nil)
	publishRun(t, store.publish(flags...), 0)
	store.wantWrites(t, blueJWKS, blueConfiguration)
	publishRun(t, store.publish(flags...), 0)
	store.wantWrites(t)

	body := harness.Get(t, store.website(t), publishedIssuer+"/"+copiedJWKS).Body
	for phrase, headers := range map[string][2]string{
		`Content-Type "binary/octet-stream", not "application/jwk-set+json"`: {"binary/octet-stream", "public, max-age=300"},
		`Cache-Control "max-age=86400", not "public, max-age=300"`:           {"application/jwk-set+json", "max-age=86400"},
	} {
		publishMust(t, store.put(t, blueJWKS, body, headers[0], headers[1]))
		store.wantWrites(t, blueJWKS)
		publishRun(t, store.publish(append(flags, "--check")...), 1, phrase)
		store.wantWrites(t)
		publishRun(t, store.publish(flags...), 0, phrase)
		store.wantWrites(t, blueJWKS)
	}
}

func TestPublishDoesNotRewriteAStoreThatDropsCacheControl(t *testing.T) {
	t.Parallel()
	store := startFakeStore(t)
	store.mu.Lock()
	store.cacheControl = nil
	store.mu.Unlock()
	flags := []string{blueDestination, publishedFlag, publishKeyFlag(t, harness.ECKey(t))}
	publishRun(t, store.publish(flags...), 0)
	publishRun(t, store.publish(flags...), 0, "warning: the store has dropped the Cache-Control")
	store.wantWrites(t, blueJWKS, blueConfiguration)
	publishRun(t, store.publish(append(flags, "--cache-max-age=0", "--check")...), 1, `not "public, max-age=0"`)
}

func TestPublishWorksWithoutListBucketButOverwritesNoKeysThatItCannotSee(t *testing.T) {
	t.Parallel()
	store := startFakeStore(t)
	flags := []string{blueDestination, publishedFlag, publishKeyFlag(t, harness.ECKey(t))}
	store.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		missing := !store.written(strings.TrimPrefix(r.URL.Path, "/"+storeBucket+"/"))
		return r.Method == http.MethodGet && missing && refuseAsStore(w, http.StatusForbidden, "AccessDenied")
	})
	publishRun(t, store.publish(append(flags, "--check")...), 1, "s3:ListBucket")
	publishRun(t, store.publish(flags...), 0, "updated")
	store.wantWrites(t, blueJWKS, blueConfiguration)

	store.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodGet && refuseAsStore(w, http.StatusForbidden, "AccessDenied")
	})
	publishRun(t, store.publish(append(flags, publishDownFlag(t))...), 1, "allow s3:GetObject")
	store.wantWrites(t)
	publishRun(t, store.publish(flags...), 1, "allow s3:GetObject")
	store.wantWrites(t, blueJWKS, blueConfiguration)
}

func TestPublishWithAnAdoptedIssuerOnlyCreatesWhatItCannotRead(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	store := startFakeStore(t)
	production := harness.ECKey(t)
	publishRun(t, store.publish(blueDestination, publishedFlag, publishKeyFlag(t, production)), 0)
	store.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodGet && refuseAsStore(w, http.StatusForbidden, "AccessDenied")
	})
	mirror := []string{"--from-apiserver", "--kubeconfig=" + api.Kubeconfig(t, api.AdminToken)}
	publishRun(t, store.publish(append(mirror, blueDestination)...), 1, "s3:GetObject")
	publishRun(t, store.publish(append(mirror, "s3://"+storeBucket+"/empty")...), 1, "s3:GetObject")
	watcher := store.publish(append(mirror, blueDestination, "--watch", "--refresh-interval=100ms")...).Listen(t)
	watcher.WaitForLog(t, "s3:GetObject")
	store.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, copiedConfiguration) &&
			refuseAsStore(w, http.StatusForbidden, "AccessDenied")
	})
	publishRun(t, store.publish(append(mirror, blueDestination)...), 1)

	store.setFault(nil)
	watcher.WaitForLog(t, "check the kubeconfig's context")
	website := store.website(t)
	harness.WaitForKeys(t, website, publishedIssuer+"/"+copiedJWKS, production)
	expectParts(t, harness.Get(t, website, publishedIssuer+"/"+copiedConfiguration).Body, publishedIssuer)
	harness.WaitForKeys(t, website, "https://"+publishedHost+"/empty/"+copiedJWKS, api.Key)
}

func TestPublishSaysHowToFixWhatAStoreRefuses(t *testing.T) {
	t.Parallel()
	store := startFakeStore(t)
	key := publishKeyFlag(t, harness.ECKey(t))
	publishRun(t, store.publish("s3://other", publishedFlag, key), 1, "NoSuchBucket", "create the bucket")

	checksums := store.publish(blueDestination, publishedFlag, key)
	checksums.Env = append(checksums.Env, "AWS_REQUEST_CHECKSUM_CALCULATION=when_supported")
	publishRun(t, checksums, 1, "NotImplemented")
	awsConfig := harness.TempFile(t, "config", []byte("[default]\nrequest_checksum_calculation = when_supported\n"))
	checksums.Env = append(store.env(), "AWS_CONFIG_FILE="+awsConfig)
	publishRun(t, checksums, 1, "NotImplemented")

	store.setFault(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>not this role</Message></Error></ErrorResponse>")
		return true
	})
	assumed := store.publish(blueDestination, publishedFlag, key)
	assumed.Env = []string{
		"AWS_REGION=us-east-1", "AWS_ENDPOINT_URL=" + store.endpoint, "AWS_ENDPOINT_URL_STS=" + store.endpoint,
		"AWS_ROLE_ARN=arn:aws:iam::111122223333:role/publisher", "AWS_WEB_IDENTITY_TOKEN_FILE=" + harness.TempFile(t, "token", []byte("made-up")),
	}
	got := publishRun(t, assumed, 1, "the credentials don't work", "not this role", "trust policy")
	if strings.Contains(got.Stderr, "s3:GetObject") {
		t.Errorf("S3 is blamed: %s", got.Stderr)
	}

	store.setFault(func(w http.ResponseWriter, _ *http.Request) bool {
		return refuseAsStore(w, http.StatusMovedPermanently, "PermanentRedirect")
	})
	publishRun(t, store.publish(blueDestination, publishedFlag, key), 1, "set AWS_REGION")
	store.wantWrites(t)
}

func TestPublishWritesToAStoreThatRefusesEveryCondition(t *testing.T) {
	t.Parallel()
	refusals := map[string]int{"NotImplemented": http.StatusNotImplemented, "PreconditionFailed": http.StatusPreconditionFailed}
	for code, status := range refusals {
		store := startFakeStore(t)
		store.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			return r.Header.Get("If-Match")+r.Header.Get("If-None-Match") != "" && refuseAsStore(w, status, code)
		})
		for range 2 {
			publishRun(t, store.publish(blueDestination, publishedFlag, publishKeyFlag(t, harness.ECKey(t))), 0)
		}
		store.wantWrites(t, blueJWKS, blueConfiguration, blueJWKS)
	}
}

func TestPublishPathStyleMovesTheBucketOutOfTheHostName(t *testing.T) {
	t.Parallel()
	store := startFakeStore(t)
	var asked atomic.Value
	store.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		asked.Store(r.Host + r.URL.Path)
		return refuseAsStore(w, http.StatusNotFound, "NoSuchBucket")
	})
	// The discovery document is read first, since it says where the JWKS is.
	for flag, want := range map[string]string{
		"--s3-path-style=false": "oidc.store.test/" + blueConfiguration,
		"--s3-path-style":       "store.test/oidc/" + blueConfiguration,
	} {
		// The store is its own proxy, so that no name is resolved.
		command := objectStore{"http://store.test"}.publish(blueDestination, publishedFlag, publishKeyFlag(t, harness.ECKey(t)), flag)
		command.Env = append(command.Env, "HTTP_PROXY="+store.endpoint)
		publishRun(t, command, 1)
		if asked.Load() != want {
			t.Errorf("with %s the request is for %v, want %s", flag, asked.Load(), want)
		}
	}
}

func TestPublishToADirectoryReadsNoAWSConfiguration(t *testing.T) {
	t.Parallel()
	for dest, code := range map[string]int{t.TempDir(): 0, blueDestination: 2} {
		command := startFakeStore(t).publish(dest, publishedFlag, publishKeyFlag(t, harness.ECKey(t)))
		command.Env = append(command.Env, "AWS_PROFILE=missing")
		publishRun(t, command, code)
	}
}

// The hanging requests are answered only once the last issuer has been written, so a publisher that waited
// for them would run into its timeouts.
func TestPublishWaitsForNoOtherIssuersDestination(t *testing.T) {
	t.Parallel()
	key := harness.ECKey(t)
	store := startFakeStore(t)
	keyFile := harness.KeyFile(t, key)
	release := make(chan struct{})
	var entries []string
	for i := range 20 {
		entries = append(entries, publishEntry(fmt.Sprint("/slow", i), keyFile, fmt.Sprintf(`publishTo: "s3://oidc/slow%d"`, i)))
	}
	entries = append(entries, publishEntry("/blue", keyFile, `publishTo: "`+blueDestination+`"`))
	store.setFault(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/slow") {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		return false
	})
	file := harness.TempFile(t, "issuers.yaml", publishConfiguration(entries...))
	process := store.publish("--config="+file, publishStoreFlag(t)).Start(t)
	harness.WaitForKeys(t, store.website(t), publishedIssuer+"/"+copiedJWKS, key)
	close(release)
	if result := process.Wait(t); result.Code != 0 || strings.Count(result.Stdout, ": updated\n") != len(entries) {
		t.Errorf("exit %d:\n%s%s", result.Code, result.Stdout, result.Stderr)
	}
}
