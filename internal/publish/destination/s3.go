package destination

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// cacheControlNote is user metadata that repeats Cache-Control. Without it, a store that doesn't keep the
// header would be rewritten at every look.
const cacheControlNote = "written-cache-control"

func newS3Opener(options Options) opener {
	sharedClient := sync.OnceValues(func() (*s3.Client, error) { return newS3Client(options.S3PathStyle) })
	return func(d Address) (Store, error) {
		client, err := sharedClient()
		return s3Store{Address: d, client: client}, err
	}
}

// newS3Client reads the SDK's usual settings. Credentials aren't looked for until the first request.
func newS3Client(pathStyle bool) (*s3.Client, error) {
	settings, err := awsconfig.LoadDefaultConfig(context.Background())
	if err != nil {
		return nil, fmt.Errorf("the AWS configuration can't be used: %w", err)
	}
	var env awsconfig.EnvConfig
	var profile awsconfig.SharedConfig
	for _, source := range settings.ConfigSources {
		switch source := source.(type) {
		case awsconfig.EnvConfig:
			env = source
		case awsconfig.SharedConfig:
			profile = source
		}
	}
	requestChecksums := cmp.Or(env.RequestChecksumCalculation, profile.RequestChecksumCalculation)
	responseChecksums := cmp.Or(env.ResponseChecksumValidation, profile.ResponseChecksumValidation)
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		o.UsePathStyle = pathStyle
		o.DisableLogOutputChecksumValidationSkipped = true
		// Many compatible stores refuse the SDK's default checksums, or store their framing as content.
		o.RequestChecksumCalculation = cmp.Or(requestChecksums, aws.RequestChecksumCalculationWhenRequired)
		o.ResponseChecksumValidation = cmp.Or(responseChecksums, aws.ResponseChecksumValidationWhenRequired)
		// A store without regions still needs one in the signature, and expects this one.
		if o.Region == "" && o.BaseEndpoint != nil {
			o.Region = "us-east-1"
		}
		// Otherwise a refusal by STS would look like one by S3.
		o.Credentials = aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
			credentials, err := settings.Credentials.Retrieve(ctx)
			if err != nil {
				err = &noAWSCredentials{err}
			}
			return credentials, err
		})
	})
	if client.Options().Region == "" {
		return nil, errors.New("no AWS region is set; set AWS_REGION to the bucket's, or AWS_ENDPOINT_URL for another store")
	}
	return client, nil
}

type noAWSCredentials struct{ error }

// s3Store keeps a copy in S3.
type s3Store struct {
	Address
	client *s3.Client
}

func (s s3Store) Get(ctx context.Context, name string) (*Object, error) {
	stored, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: new(path.Join(s.path, name))})
	switch code := awsErrorCode(err); {
	case code == "NoSuchKey":
		return nil, nil
	case code == "AccessDenied":
		return nil, fmt.Errorf("%w; allow s3:GetObject, and s3:ListBucket, without which S3 says the same of a missing object", ErrDenied)
	case err != nil:
		return nil, explainS3(err)
	}
	body, err := download(stored.Body)
	headers := &Headers{
		ContentType:     aws.ToString(stored.ContentType),
		CacheControl:    aws.ToString(stored.CacheControl),
		ContentEncoding: aws.ToString(stored.ContentEncoding),
	}
	written := stored.Metadata[cacheControlNote]
	if headers.CacheControl == "" && written != "" {
		headers.CacheControl = written
		headers.Dropped = true
	}
	return &Object{Body: body, Headers: headers, Version: aws.ToString(stored.ETag)}, err
}

// Put sends no ACL, because a bucket with ACLs disabled refuses one. The bucket's policy decides who reads.
func (s s3Store) Put(ctx context.Context, name string, o Object, c Condition) error {
	request := &s3.PutObjectInput{
		Bucket:       &s.bucket,
		Key:          new(path.Join(s.path, name)),
		Body:         bytes.NewReader(o.Body),
		ContentType:  &o.Headers.ContentType,
		CacheControl: &o.Headers.CacheControl,
		Metadata:     map[string]string{cacheControlNote: o.Headers.CacheControl},
	}
	if c.Absent {
		request.IfNoneMatch = new("*")
	} else if c.Version != "" {
		request.IfMatch = &c.Version
	}
	_, err := s.client.PutObject(ctx, request)
	// Some compatible stores refuse every condition. A second look is the nearest that they allow.
	code := awsErrorCode(err)
	isConditionRefused := c != (Condition{}) && (code == "NotImplemented" || code == "PreconditionFailed")
	if isConditionRefused {
		found, readErr := s.Get(ctx, name)
		if readErr == nil && Unchanged(found) == c {
			return s.Put(ctx, name, o, Condition{})
		}
		if readErr == nil {
			return refusal(ErrChanged, code, oneWriter)
		}
	}
	if err != nil {
		return explainS3(err)
	}
	return nil
}

// awsError is an answer of S3 or STS.
type awsError interface {
	error
	ErrorCode() string
	ErrorMessage() string
}

// awsErrorCode is empty unless the store has answered with an error.
func awsErrorCode(err error) string {
	if answer, ok := errors.AsType[awsError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

func explainS3(err error) error {
	if missing, ok := errors.AsType[*noAWSCredentials](err); ok {
		if answer, ok := errors.AsType[awsError](missing.error); ok {
			detail := "AWS refused to issue any: " + answer.ErrorCode() + ": " + answer.ErrorMessage()
			return refusal(errCredentials, detail, "check the role's trust policy and the identity that assumes it")
		}
		return refusal(errCredentials, missing.Error(), "set AWS_PROFILE or AWS_ACCESS_KEY_ID, or give the pod or the instance a role")
	}
	answer, ok := errors.AsType[awsError](err)
	if !ok {
		return err
	}
	detail := answer.ErrorCode() + ": " + answer.ErrorMessage()
	switch answer.ErrorCode() {
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken":
		return refusal(errCredentials, detail, "check the AWS credentials")
	case "AccessDenied":
		return refusal(errPermission, detail, "allow s3:PutObject")
	case "NoSuchBucket":
		return refusal(ErrNoBucket, detail, makeBucket)
	case "PermanentRedirect", "AuthorizationHeaderMalformed":
		return refusal(ErrNoBucket, detail, "set AWS_REGION to the bucket's region")
	case "SlowDown", "TooManyRequests", "RequestLimitExceeded":
		return refusal(errThrottled, detail, slowDown)
	case "InternalError", "ServiceUnavailable":
		return refusal(errUnavailable, detail, tryAgain)
	case "PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey":
		return refusal(ErrChanged, detail, oneWriter)
	}
	return fmt.Errorf("%.400q", detail)
}
