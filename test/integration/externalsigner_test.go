package integration

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"
	externaljwt "k8s.io/externaljwt/apis/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// externalSigner signs with the first of its keys, and lists one more that is not for discovery.
type externalSigner struct {
	externaljwt.UnimplementedExternalJWTSignerServer
	excluded *harness.Key

	mu   sync.Mutex
	keys []*harness.Key
}

func (s *externalSigner) set(keys ...*harness.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys = keys
}

func (s *externalSigner) listen(t *testing.T) (socket string) {
	t.Helper()
	// A test's own directory has too long a name for a socket.
	dir, err := os.MkdirTemp("", "signer")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket = filepath.Join(dir, "socket")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	externaljwt.RegisterExternalJWTSignerServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return socket
}

func (s *externalSigner) Metadata(context.Context, *externaljwt.MetadataRequest) (*externaljwt.MetadataResponse, error) {
	return &externaljwt.MetadataResponse{MaxTokenExpirationSeconds: 24 * 60 * 60}, nil
}

func (s *externalSigner) FetchKeys(context.Context, *externaljwt.FetchKeysRequest) (*externaljwt.FetchKeysResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	response := &externaljwt.FetchKeysResponse{DataTimestamp: timestamppb.Now(), RefreshHintSeconds: 1}
	for _, key := range append([]*harness.Key{s.excluded}, s.keys...) {
		der, err := x509.MarshalPKIXPublicKey(key.Public())
		if err != nil {
			return nil, err
		}
		response.Keys = append(response.Keys, &externaljwt.Key{KeyId: key.ID, Key: der, ExcludeFromOidcDiscovery: key == s.excluded})
	}
	return response, nil
}

func (s *externalSigner) Sign(_ context.Context, request *externaljwt.SignJWTRequest) (*externaljwt.SignJWTResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	claims, err := base64.RawURLEncoding.DecodeString(request.GetClaims())
	if err != nil {
		return nil, err
	}
	key := jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: s.keys[0].Signer, KeyID: s.keys[0].ID}}
	signer, err := jose.NewSigner(key, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return nil, err
	}
	signed, err := signer.Sign(claims)
	if err != nil {
		return nil, err
	}
	token, err := signed.CompactSerialize()
	if err != nil {
		return nil, err
	}
	parts := strings.Split(token, ".")
	return &externaljwt.SignJWTResponse{Header: parts[0], Signature: parts[2]}, nil
}

func TestAnExternalSignersKeysAreServedLive(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t)
	var keys [3]*harness.Key
	for i := range keys {
		keys[i] = harness.ECKey(t)
		keys[i].ID = fmt.Sprintf("kms/tokens/versions/%d", i)
	}
	excluded := keys[0]
	first := keys[1]
	second := keys[2]
	signer := &externalSigner{excluded: excluded}
	signer.set(first)
	api := cluster.StartAPIServer(t, harness.APIServerConfig{SigningEndpoint: signer.listen(t), Mounted: true})
	client := api.HTTPClient(api.AdminToken)

	harness.WaitForKeys(t, client, defaultIssuerJWKS, first)
	// The signer promises no more notice of a new key than its refresh hint.
	header := harness.Get(t, client, defaultIssuerJWKS).Header
	if header.Get("ETag") == "" || header.Get("Cache-Control") != "private, max-age=0" {
		t.Errorf("got the headers %v, want our ETag and no caching", header)
	}
	relyingParty := discoverWithGoOIDC(t, client, harness.Issuer)
	firstToken := relyingToken(t, api)
	relyingParty.accepts(t, "the first key's token", firstToken)

	signer.set(first, second)
	harness.WaitForKeys(t, client, defaultIssuerJWKS, first, second)
	signer.set(second)
	harness.WaitForKeys(t, client, defaultIssuerJWKS, second)
	relyingParty.accepts(t, "the second key's token", relyingToken(t, api))
	discoverWithGoOIDC(t, client, harness.Issuer).refuses(t, "the first key's token", firstToken)
}
