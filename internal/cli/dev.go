package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/app"
)

func (p *program) printDevCommands(dev app.DevServer) {
	binary := shellWord(os.Args[0])
	issuer := shellWord(dev.IssuerURL)
	ca := shellWord(dev.CAFile)
	token := shellWord(dev.TokenFile)
	w := p.stdout
	fmt.Fprintf(w, "\nServing the made-up issuer %s until Ctrl-C. In another terminal, try:\n\n", dev.IssuerURL)
	for _, path := range []string{route.ConfigurationPath, route.JWKSPath} {
		fmt.Fprintf(w, "  curl -sS -w '\\n' --cacert %s %s\n", ca, shellWord(dev.IssuerURL+path))
	}
	fmt.Fprintf(w, "  %s verify --issuer %s --audience %s --certificate-authority %s %s\n", binary, issuer, dev.Audience, ca, token)
	fmt.Fprintf(w, "  %s doctor %s --certificate-authority %s --token-file %s\n", binary, issuer, ca, token)
	if dev.ReviewURL != "" {
		fmt.Fprintf(w, "  curl -sS --include --cacert %s --header \"Authorization: Bearer $(cat %s)\" %s\n", ca, token, shellWord(dev.ReviewURL))
	}
	fmt.Fprintf(w, "  %s keys --admin-address %s\n\n", binary, shellWord(dev.AdminAddress))
}

func shellWord(word string) string {
	if !strings.ContainsAny(word, " \t\n'\"$`&|;<>()[]*?!#") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
