package record

import (
	"encoding/json"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
)

// Spec is a record that isn't merged: of two versions, the later one counts.
type Spec interface {
	Removal | Copy | Fleet | Seniority
}

// Latest is the stored form of such a record.
type Latest[T Spec] struct {
	Version   int       `json:"version"`
	ChangedAt time.Time `json:"changedAt,omitzero"`
	Spec      T         `json:"spec"`
}

// DecodeLatest checks a record's form.
func DecodeLatest[T Spec](data []byte) (r Latest[T], err error) {
	err = ledger.DecodeVersioned(data, Version, Version, &r)
	return r, err
}

// Encode sets the version.
func (r Latest[T]) Encode() []byte {
	r.Version = Version
	data, _ := json.Marshal(r) // Its times are the clock's, and its JSON has been checked.
	return data
}
