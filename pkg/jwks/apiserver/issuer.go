package apiserver

import "cmp"

// issuerView follows the issuer that the replicas name. It changes as a key is removed: once enough connections in a
// row agree. So it doesn't flap while kube-apiserver's flag is rolled out, and all mirrors end up with the same one.
type issuerView struct {
	adopted string
	// The last streak samples, over however many reads, all named rival.
	rival  string
	streak int
}

func (v *issuerView) count(issuer string) {
	v.adopted = cmp.Or(v.adopted, issuer)
	if issuer != v.rival {
		v.rival = issuer
		v.streak = 0
	}
	v.streak++
	if issuer == v.adopted || v.streak == confirmations {
		*v = issuerView{adopted: issuer}
	}
}

// inDoubt reports whether more samples could show that the issuer has changed.
func (v *issuerView) inDoubt() bool { return v.streak > 0 }
