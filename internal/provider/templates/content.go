package templates

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

const (
	revokedAnnotation = "issuer-discovery/revoked-key-ids"
	// clusterctl move sets this just before it deletes a Secret that it has created in another cluster.
	moveAnnotation = "clusterctl.cluster.x-k8s.io/delete-for-move"
)

// The limits of one object.
const (
	maxDataSize    = 32 << 10
	maxKeys        = 10
	maxRetained    = 50
	maxRevokedSize = 8 << 10
	// Comments are kept only for a warning, so those past this size are ignored.
	maxCommentsSize = 1 << 10
	// usualIDLength is the least that a revoked ID counts for, since a shorter one takes as much memory.
	usualIDLength = 43
)

var errAnnotationTooLong = errors.New("its annotation " + revokedAnnotation +
	" is past the limit of 190 IDs or 8 KiB; remove those of keys that are long gone")

// plainKeyID bounds the size of a key ID, which is stored long after its key. JSON would take six bytes for some other characters.
var plainKeyID = regexp.MustCompile(`^[\w.:/+=-]{1,128}$`)

// content is all that is kept of a Secret or a ConfigMap. It has no private key, and no other data or annotation.
type content struct {
	record.Object
	uid         string
	keys        *config.InlineKeys
	revoked     []revocation.Entry
	revokedSize int
	moved       bool
	// refusal says which limit keeps the object from having an issuer.
	refusal error
}

// contentOf parses a Secret or a ConfigMap. ok is false for one whose name the template doesn't select.
func contentOf(raw runtime.Object, selection selection) (c content, ok bool) {
	var meta metav1.ObjectMeta
	var data []byte
	var found bool
	switch typed := raw.(type) {
	case *corev1.Secret:
		meta = typed.ObjectMeta
		data, found = typed.Data[selection.key]
	case *corev1.ConfigMap:
		meta = typed.ObjectMeta
		data, found = typed.BinaryData[selection.key]
		if !found {
			var text string
			text, found = typed.Data[selection.key]
			data = []byte(text)
		}
	}
	if !selection.selectsName(meta.Name) {
		return content{}, false
	}
	c = content{
		Object: record.Object{
			Kind:          selection.kind,
			Namespace:     meta.Namespace,
			Name:          meta.Name,
			Created:       meta.CreationTimestamp.UTC(),
			LabelSelector: selection.labelSelector,
		},
		uid:   string(meta.UID),
		keys:  &config.InlineKeys{},
		moved: selection.kind == config.Secret && metav1.HasAnnotation(meta, moveAnnotation),
	}
	c.keys.Reading, c.keys.Err = parseKeys(data, found)
	if c.keys.Err != nil {
		c.keys.Err = fmt.Errorf("%s: %s: %w", c.Object, selection.key, c.keys.Err)
	}
	c.readAnnotations(meta.Annotations)
	return c, true
}

func parseKeys(data []byte, found bool) (jwks.Reading, error) {
	if !found {
		return jwks.Reading{}, errors.New("is missing; put the cluster's public key under that data key")
	}
	if len(data) > maxDataSize {
		return jwks.Reading{}, errors.New("is larger than the limit of 32 KiB; put only the cluster's public keys in it")
	}
	if isEmptyKeySet(data) {
		return jwks.Reading{}, nil
	}
	reading, err := jwks.Parse(data)
	if reading.Keys.Len() > maxKeys {
		return jwks.Reading{}, fmt.Errorf("has %d keys, over the limit of %d; remove those that no longer sign", reading.Keys.Len(), maxKeys)
	}
	if slices.ContainsFunc(reading.Keys.Keys(), func(key jwks.Key) bool { return !plainKeyID.MatchString(key.ID()) }) {
		return jwks.Reading{}, errors.New("has a key ID past the limit of 128 letters, digits and the marks . _ : / + = -; " +
			"give the key another ID")
	}
	return reading, err
}

// isEmptyKeySet allows for white space and nothing else, since it takes every key away.
func isEmptyKeySet(data []byte) bool {
	text, err := input.Decode(data)
	var compact bytes.Buffer
	return err == nil && json.Compact(&compact, text) == nil && compact.String() == `{"keys":[]}`
}

// withdrawsAll reports whether the object holds {"keys":[]}. Any other value without a key is an error.
func (c *content) withdrawsAll() bool {
	return c.refusal == nil && c.keys.Err == nil && c.keys.Reading.Keys.Len() == 0
}

// readAnnotations also warns of one that is probably misspelt, and so revokes nothing.
func (c *content) readAnnotations(annotations map[string]string) {
	c.readRevocations(annotations[revokedAnnotation])
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		isKnown := name == revokedAnnotation || name == kube.ConfirmedAtAnnotation
		if !isKnown && strings.HasPrefix(strings.ToLower(name), component) {
			c.warn(fmt.Sprintf("the annotation %.100q is unknown, and has no effect; to revoke keys, name it %s", name, revokedAnnotation))
			return
		}
	}
}

// readRevocations refuses the whole object if the list is too long, since a part of it would leave keys published.
func (c *content) readRevocations(annotation string) {
	entries, ok := revocation.ParseAnnotation("the annotation "+revokedAnnotation, annotation)
	if !ok {
		c.warn("the annotation " + revokedAnnotation + " has text that is no key ID; write the IDs as issuer-discovery keys shows them")
	}
	var idsSize, commentsSize int
	for _, e := range entries {
		size := max(len(e.Text), usualIDLength)
		switch {
		case !e.Comment:
			idsSize += size
		case commentsSize+size <= maxCommentsSize:
			commentsSize += size
		default:
			continue
		}
		if idsSize > maxRevokedSize {
			c.refusal = errAnnotationTooLong
			return
		}
		c.revoked = append(c.revoked, e)
	}
	c.revokedSize = idsSize + commentsSize
}

func (c *content) warn(warning string) {
	c.keys.Reading.Warnings = append(c.keys.Reading.Warnings, warning)
}
