package record

import (
	"encoding/json"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
)

// Copy is what publish remembers of one destination.
type Copy struct {
	Version int `json:"version"`
	// JWKSNames are the files in which it has kept the JWKS.
	JWKSNames []string `json:"jwksNames"`
}

// DecodeCopy checks a record's form.
func DecodeCopy(data []byte) (r Copy, err error) {
	err = ledger.DecodeVersioned(data, Version, Version, &r)
	return r, err
}

// Encode sets the version.
func (r Copy) Encode() []byte {
	r.Version = Version
	data, _ := json.Marshal(r) // Strings always encode.
	return data
}
