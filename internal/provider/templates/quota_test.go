package templates

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestDroppedKeysCountAgainstANamespaceUntilTheirRetentionEnds(t *testing.T) {
	q := &quota{keyBytes: maxKeyBytes - 1000}
	o := &object{}
	now := time.Now()
	rotate := func() error {
		reading, _ := jwks.Parse(harness.ECKey(t).PublicPEM)
		q.count(o, -1)
		o.keys = &config.InlineKeys{Reading: reading}
		q.admit(o, time.Hour, now)
		q.count(o, 1)
		return o.keys.Err
	}
	// Each key takes a little over 200 bytes.
	for n := range 6 {
		if err := rotate(); errors.Is(err, errTooManyKeys) != (n >= 4) || o.lastGood.Len() != 1 {
			t.Errorf("rotation %d gives %v, and leaves %d keys", n, err, o.lastGood.Len())
		}
	}
	now = now.Add(time.Hour)
	if rotate() != nil {
		t.Errorf("after the retention: %v", o.keys.Err)
	}
}

func TestKeysThatAnObjectHasDroppedAreBounded(t *testing.T) {
	for retention, want := range map[time.Duration]error{0: errTooManyKeys, time.Hour: errTooManyRetained} {
		q := &quota{}
		o := &object{content: content{keys: &config.InlineKeys{}}}
		if retention == 0 {
			q.keyBytes = maxKeyBytes - 10*withdrawnSize
		}
		for n := 0; n < 60 && o.keys.Err == nil; n++ {
			o.keys.Reading, _ = jwks.Parse(harness.ECKey(t).PublicPEM)
			q.admit(o, retention, time.Now())
		}
		if !errors.Is(o.keys.Err, want) {
			t.Errorf("with a retention of %s: %v", retention, o.keys.Err)
		}
	}
}

func TestTheServersOwnRecordsAreNoObjects(t *testing.T) {
	// No label counts, or an edit could hide an object that has an issuer, and its deletion too.
	for name, want := range map[string]bool{"issuer-discovery-state-a": false, "issuer-discovery": true} {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if _, got := contentOf(object, selection{kind: config.ConfigMap, key: "k"}); got != want {
			t.Errorf("%s: selected is %t", name, got)
		}
	}
}

func TestAKeyThatIsListedAgainNoLongerCountsAsRetained(t *testing.T) {
	q := &quota{}
	o := &object{content: content{keys: &config.InlineKeys{}}}
	keys := []*harness.Key{harness.ECKey(t), harness.ECKey(t)}
	for n := range 3 * maxRetained {
		o.keys.Reading, _ = jwks.Parse(keys[n%2].PublicPEM)
		q.admit(o, time.Hour, time.Now())
	}
	if o.keys.Err != nil || len(q.retained) != 1 || q.keyBytes != q.retained[0].size {
		t.Errorf("%d keys are retained in %d bytes, with %v", len(q.retained), q.keyBytes, o.keys.Err)
	}
}

func TestAConfigMapHasItsKeyAsTextOrAsBytes(t *testing.T) {
	key := harness.ECKey(t)
	meta := metav1.ObjectMeta{Name: "a"}
	for _, object := range []*corev1.ConfigMap{
		{ObjectMeta: meta, Data: map[string]string{"k": string(key.PublicPEM)}},
		{ObjectMeta: meta, BinaryData: map[string][]byte{"k": key.PublicPEM}},
	} {
		got, _ := contentOf(object, selection{kind: config.ConfigMap, key: "k"})
		if got.keys.Err != nil || got.keys.Reading.Keys.Keys()[0].ID() != key.ID {
			t.Errorf("%+v", got.keys)
		}
	}
}

func TestAWithdrawalIsPastNoLimitAndFreesTheRetainedKeys(t *testing.T) {
	q := &quota{}
	o := &object{content: content{keys: &config.InlineKeys{}}}
	for o.keys.Err == nil {
		o.keys.Reading, _ = jwks.Parse(harness.ECKey(t).PublicPEM)
		q.admit(o, time.Hour, time.Now())
	}
	q.keyBytes += maxKeyBytes
	o.keys = &config.InlineKeys{}
	q.admit(o, time.Hour, time.Now())
	if o.keys.Err != nil || len(q.retained)+len(o.retained) > 0 || q.keyBytes != maxKeyBytes {
		t.Errorf("%d keys are retained in %d bytes, with %v", len(q.retained), q.keyBytes-maxKeyBytes, o.keys.Err)
	}
}
