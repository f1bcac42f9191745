package publish

import (
	"errors"
	"testing"
	"testing/synctest"
)

func TestAWithdrawalTakesRevokedKeysOutOfAStrayAndAddsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.configFile = "issuers.yaml"
		s.list(ownKey, otherKey)
		s.run()

		former := s.dir
		s.dir = t.TempDir()
		s.list(ownKey, otherKey, foreignKey)
		s.revoke(otherKey.ID())
		_, err := New(Config{}).Withdraw(t.Context(), s.start(s.newFleet()))
		must(t, err)
		s.dir = former
		s.wantFile(standardJWKSName, ownKey)
	})
}

func TestARunWhoseInputHasChangedOnlyTakesRevokedKeysOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.list(ownKey, otherKey)
		s.revoke(ownKey.ID())
		s.config.CheckInput = func() error { return errors.New("the list has changed") }
		wantPhrase(t, s.run().Problems, "the list has changed")
		s.wantFile(standardJWKSName)
	})
}
