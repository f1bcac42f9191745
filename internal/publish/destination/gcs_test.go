package destination

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAListingTellsAMissingGoogleBucketFromAMissingObject(t *testing.T) {
	const configuration = ".well-known/openid-configuration"
	for name, c := range map[string]struct {
		file          string
		listingStatus int
		want          error
		wantListings  int32
	}{
		"no bucket":             {file: configuration, listingStatus: http.StatusNotFound, want: ErrNoBucket, wantListings: 1},
		"no object":             {file: configuration, listingStatus: http.StatusOK, wantListings: 1},
		"a refused listing":     {file: configuration, listingStatus: http.StatusForbidden, wantListings: 1},
		"a listing that fails":  {file: configuration, listingStatus: http.StatusBadGateway, want: errUnavailable, wantListings: 1},
		"a JWKS isn't paid for": {file: "openid/v1/jwks", listingStatus: http.StatusOK},
	} {
		t.Run(name, func(t *testing.T) {
			var listings atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				status := http.StatusNotFound
				if strings.HasSuffix(r.URL.Path, "/o") {
					listings.Add(1)
					status = c.listingStatus
				}
				w.WriteHeader(status)
			}))
			defer server.Close()
			s := gcsStore{Address: Address{scheme: "gs", bucket: "oidc"}, client: &gcsClient{endpoint: server.URL, anonymous: true}}
			found, err := s.Get(t.Context(), c.file)
			if found != nil || !errors.Is(err, c.want) || listings.Load() != c.wantListings {
				t.Errorf("got %v and %v after %d listings", found, err, listings.Load())
			}
		})
	}
}
