package discovery

import (
	"crypto/sha256"
	"encoding/base64"
	"strconv"

	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// snapshot is every document for one key set. Requests read it and nothing changes it.
type snapshot struct {
	keys jwks.Set
	jwks response
	// configurations parallels the renderer's Issuers.
	configurations []response
}

// response is a body and its headers. Those are arrays, so that http.Header can hold slices of them.
type response struct {
	body   []byte
	etag   [1]string
	length [1]string
}

func newResponse(body []byte) response {
	digest := sha256.Sum256(body)
	return response{
		body:   body,
		etag:   [1]string{`"` + base64.RawURLEncoding.EncodeToString(digest[:16]) + `"`},
		length: [1]string{strconv.Itoa(len(body))},
	}
}

// Update renders the documents for keys and swaps them in together. Until the first call, requests
// get 503. It fits [jwks.Keyring.Subscribe].
func (h *Handler) Update(keys jwks.Set) {
	h.updating.Lock()
	defer h.updating.Unlock()
	if current := h.snapshot.Load(); current != nil && current.keys.Equal(keys) {
		return
	}
	next := &snapshot{keys: keys, jwks: newResponse(render.JWKS(keys))}
	for _, issuer := range h.renderer.Issuers {
		next.configurations = append(next.configurations, newResponse(h.renderer.Configuration(issuer, keys)))
	}
	h.snapshot.Store(next)
}
