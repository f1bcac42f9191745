package verify

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	day  = int64(24 * 60 * 60)
	year = 365 * day
)

// stretched is a pod's default token, as the apiserver issues it at a time.
func stretched(issued int64) object {
	account := object{"name": "checkout", "uid": "account-uid"}
	return object{
		"iat":           issued,
		"nbf":           issued,
		"exp":           issued + year,
		"kubernetes.io": object{"namespace": "shop", "serviceaccount": account, "warnafter": issued + 3607},
	}
}

func TestATokensLifetimeIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := harness.ECKey(t)
		now := time.Now().Unix()
		undated := stretched(now)
		undated["iat"] = nil
		for name, test := range map[string]struct {
			claims object
			bound  time.Duration
			found  string
		}{
			"a day":                          {claims: object{"exp": now + day}},
			"a second more":                  {claims: object{"exp": now + day + 1}, found: "a lifetime of 24h0m1s; expected 24h at most"},
			"ten years":                      {claims: object{"exp": now + 10*year}, found: "a lifetime of 87600h;"},
			"ten years, in its last hour":    {claims: object{"iat": now - 10*year, "exp": now + 3600}, found: "a lifetime of 87601h;"},
			"ten years, and allowed":         {claims: object{"exp": now + 10*year}, bound: 87600 * time.Hour},
			"longer than a Duration":         {claims: object{"exp": now + 1000*year}, bound: 87600 * time.Hour, found: "a lifetime of"},
			"an hour, with a lower bound":    {bound: 10 * time.Minute, found: "a lifetime of 1h; expected 10m0s at most"},
			"no iat, and a day left":         {claims: object{"iat": nil, "exp": now + day}},
			"no iat, and two days left":      {claims: object{"iat": nil, "exp": now + 2*day}, found: "a remaining lifetime of 48h;"},
			"an iat of 0":                    {claims: object{"iat": 0}, found: "a lifetime of"},
			"a pod's token of a day ago":     {claims: stretched(now - day)},
			"a pod's token of two days ago":  {claims: stretched(now - 2*day), found: "a pod's token with an age of 48h;"},
			"a pod's token that has no age":  {claims: undated, found: "a remaining lifetime of 8760h;"},
			"a pod's token, with a high one": {claims: stretched(now - 2*day), bound: 72 * time.Hour},
		} {
			config := configFor(fakeissuer.New(t, blue, key))
			config.MaxLifetime = test.bound
			_, err := mustNew(t, config).Verify(t.Context(), fakeissuer.Token(t, key, blue, test.claims))
			if (err == nil) != (test.found == "") || err != nil && !strings.Contains(err.Error(), "lifetime is too long: found "+test.found) {
				t.Errorf("%s: got %v, want %q", name, err, test.found)
			}
		}
	})
}

func TestAPodsTokenGrowsTooOldWhileItIsCached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := harness.ECKey(t)
		v := mustNew(t, configFor(fakeissuer.New(t, blue, key)))
		token := fakeissuer.Token(t, key, blue, stretched(time.Now().Unix()-day+10))
		expect(t, v, token, nil)
		time.Sleep(11 * time.Second)
		expect(t, v, token, ErrLifetime)
	})
}

func TestANegativeMaxLifetimeIsAnError(t *testing.T) {
	config := configFor(fakeissuer.New(t, blue))
	config.MaxLifetime = -time.Hour
	if _, err := New(config); err == nil || !strings.Contains(err.Error(), "Config.MaxLifetime of -1h") {
		t.Errorf("got %v", err)
	}
}
