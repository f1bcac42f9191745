package input

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
)

// IsSecret reports whether value holds a JWT or a key, plain or in base64, or a URL with a user name or password.
// It goes by structure and not by resemblance, so it can decide whether a value may be stored, shown or created.
func IsSecret(value string) bool {
	if hasUserinfo(value) || holdsCredential(value) {
		return true
	}
	for word := range strings.FieldsFuncSeq(toUnwrappedBase64URL.Replace(value), notBase64URL) {
		// A directory or a prefix in front can leave the base64 at any of four alignments.
		for skip := range min(4, len(word)) {
			decoded, _ := base64.RawURLEncoding.DecodeString(word[skip:]) // Only a last odd character is lost.
			if holdsCredential(string(decoded)) || isPublicKey(decoded) {
				return true
			}
		}
	}
	return false
}

var toUnwrappedBase64URL = strings.NewReplacer("+", "-", "/", "_", " ", "", "\t", "", "\r", "", "\n", "", `\r`, "", `\n`, "")

func notBase64URL(r rune) bool {
	return !strings.ContainsRune("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_", r)
}

// hasUserinfo doesn't use url.Parse, which fails on a password with an unescaped character such as %.
func hasUserinfo(value string) bool {
	_, rest, _ := strings.Cut(value, "://")
	authority, _, _ := strings.Cut(rest, "/")
	return strings.Contains(authority, "@")
}

// holdsCredential finds a key by what its format requires. A parser would miss one that is cut short or has lost its
// line breaks, and that one is no less secret.
func holdsCredential(text string) bool {
	const pemBlock = "-----BEGIN "
	const jwk = `"kty`
	const openSSH = "openssh-key-v1\x00"
	hasMarker := strings.Contains(text, pemBlock) || strings.Contains(text, jwk) || strings.Contains(text, openSSH)
	return hasMarker || holdsJWT(text) || holdsPrivateDER([]byte(text))
}

// holdsJWT looks for a header and claims that are both JSON objects (RFC 7519, section 7.2), or for a header and the
// four other parts of an encrypted token.
func holdsJWT(text string) bool {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r != '.' && notBase64URL(r) }) {
		parts := strings.Split(word, ".")
		for i, header := range parts[:len(parts)-1] {
			// eyJ is {" in base64, and shows where a header starts after a prefix.
			start := max(0, strings.Index(header, "eyJ"))
			encrypted := len(parts[i:]) >= 5
			if isJSONObject(header[start:]) && (encrypted || isJSONObject(parts[i+1])) {
				return true
			}
		}
	}
	return false
}

func isJSONObject(encoded string) bool {
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	return err == nil && bytes.HasPrefix(decoded, []byte("{")) && json.Valid(decoded)
}

// sequence is the tag with which every key and certificate in DER starts.
const sequence = 0x30

// holdsPrivateDER looks for the SEQUENCE, the version and the next tag with which every private key starts.
func holdsPrivateDER(data []byte) bool {
	// An Ed25519 key has this many bytes, and so has one line of PEM. A key's fingerprint has 32.
	const shortest = 48
	starts := []string{
		"\x02\x01\x00\x02", // PKCS #1
		"\x02\x01\x00\x30", // PKCS #8
		"\x02\x01\x01\x30", // PKCS #8, version 2
		"\x02\x01\x01\x04", // SEC 1
	}
	for ; len(data) >= shortest; data = data[1:] {
		body := data[2:]
		if length := data[1]; length == 0x81 || length == 0x82 {
			body = body[length-0x80:]
		}
		if data[0] == sequence && slices.Contains(starts, string(body[:4])) {
			return true
		}
	}
	return false
}

func isPublicKey(der []byte) bool {
	if len(der) == 0 || der[0] != sequence {
		return false
	}
	_, pkixErr := x509.ParsePKIXPublicKey(der)
	_, pkcs1Err := x509.ParsePKCS1PublicKey(der)
	_, certificateErr := x509.ParseCertificate(der)
	return pkixErr == nil || pkcs1Err == nil || certificateErr == nil
}
