package integration

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	storeBucket    = "oidc"
	storeAccessKey = "publisher"
	storeSecretKey = "made-up-secret"
)

// objectStore is an S3 server with one bucket, which anyone may read.
type objectStore struct{ endpoint string }

func (s objectStore) env() []string {
	return []string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_ENDPOINT_URL=" + s.endpoint, "AWS_MAX_ATTEMPTS=1",
		"AWS_ACCESS_KEY_ID=" + storeAccessKey, "AWS_SECRET_ACCESS_KEY=" + storeSecretKey,
	}
}

func (s objectStore) publish(args ...string) harness.Command {
	return harness.Command{Args: append([]string{"publish"}, args...), Env: s.env()}
}

func (s objectStore) client() *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &s.endpoint, UsePathStyle: true, Region: "us-east-1", Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider(storeAccessKey, storeSecretKey, ""),
	})
}

func (s objectStore) put(t *testing.T, key, body, contentType, cacheControl string) error {
	_, err := s.client().PutObject(t.Context(), &s3.PutObjectInput{
		Bucket: new(storeBucket), Key: &key, Body: strings.NewReader(body), ContentType: &contentType, CacheControl: &cacheControl,
	})
	return err
}

// website returns a client for which every https host is the bucket, as behind a CDN.
func (s objectStore) website(t *testing.T) *http.Client {
	t.Helper()
	bucket, err := url.Parse(s.endpoint + "/" + storeBucket)
	publishMust(t, err)
	return publishWebsite(t, &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(bucket) }})
}

// fakeStore is gofakes3 behind the checks that real stores make, and a place for faults.
type fakeStore struct {
	objectStore

	mu     sync.Mutex
	writes []string
	// fault may answer in the store's place. It may block.
	fault func(w http.ResponseWriter, r *http.Request) (answered bool)
	// cacheControl has the header of each path, which gofakes3 doesn't keep. If it is nil, nothing does.
	cacheControl map[string]string
}

func startFakeStore(t *testing.T) *fakeStore {
	t.Helper()
	harness.NeedIsolation(t)
	backend := s3mem.New()
	publishMust(t, backend.CreateBucket(storeBucket))
	s := &fakeStore{cacheControl: map[string]string{}}
	objects := gofakes3.New(backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		fault := s.fault
		s.mu.Unlock()
		if fault == nil || !fault(w, r) {
			s.serve(w, r, objects)
		}
	}))
	t.Cleanup(server.Close)
	s.endpoint = server.URL
	return s
}

func (s *fakeStore) serve(w http.ResponseWriter, r *http.Request, objects http.Handler) {
	for name := range r.Header {
		if name == "X-Amz-Acl" || strings.HasPrefix(name, "X-Amz-Grant-") {
			refuseAsStore(w, http.StatusBadRequest, "AccessControlListNotSupported")
			return
		}
		if strings.Contains(name, "Checksum") {
			refuseAsStore(w, http.StatusNotImplemented, "NotImplemented")
			return
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Method == http.MethodPut {
		s.writes = append(s.writes, strings.TrimPrefix(r.URL.Path, "/"+storeBucket+"/"))
		if s.cacheControl != nil {
			s.cacheControl[r.URL.Path] = r.Header.Get("Cache-Control")
		}
	} else if value := s.cacheControl[r.URL.Path]; value != "" {
		w.Header().Set("Cache-Control", value)
	}
	objects.ServeHTTP(w, r)
}

func (s *fakeStore) setFault(fault func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

func (s *fakeStore) written(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.writes, key)
}

// wantWrites checks the writes since it was last called, and their order.
func (s *fakeStore) wantWrites(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.writes, want) {
		t.Fatalf("the writes were %q, want %q", s.writes, want)
	}
	s.writes = nil
}

func refuseAsStore(w http.ResponseWriter, status int, code string) bool {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>refused</Message></Error>", code)
	return true
}

// startSeaweedFS starts a real store, which checks signatures.
func startSeaweedFS(t *testing.T) objectStore {
	t.Helper()
	harness.NeedIsolation(t)
	identities := fmt.Sprintf(`{"identities": [
		{"name": "anonymous", "actions": ["Read"]},
		{"name": "publisher", "actions": ["Admin", "Read", "Write", "List"], "credentials": [{"accessKey": %q, "secretKey": %q}]}
	]}`, storeAccessKey, storeSecretKey)
	address := harness.FreeAddress(t)
	_, s3Port, _ := net.SplitHostPort(address)
	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-metricsIp=127.0.0.1", "-master.telemetry=false",
		"-master.peers=none", "-master.volumeSizeLimitMB=8", "-volume.max=32", "-volume.minFreeSpace=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
		"-s3", "-s3.port=" + s3Port, "-s3.port.iceberg=0", "-s3.config=" + harness.TempFile(t, "s3.json", []byte(identities)),
	}
	portFlags := []string{
		"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc",
	}
	for _, flag := range portFlags {
		_, port, _ := net.SplitHostPort(harness.FreeAddress(t))
		args = append(args, "-"+flag+"="+port)
		// No flag moves the socket that it makes beside each gRPC port.
		if part, ok := strings.CutSuffix(flag, ".port.grpc"); ok {
			t.Cleanup(func() { _ = os.Remove("/tmp/seaweedfs-" + part + "-grpc-" + port + ".sock") })
		}
	}
	weed := harness.Command{Path: harness.Program(t, "weed"), Args: args, Dir: t.TempDir()}.Start(t)
	s := objectStore{"http://" + address}
	weed.Await(t, "SeaweedFS to make a bucket", func() error {
		_, err := s.client().CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new(storeBucket)})
		return err
	})
	weed.Await(t, "SeaweedFS to take an object", func() error { return s.put(t, "probe", "probe", "text/plain", "no-store") })
	// Its first conditional write can take longer than publish waits.
	weed.Await(t, "SeaweedFS to take a conditional write", func() error {
		probe := &s3.PutObjectInput{
			Bucket:      new(storeBucket),
			Key:         new("probes/" + rand.Text()),
			Body:        strings.NewReader("probe"),
			IfNoneMatch: new("*"),
		}
		_, err := s.client().PutObject(t.Context(), probe)
		return err
	})
	return s
}
