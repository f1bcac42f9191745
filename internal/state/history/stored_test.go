package history

import (
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

const storedLog = `{"version":3,"url":"https://oidc.example/blue","began":"2026-03-17T12:00:00Z","events":[` +
	`{"time":"2026-03-17T12:00:00Z","change":"added","kid":"a","fingerprint":"A","source":"file:sa.pub"},` +
	`{"time":"2026-03-17T12:00:01Z","change":"issuer_removed","source":"file:sa.pub"}]}`

func TestTheStoredFormStaysAsItIs(t *testing.T) {
	log := Log{}.then(0, "a:added").then(1, "a:added :issuer_removed")
	url, decoded, err := Decode([]byte(storedLog))
	if got := string(log.Encode(blue)); got != storedLog || url != blue || !decoded.Equal(log) {
		t.Errorf("%s, %v", got, err)
	}
}

func TestADamagedRecordIsRefused(t *testing.T) {
	for _, damage := range [][2]string{
		{`"added"`, `"appeared"`},
		{`,"fingerprint":"A"`, ``},
		{`"issuer_removed"`, `"removed"`},
		{`"began":"2026`, `"began":"2027`},
		{`"began":"2026-03-17T12:00:00Z",`, ``},
		{`"url":"https://oidc.example/blue",`, ``},
		{`"version":3`, `"version":4`},
		{`]}`, ``},
	} {
		if _, _, err := Decode([]byte(strings.Replace(storedLog, damage[0], damage[1], 1))); err == nil {
			t.Errorf("it is read with %q in place of %q", damage[1], damage[0])
		}
	}
}

func TestASourceWhoseNameIsNotUTF8IsStoredOnce(t *testing.T) {
	state := State{}
	state.Set(publickey.Ref{ID: "a", Fingerprint: "A"}, Added, "file:\x80.pub")
	log, _ := Log{}.Append(State{}.Until(state), noon)
	if _, decoded, err := Decode(log.Encode(blue)); !decoded.Equal(log) {
		t.Errorf("%v, %v", decoded, err)
	}
}
