package publish

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

// The schemes of the stores. A directory has none.
const (
	schemeS3        = "s3"
	schemeGCS       = "gs"
	schemeAzure     = "azblob"
	schemeConfigMap = "configmap"
)

func isBucket(scheme string) bool {
	return scheme == schemeS3 || scheme == schemeGCS || scheme == schemeAzure
}

// Forms lists the kinds of destination, for a message.
const Forms = "a directory, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, azblob://ACCOUNT/CONTAINER/PREFIX or configmap://NAMESPACE/NAME"

// destination is a directory, a prefix in a bucket, or a ConfigMap.
type destination struct {
	// On Azure, bucket is ACCOUNT/CONTAINER. For a ConfigMap it is the namespace, and path is the name.
	scheme, bucket, path string
}

var (
	bucketName     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	azureContainer = regexp.MustCompile(`^[a-z0-9]{3,24}/([a-z0-9][a-z0-9-]+[a-z0-9]|\$web)$`)
)

func parseDestination(value string) (destination, error) {
	scheme, address, _ := strings.Cut(value, "://")
	inBucket := address != "" && isBucket(scheme)
	switch {
	case value == "":
		return destination{}, errors.New("is empty; give " + Forms)
	case input.IsSecret(value) || inBucket && strings.Contains(value, "sig="):
		return destination{}, errors.New("holds credentials or a key; give " + Forms + ", and put credentials in the environment")
	case config.IsConfigMap(value):
		namespace, name, err := config.ParseConfigMap(value)
		if err != nil {
			return destination{}, err
		}
		return destination{schemeConfigMap, namespace, name}, nil
	case !inBucket && config.HasScheme(value):
		return destination{}, fmt.Errorf("%q is not %s; for another store with an S3 API, write s3:// and set AWS_ENDPOINT_URL", value, Forms)
	case !inBucket:
		absolute, err := filepath.Abs(value)
		return destination{path: absolute}, cmp.Or(config.CheckPath(value), err)
	}
	bucket, prefix, _ := strings.Cut(strings.TrimRight(address, "/"), "/")
	if scheme == schemeAzure {
		container, rest, _ := strings.Cut(prefix, "/")
		bucket = bucket + "/" + container
		prefix = rest
		if container == "" {
			return destination{}, fmt.Errorf("%q has no container; write azblob://ACCOUNT/CONTAINER/PREFIX, in single quotes if it is $web, which a shell would remove", value)
		} else if !azureContainer.MatchString(bucket) {
			return destination{}, fmt.Errorf("%q has no valid account and container; write azblob://ACCOUNT/CONTAINER/PREFIX in lower case, with the account's name and not its host", value)
		}
	} else if !bucketName.MatchString(bucket) {
		return destination{}, fmt.Errorf("%q has no valid bucket name; write %s://BUCKET/PREFIX, with no host or port", value, scheme)
	}
	if prefix != "" && (!validName(prefix) || strings.ContainsAny(prefix, "?#") || strings.TrimSpace(prefix) != prefix) {
		return destination{}, fmt.Errorf("%q has a prefix that is not a plain path; leave out any query, outer space, and empty, . or .. segment", value)
	}
	return destination{scheme, bucket, prefix}, nil
}

// validName reports whether name stays below a destination, and means the same in a URL and in any store.
func validName(name string) bool {
	return name != "." && fs.ValidPath(name) && filepath.IsLocal(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || !unicode.IsPrint(r) })
}

func (d destination) String() string { return d.locate("") }

func (d destination) locate(name string) string {
	if d.bucket == "" {
		return filepath.Join(d.path, filepath.FromSlash(name))
	}
	return d.scheme + "://" + path.Join(d.bucket, d.path, name)
}
