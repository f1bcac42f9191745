package publickey

import (
	"bytes"
	"errors"
	"math/big"
	"sync"
)

// smallPrimes is the product of those below 2,000.
var smallPrimes = sync.OnceValue(func() *big.Int {
	product := big.NewInt(1)
	for n := int64(2); n < 2000; n++ {
		if candidate := big.NewInt(n); new(big.Int).GCD(nil, nil, product, candidate).BitLen() == 1 {
			product.Mul(product, candidate)
		}
	}
	return product
})

// CheckModulus refuses what can't be the product of two large primes. One in seven odd numbers has no small
// factor, so the usual mistakes are looked for by their form too.
func CheckModulus(n *big.Int) error {
	const fix = `; "n" must be the modulus's own bytes in base64url, so convert the key again`
	switch raw := n.Bytes(); {
	case !bytes.ContainsFunc(raw, func(r rune) bool { return r > '~' }):
		return errors.New("has text, such as hex digits, in place of its RSA modulus" + fix)
	case isDERSequence(raw):
		return errors.New("has a whole key in DER in place of its RSA modulus" + fix)
	case new(big.Int).GCD(nil, nil, smallPrimes(), n).BitLen() > 1:
		return errors.New("has a modulus with a small factor, which no RSA key has; it is corrupt or wrongly encoded, so export it again")
	}
	return nil
}

// isDERSequence looks for the tag of a SEQUENCE, and then a length of one or two bytes that covers all the rest.
func isDERSequence(raw []byte) bool {
	switch {
	case bytes.HasPrefix(raw, []byte{0x30, 0x81}):
		return int(raw[2]) == len(raw)-3
	case bytes.HasPrefix(raw, []byte{0x30, 0x82}):
		return int(raw[2])<<8|int(raw[3]) == len(raw)-4
	}
	return false
}
