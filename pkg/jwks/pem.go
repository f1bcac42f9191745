package jwks

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/pemfile"
)

// strays are signs of a key in the text around the blocks, where it would be silently left out.
// The first that matches gives the message.
var strays = []pemfile.Stray{
	{
		Pattern: regexp.MustCompile(`(?m)^\s+serviceAccount:\s+(#.*\s+)*key: *["']?LS0t`),
		Problem: "is in a Talos configuration; get the key out with yq .cluster.serviceAccount.key FILE | base64 -d",
	},
	{
		Pattern: regexp.MustCompile(`(?m)^\s+k8sserviceaccount:`),
		Problem: "is in Talos's secrets; get the key out with yq .certs.k8sserviceaccount.key FILE | base64 -d",
	},
	pemfile.WrappedInBase64,
	{
		Pattern: regexp.MustCompile(`(ssh-[a-z0-9]+|ecdsa-sha2-nistp\d+) +AAAA`),
		Problem: "is an OpenSSH key; " + convertOpenSSH,
	},
	{
		Pattern: regexp.MustCompile(`BEGIN SSH2`),
		Problem: "is an SSH key in the form of RFC 4716; convert it with ssh-keygen -i -f FILE >key.ssh && ssh-keygen -e -m PKCS8 -f key.ssh",
	},
	{
		Pattern: regexp.MustCompile(`"kty"`),
		Problem: `is part of a JWK; put JWKs in a file of their own, as {"keys":[...]} with no text around it`,
	},
	{
		Pattern: regexp.MustCompile(`#.*-----BEGIN `),
		Problem: "is commented out; delete the block, or the #",
	},
	{
		// This is wider than pemfile's own pattern, which has to allow for the headings in CA bundles.
		Pattern: regexp.MustCompile(`(?i:-- ?(BEGIN|END) [a-z0-9 ]*(KEY|CERT))|(BEGIN|END) [A-Z0-9 ]*(KEY|CERTIFICATE)|--(BEGIN|END)`),
		Problem: "is a damaged BEGIN or END line; copy the block again",
	},
	{
		Pattern: regexp.MustCompile(`(?m)^\s*M[FGHI][A-Za-z0-9+/]{60,}`),
		Problem: "is a key without its BEGIN and END lines; add them",
	},
}

const convertOpenSSH = "convert it with ssh-keygen -e -m PKCS8 -f FILE"

func (p *parser) pem(data []byte) error {
	blocks, err := pemfile.Decode(data, strays...)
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

func (p *parser) block(block pemfile.Block) error {
	switch {
	case block.Type == "EC PARAMETERS":
		return nil
	case strings.HasSuffix(block.Type, " PARAMETERS"):
		// DH parameters have the shape of an RSA public key, and anyone could sign with that one.
		return fmt.Errorf("%s is not a key; remove it", block)
	case block.Type == "OPENSSH PRIVATE KEY":
		return fmt.Errorf("%s is an OpenSSH key; %s", block, convertOpenSSH)
	case block.Encrypted:
		return fmt.Errorf("%s is encrypted; give its public half, from openssl pkey -in FILE -pubout", block)
	}
	return p.der(block.String(), block.Bytes)
}
