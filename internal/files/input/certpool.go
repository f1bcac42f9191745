package input

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// encoding/pem skips a block that is indented, follows a byte order mark or is damaged, so blocks are found here.
// This matches a whole block, or else a marker that belongs to none.
var certificateBlock = regexp.MustCompile(`-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----|(?:BEGIN|END) [A-Z0-9 ]*CERTIFICATE-`)

// ReadCertPool reads every certificate of a PEM bundle, or names the one that it can't. No path gives nil: the
// system's roots.
func ReadCertPool(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	data, err := ReadText(path, MaxDocument)
	if err != nil {
		return nil, err
	}
	plain, err := PlainCertificates(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(plain)
	return pool, nil
}

// PlainCertificates writes a bundle's certificates again, as encoding/pem reads them, or names the one that it can't.
func PlainCertificates(bundle []byte) (plain []byte, _ error) {
	if bytes.IndexByte(bytes.TrimRight(bundle, "\x00"), 0) >= 0 {
		return nil, errors.New("is binary, or is joined from files in UTF-8 and UTF-16; save it as PEM in UTF-8")
	}
	count := 0
	for _, match := range certificateBlock.FindAllSubmatchIndex(bundle, -1) {
		before := bundle[:match[0]]
		var der []byte
		if match[2] >= 0 {
			der, _ = base64.StdEncoding.DecodeString(string(bytes.Join(bytes.Fields(bundle[match[2]:match[3]]), nil))) // What is cut short doesn't parse.
		}
		_, err := x509.ParseCertificate(der)
		commented := bytes.Contains(before[bytes.LastIndexAny(before, "\r\n")+1:], []byte("#"))
		// Older system bundles have a root with a negative serial number, which Go leaves out of the system's pool too.
		if err != nil && (commented || strings.Contains(err.Error(), "negative serial number")) {
			continue
		}
		count++
		where := fmt.Sprintf("certificate %d, at line %d,", count, 1+bytes.Count(before, []byte("\n")))
		switch {
		case commented:
			return nil, fmt.Errorf("%s starts in a comment; start it on a line of its own, or remove it", where)
		case err != nil:
			return nil, fmt.Errorf("%s is truncated, corrupt or not plain PEM (%w); copy it again, or remove it", where, err)
		}
		plain = append(plain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	if count == 0 {
		return nil, errors.New("holds no PEM certificate; give the CA's certificate file")
	}
	return plain, nil
}
