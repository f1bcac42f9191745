package publickey

import "bytes"

// HasExplicitCurve reports whether the DER of a key or a certificate spells out a curve's parameters, which Go doesn't read.
// It is a guess, good only for explaining a failure.
func HasExplicitCurve(der []byte) bool {
	// Such parameters start with the identifier prime-field (RFC 3279, section 2.3.5).
	return bytes.Contains(der, []byte("\x06\x07\x2a\x86\x48\xce\x3d\x01\x01"))
}
