// Package record defines the JSON that is stored as state: an [Issuer] for each issuer, [Revocations] for each URL with
// a revoked key, a [Removal] for each URL that has been taken away, a [Seniority] for each URL that shares its iss, a [Copy]
// for each destination, and a [Fleet] for each configuration file. Package state names them, in names.go.
package record

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
)

// Version is that of every record.
const Version = 3

// ConfigMapPrefix starts the name of each ConfigMap that holds a record.
const ConfigMapPrefix = "issuer-discovery-state-"

// Issuer is one issuer's keys, and whose they are.
type Issuer struct {
	Version int `json:"version"`
	Claim
	UsedNames UsedNames     `json:"history,omitzero"`
	Ledger    ledger.Ledger `json:"ledger,omitzero"`
	// MergedInto names the record that has taken over this one's content. Nothing else is then set, and that is final.
	MergedInto string `json:"mergedInto,omitempty"`
}

// Claim says whose a record is. Replicas may run different versions of an entry, so it changes only when an issuer
// starts, is edited or is removed. Of two claims, the later one counts.
type Claim struct {
	Owner
	// Documents is nil if the URLs say it all.
	Documents *Documents `json:"documents,omitempty"`
	// Runs has, for each command, what last started the issuer. It is sorted by command.
	Runs []Run `json:"providers,omitempty"`
	// LostSources were the issuer's, and have gone to another.
	LostSources []string `json:"lostSources,omitempty"`
	// RemovedAt marks an issuer that a process has found to be no longer configured. One that runs it clears the mark.
	RemovedAt time.Time `json:"removedAt,omitzero"`
	// WasRemoved stays when the mark is cleared, since whoever did that may only have been a replica with an older file.
	WasRemoved bool `json:"wasRemoved,omitempty"`
	// Gone is set once the issuer's object is known to have gone.
	Gone      bool      `json:"gone,omitempty"`
	ChangedAt time.Time `json:"changedAt,omitzero"`
}

// IsRemoved reports whether the claim has the mark.
func (c Claim) IsRemoved() bool { return !c.RemovedAt.IsZero() }

// IsFrom reports whether a command has last run the issuer from the same file, or from flags.
func (c Claim) IsFrom(process Provider) bool {
	return process.SameInput(c.RunBy(process.Command).Provider)
}

// RunBy returns the zero value if the command has never run the issuer.
func (c Claim) RunBy(command string) Run {
	for _, run := range c.Runs {
		if run.Command == command {
			return run
		}
	}
	return Run{}
}

// WithRuns returns the claim with the runs of more commands.
func (c Claim) WithRuns(more ...Run) Claim {
	c.Runs = slices.Concat(c.Runs, more)
	slices.SortStableFunc(c.Runs, func(a, b Run) int { return cmp.Compare(a.Command, b.Command) })
	c.Runs = slices.CompactFunc(c.Runs, func(a, b Run) bool { return a.Command == b.Command })
	return c
}

// WithRun returns the claim with a run in place of any other by its command.
func (c Claim) WithRun(run Run) Claim { return c.WithoutRunBy(run.Command).WithRuns(run) }

// WithoutRunBy returns the claim as if a command had never run the issuer.
func (c Claim) WithoutRunBy(command string) Claim {
	c.Runs = slices.DeleteFunc(slices.Clone(c.Runs), func(run Run) bool { return run.Command == command })
	return c
}

// SaysTheSame reports whether two claims differ in their time at most.
func (c Claim) SaysTheSame(other Claim) bool {
	c.ChangedAt = other.ChangedAt
	return reflect.DeepEqual(c, other)
}

// Owner is the part of an issuer's description that says who it is.
type Owner struct {
	ID string `json:"id,omitempty"`
	// URLs of an adopted issuer has the name of its mirrored source in their place.
	URLs    []issuerurl.Address `json:"urls,omitempty"`
	Sources []string            `json:"sources,omitempty"`
	// Object is nil unless a template has made the issuer. ID is then the object's UID.
	Object *Object `json:"object,omitempty"`
}

// Namespace is that of the object, and is empty for an entry.
func (o Owner) Namespace() string {
	if o.Object == nil {
		return ""
	}
	return o.Object.Namespace
}

// Object is the Secret or ConfigMap that an issuer stands for.
type Object struct {
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Created   time.Time `json:"created"`
	// The object was found in Cluster, an apiserver's address, by LabelSelector. Only a list with the same two shows that it has gone.
	Cluster       string `json:"cluster,omitempty"`
	LabelSelector string `json:"labelSelector,omitempty"`
}

func (o Object) String() string { return o.Kind + " " + o.Namespace + "/" + o.Name }

// Run is how one command last ran an issuer.
type Run struct {
	Provider
	// Fleet is empty for the issuer of flags, and in what an older release has stored.
	Fleet string `json:"fleet,omitempty"`
	// URLs differ from the claim's while only the other command has had an edit.
	URLs []issuerurl.Address `json:"urls,omitempty"`
}

// The commands that run issuers.
const (
	Serve   = "serve"
	Publish = "publish"
)

// Provider says what runs an issuer.
type Provider struct {
	// Command is Serve or Publish.
	Command string `json:"command"`
	// File is the path of the configuration file, and is empty for the issuer of flags.
	File string `json:"file,omitempty"`
	// Once is set for a command that reads its sources once and ends.
	Once bool `json:"once,omitempty"`
}

// SameInput reports whether both are one command on one file, or on flags.
func (p Provider) SameInput(other Provider) bool {
	return p.Command == other.Command && p.File == other.File
}

// UsedNames are all the URLs, routes and sources that an issuer has ever had. Each list is sorted.
type UsedNames struct {
	URLs     []issuerurl.Address `json:"urls,omitempty"`
	Routes   []string            `json:"routes,omitempty"`
	Sources  []string            `json:"sources,omitempty"`
	JWKSURIs []string            `json:"jwksURIs,omitempty"`
}

// Union returns what either has.
func (u UsedNames) Union(other UsedNames) UsedNames {
	return UsedNames{
		URLs:     Union(u.URLs, other.URLs),
		Routes:   Union(u.Routes, other.Routes),
		Sources:  Union(u.Sources, other.Sources),
		JWKSURIs: Union(u.JWKSURIs, other.JWKSURIs),
	}
}

// Union returns what the lists hold, sorted and once each.
func Union[T ~string](lists ...[]T) []T {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// Without returns the items of list that aren't among others, or nil if there are none.
func Without[T ~string](list, others []T) (rest []T) {
	isOther := map[T]bool{}
	for _, other := range others {
		isOther[other] = true
	}
	for _, item := range list {
		if !isOther[item] {
			rest = append(rest, item)
		}
	}
	return rest
}

// Merge returns what two versions of one record know together. Records merge in any order, and as often as need be.
func (r Issuer) Merge(other Issuer, now time.Time) Issuer {
	switch {
	case r.MergedInto != "":
		return r
	case other.MergedInto != "":
		return other
	case other.ChangedAt.After(r.ChangedAt):
		r.Claim = other.Claim
	}
	r.UsedNames = r.UsedNames.Union(other.UsedNames)
	r.Ledger = r.Ledger.Clone()
	r.Ledger.Merge(other.Ledger, now)
	return r
}

// AddsTo reports whether r knows something that another version of the record doesn't.
func (r Issuer) AddsTo(other Issuer) bool {
	if r.MergedInto != "" || other.MergedInto != "" {
		return other.MergedInto == ""
	}
	hasMoreNames := !reflect.DeepEqual(r.UsedNames.Union(other.UsedNames), other.UsedNames)
	return hasMoreNames || r.ChangedAt.After(other.ChangedAt) || r.Ledger.AddsTo(other.Ledger)
}

// DecodeIssuer checks a record's form and its keys.
func DecodeIssuer(data []byte) (r Issuer, err error) {
	err = ledger.DecodeVersioned(data, Version, Version, &r)
	if err == nil && len(r.URLs) == 0 && r.MergedInto == "" {
		err = ledger.ErrCorrupt
	}
	return r, err
}

// Encode sets the version. It can't fail, since a ledger holds only checked keys.
func (r Issuer) Encode() []byte {
	r.Version = Version
	data, _ := json.Marshal(r)
	return data
}
