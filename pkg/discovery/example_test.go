package discovery_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// withDiscovery puts both documents in front of any mux, and keeps them current until ctx is done.
func withDiscovery(ctx context.Context, mux http.Handler) (http.Handler, error) {
	keys, keysErr := jwks.NewKeyring(jwks.KeyringConfig{Sources: []jwks.Source{jwks.File("testdata/sa.pub")}})
	documents, err := discovery.NewHandler(discovery.Config{Issuers: []string{"https://oidc.example.com"}, Access: discovery.AllowAll})
	err = errors.Join(keysErr, err)
	if err != nil {
		return nil, err
	}
	keys.Subscribe(documents.Update)
	go keys.Run(ctx)
	return documents.Wrap(mux), keys.Refresh(ctx)
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	handler, err := withDiscovery(ctx, http.NewServeMux())
	if err != nil {
		panic(err)
	}

	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, discovery.ConfigurationPath, nil))
	var indented bytes.Buffer
	if err := json.Indent(&indented, response.Body.Bytes(), "", "  "); err != nil {
		panic(err)
	}
	fmt.Println(&indented)
	// Output:
	// {
	//   "issuer": "https://oidc.example.com",
	//   "jwks_uri": "https://oidc.example.com/openid/v1/jwks",
	//   "response_types_supported": [
	//     "id_token"
	//   ],
	//   "subject_types_supported": [
	//     "public"
	//   ],
	//   "id_token_signing_alg_values_supported": [
	//     "ES256"
	//   ]
	// }
}
