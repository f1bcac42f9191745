package review

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	strictjson "sigs.k8s.io/json"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

const (
	// maxBodySize leaves room for the largest token.
	maxBodySize  = input.MaxToken + 16<<10
	maxAudiences = 32
	// The numbers of TokenReview's fields in protobuf.
	specField      = 2
	tokenField     = 1
	audiencesField = 2
)

// tokenReviewRequest is the part of a TokenReview that is read. In Kubernetes' own type, a body can take a hundred times its size.
type tokenReviewRequest struct {
	metav1.TypeMeta
	Spec struct {
		Token     string    `json:"token"`
		Audiences audiences `json:"audiences"`
	} `json:"spec"`
}

// audiences has at most one more than maxAudiences.
type audiences []string

func (a *audiences) UnmarshalJSON(data []byte) error {
	// A list with so few commas can't be too long, so the usual one is decoded only once.
	if bytes.Count(data, []byte(",")) < maxAudiences {
		return kubejson.Unmarshal(data, (*[]string)(a))
	}
	// An array drops the elements that it has no room for, so a long list costs no more than this.
	var first [maxAudiences + 1]json.RawMessage
	if err := kubejson.Unmarshal(data, &first); err != nil || first[maxAudiences] != nil {
		*a = make(audiences, len(first))
		return err
	}
	return kubejson.Unmarshal(data, (*[]string)(a))
}

func invalid(message string) *failure {
	return &failure{http.StatusBadRequest, metav1.StatusReasonBadRequest, message}
}

var tooLarge = &failure{
	http.StatusRequestEntityTooLarge,
	metav1.StatusReasonRequestEntityTooLarge,
	"the body is larger than the limit of 80 KiB",
}

func readTokenReview(request *http.Request) (asked tokenReviewRequest, _ *failure) {
	mediaType, _, _ := strings.Cut(strings.ToLower(request.Header.Get("Content-Type")), ";")
	mediaType = cmp.Or(strings.TrimSpace(mediaType), runtime.ContentTypeJSON)
	switch {
	case request.Method != http.MethodPost:
		return asked, &failure{http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "a TokenReview must be sent with POST"}
	case len(request.Header["Authorization"]) > 1:
		return asked, invalid(errTwoTokens.Error())
	case mediaType != runtime.ContentTypeJSON && mediaType != runtime.ContentTypeProtobuf:
		const message = "the Content-Type must be application/json, or Kubernetes' protobuf"
		return asked, &failure{http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType, message}
	case request.ContentLength > maxBodySize:
		return asked, tooLarge
	}
	// A client that only announces a large body must not be given room for it.
	body := bytes.NewBuffer(make([]byte, 0, min(max(request.ContentLength, 0), 4<<10)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(request.Body, maxBodySize+1)); err != nil {
		return asked, invalid("the body is cut short")
	}
	switch {
	case body.Len() > maxBodySize:
		return asked, tooLarge
	case asked.decode(body.Bytes(), mediaType) != nil:
		return asked, invalid("the body is not a TokenReview in the form that its Content-Type gives")
	case cmp.Or(asked.Kind, kind) != kind || cmp.Or(asked.APIVersion, v1) != v1 && asked.APIVersion != v1beta1:
		return asked, invalid("the body must have the kind TokenReview, and the apiVersion " + v1 + " or v1beta1")
	case mediaType == runtime.ContentTypeJSON && wantsStrict(request) && hasStrayField(body.Bytes()):
		return asked, invalid("the body has an unknown field, or has one twice; spec takes only token and audiences")
	case asked.Spec.Token == "":
		return asked, invalid("spec.token is required")
	case len(asked.Spec.Audiences) > maxAudiences:
		return asked, invalid("spec.audiences has more than the limit of 32")
	}
	return asked, nil
}

// wantsStrict is true of kubectl's requests, unless it is given --validate.
func wantsStrict(request *http.Request) bool {
	return request.URL.Query().Get("fieldValidation") == metav1.FieldValidationStrict
}

// hasStrayField notices a mistake such as spec.audience, which would leave the audiences wider than was meant.
func hasStrayField(body []byte) bool {
	var fields struct {
		tokenReviewRequest
		Metadata json.RawMessage `json:"metadata"`
		Status   json.RawMessage `json:"status"`
	}
	stray, err := strictjson.UnmarshalStrict(body, &fields)
	return err != nil || len(stray) > 0
}

func (q *tokenReviewRequest) decode(body []byte, mediaType string) error {
	if mediaType == runtime.ContentTypeJSON {
		return kubejson.Unmarshal(body, q)
	}
	var envelope runtime.Unknown
	// Only the envelope is decoded here, which needs no scheme.
	if _, _, err := protobuf.NewSerializer(nil, nil).Decode(body, nil, &envelope); err != nil {
		return err
	}
	q.APIVersion = envelope.APIVersion
	q.Kind = envelope.Kind
	return eachField(envelope.Raw, func(number protowire.Number, spec []byte) error {
		if number != specField {
			return nil
		}
		return eachField(spec, func(number protowire.Number, value []byte) error {
			if number == tokenField {
				q.Spec.Token = string(value)
			} else if number == audiencesField && len(q.Spec.Audiences) <= maxAudiences {
				q.Spec.Audiences = append(q.Spec.Audiences, string(value))
			}
			return nil
		})
	})
}

// eachField visits the strings and the messages in a protobuf message.
func eachField(message []byte, visit func(protowire.Number, []byte) error) error {
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			return protowire.ParseError(length)
		}
		if wireType == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tagLength:])
			if err := visit(number, value); err != nil {
				return err
			}
		}
		message = message[length:]
	}
	return nil
}
