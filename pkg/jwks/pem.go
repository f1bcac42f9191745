package jwks

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// encoding/pem skips a block that it can't read and wants its markers unindented, so blocks are
// found here.
var pemMarker = regexp.MustCompile(`-----(BEGIN|END) ([A-Z0-9 ]{1,40})-----`)

// strays are signs of a key in the text around the blocks, where it would be silently left out.
var strays = []struct {
	pattern *regexp.Regexp
	problem string
}{
	// These two files have other keys in base64 too, so they come first.
	{regexp.MustCompile(`(?m)^\s+serviceAccount:\s+(#.*\s+)*key: *["']?LS0t`), "is in a Talos configuration; get the key out with yq .cluster.serviceAccount.key FILE | base64 -d"},
	{regexp.MustCompile(`(?m)^\s+k8sserviceaccount:`), "is in Talos's secrets; get the key out with yq .certs.k8sserviceaccount.key FILE | base64 -d"},
	{regexp.MustCompile(`LS0tLS1CRUdJT`), "is PEM wrapped in base64, as in a Secret's data; decode it with base64 -d"},
	{regexp.MustCompile(`(ssh-[a-z0-9]+|ecdsa-sha2-nistp\d+) +AAAA`), "is an OpenSSH key; " + convertOpenSSH},
	{regexp.MustCompile(`BEGIN SSH2`), "is an SSH key in the form of RFC 4716; convert it with ssh-keygen -i -f FILE >key.ssh && ssh-keygen -e -m PKCS8 -f key.ssh"},
	{regexp.MustCompile(`"kty"`), `is part of a JWK; put JWKs in a file of their own, as {"keys":[...]} with no text around it`},
	{regexp.MustCompile(`(?i:-- ?(BEGIN|END) [a-z0-9 ]*(KEY|CERT))|(BEGIN|END) [A-Z0-9 ]*(KEY|CERTIFICATE)|--(BEGIN|END)`), "is a damaged BEGIN or END line; copy the block again"},
	{regexp.MustCompile(`(?m)^\s*M[FGHI][A-Za-z0-9+/]{60,}`), "is a key without its BEGIN and END lines; add them"},
	{regexp.MustCompile(`\x00`), "has NUL bytes, from an interrupted write or another encoding; save the file again as UTF-8"},
}

const convertOpenSSH = "convert it with ssh-keygen -e -m PKCS8 -f FILE"

type pemBlock struct {
	where string
	label string
	body  []byte
}

func (p *parser) pem(data []byte) error {
	blocks, err := splitPEM(data)
	if err != nil {
		return err
	}
	for _, block := range blocks {
		if err := p.block(block); err != nil {
			return err
		}
	}
	if len(p.keys) == 0 {
		return errors.New("holds no key; give a PEM, DER or JWK file, such as kube-apiserver's sa.pub")
	}
	return nil
}

func (p *parser) block(block pemBlock) error {
	switch {
	case block.label == "EC PARAMETERS":
		return nil
	case strings.HasSuffix(block.label, " PARAMETERS"):
		// DH parameters have the shape of an RSA public key, and anyone could sign with that one.
		return fmt.Errorf("%s is not a key; remove it", block.where)
	case block.label == "OPENSSH PRIVATE KEY":
		return fmt.Errorf("%s is an OpenSSH key; %s", block.where, convertOpenSSH)
	case block.label == "ENCRYPTED PRIVATE KEY" || bytes.Contains(block.body, []byte("Proc-Type:")):
		return fmt.Errorf("%s is encrypted; give its public half, from openssl pkey -in FILE -pubout", block.where)
	case bytes.Contains(block.body, []byte(`\n`)):
		return fmt.Errorf(`%s has \n in place of line breaks; unescape it, as jq -r does`, block.where)
	}
	der, err := base64.StdEncoding.DecodeString(string(bytes.Join(bytes.Fields(block.body), nil)))
	if err != nil {
		return fmt.Errorf("%s is truncated or corrupt; copy or export it again", block.where)
	}
	return p.der(block.where, der)
}

func splitPEM(data []byte) ([]pemBlock, error) {
	var blocks []pemBlock
	var open *pemBlock
	offset := 0
	line := 1
	for _, match := range pemMarker.FindAllSubmatchIndex(data, -1) {
		before := data[offset:match[0]]
		begins := data[match[2]] == 'B'
		label := string(data[match[4]:match[5]])
		if open == nil {
			if err := checkAround(before, line); err != nil {
				return nil, err
			}
		}
		offset = match[1]
		line = line + bytes.Count(before, []byte("\n"))
		switch {
		case open == nil && !begins:
			return nil, fmt.Errorf("block %d (%s) ends on line %d but has no BEGIN line; copy it again", len(blocks)+1, label, line)
		case open == nil:
			open = &pemBlock{where: fmt.Sprintf("block %d (%s, line %d)", len(blocks)+1, label, line), label: label}
			if bytes.Contains(lastLine(before), []byte("#")) {
				return nil, fmt.Errorf("%s is commented out; delete the block, or the #", open.where)
			}
		case begins || label != open.label:
			return nil, open.truncated()
		default:
			open.body = before
			blocks = append(blocks, *open)
			open = nil
		}
	}
	if open != nil {
		return nil, open.truncated()
	}
	if end := bytes.TrimSpace(lastLine(data[offset:])); len(end) > 0 && bytes.HasPrefix([]byte("-----BEGIN"), end) { //nolint:gocritic // The end is the prefix.
		return nil, fmt.Errorf("block %d is truncated in its BEGIN line; copy it again", len(blocks)+1)
	}
	return blocks, checkAround(data[offset:], line)
}

func (b *pemBlock) truncated() error {
	return fmt.Errorf("%s is truncated: it has no matching END line; copy it again", b.where)
}

func lastLine(data []byte) []byte {
	return data[bytes.LastIndexAny(data, "\r\n")+1:]
}

func checkAround(around []byte, firstLine int) error {
	if len(bytes.TrimSpace(around)) == 0 {
		return nil
	}
	for _, stray := range strays {
		if match := stray.pattern.FindIndex(around); match != nil {
			return fmt.Errorf("line %d %s", firstLine+bytes.Count(around[:match[1]], []byte("\n")), stray.problem)
		}
	}
	return nil
}
