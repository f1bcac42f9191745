package issuerurl

import "log/slog"

// Address is a URL that an issuer's documents are published under. It is also the issuer's name in policies, metrics and state, so
// only one issuer has it at a time. A value of this type hasn't necessarily passed [Check].
type Address string

// Iss is the iss claim of a token. Many issuers may share one: every stock cluster signs as
// https://kubernetes.default.svc.cluster.local. So an Iss alone doesn't say which cluster a caller is from.
type Iss string

// Iss returns the iss of the tokens that name the address itself. An issuer accepts those besides any with its tokenIssuer.
func (a Address) Iss() Iss { return Iss(a) }

// Address returns the address that is written as the iss is, to look up the issuer that has it. That issuer accepts the iss, but so
// does each one that has it as its tokenIssuer.
func (i Iss) Address() Address { return Address(i) }

// LogValue has the address logged as a string. Otherwise a handler that redacts strings would pass over it.
func (a Address) LogValue() slog.Value { return slog.StringValue(string(a)) }

// LogValue is as for an [Address].
func (i Iss) LogValue() slog.Value { return slog.StringValue(string(i)) }

// Strings returns a copy of a list, for an API that takes plain strings.
func Strings[T Address | Iss](list []T) []string { return convert[string](list) }

// Addresses returns a copy of a list that has come from flags or from a file.
func Addresses(urls []string) []Address { return convert[Address](urls) }

func convert[To, From ~string](list []From) []To {
	if list == nil {
		return nil
	}
	converted := make([]To, len(list))
	for n, item := range list {
		converted[n] = To(item)
	}
	return converted
}
