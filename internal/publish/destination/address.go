package destination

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

// Address is a directory, a prefix in a bucket, or a ConfigMap.
type Address struct {
	// On Azure, bucket is ACCOUNT/CONTAINER. For a ConfigMap it is the namespace, and path is the name.
	scheme, bucket, path string
}

var (
	bucketName     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	azureContainer = regexp.MustCompile(`^[a-z0-9]{3,24}/([a-z0-9][a-z0-9-]+[a-z0-9]|\$web)$`)
)

// Parse reads a destination as a user writes it.
func Parse(value string) (Address, error) {
	scheme, address, _ := strings.Cut(value, "://")
	inBucket := address != "" && isBucket(scheme)
	switch {
	case value == "":
		return Address{}, errors.New("is empty; give " + Forms)
	case input.IsSecret(value) || inBucket && strings.Contains(value, "sig="):
		return Address{}, errors.New("holds credentials or a key; give " + Forms + ", and put credentials in the environment")
	case config.IsConfigMap(value):
		namespace, name, err := config.ParseConfigMap(value)
		if err != nil {
			return Address{}, err
		}
		return Address{schemeConfigMap, namespace, name}, nil
	case !inBucket && config.HasScheme(value):
		return Address{}, fmt.Errorf("%q is not %s; for another store with an S3 API, write s3:// and set AWS_ENDPOINT_URL", value, Forms)
	case !inBucket:
		absolute, err := filepath.Abs(value)
		return Address{path: absolute}, cmp.Or(config.CheckPath(value), err)
	}
	bucket, prefix, _ := strings.Cut(strings.TrimRight(address, "/"), "/")
	if scheme == schemeAzure {
		container, rest, _ := strings.Cut(prefix, "/")
		bucket = bucket + "/" + container
		prefix = rest
		if container == "" {
			return Address{}, fmt.Errorf("%q has no container; write azblob://ACCOUNT/CONTAINER/PREFIX, in single quotes if it is $web, which a shell would remove", value)
		} else if !azureContainer.MatchString(bucket) {
			return Address{}, fmt.Errorf("%q has no valid account and container; write azblob://ACCOUNT/CONTAINER/PREFIX in lower case, with the account's name and not its host", value)
		}
	} else if !bucketName.MatchString(bucket) {
		return Address{}, fmt.Errorf("%q has no valid bucket name; write %s://BUCKET/PREFIX, with no host or port", value, scheme)
	}
	if prefix != "" && (!ValidName(prefix) || strings.ContainsAny(prefix, "?#") || strings.TrimSpace(prefix) != prefix) {
		return Address{}, fmt.Errorf("%q has a prefix that is not a plain path; leave out any query, outer space, and empty, . or .. segment", value)
	}
	return Address{scheme, bucket, prefix}, nil
}

// ValidName reports whether name stays below a destination, and means the same in a URL and in any store.
func ValidName(name string) bool {
	return name != "." && fs.ValidPath(name) && filepath.IsLocal(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || !unicode.IsPrint(r) })
}

// IsBucket reports whether the destination is in a cloud's object store.
func (d Address) IsBucket() bool { return isBucket(d.scheme) }

// IsConfigMap reports whether the destination is a [ConfigMap].
func (d Address) IsConfigMap() bool { return d.scheme == schemeConfigMap }

// ReadPermission returns what a store that has answered with [ErrDenied] has to allow.
func (d Address) ReadPermission() string { return readPermissions[d.scheme] }

var readPermissions = map[string]string{schemeS3: "s3:GetObject", schemeGCS: "storage.objects.get"}

func (d Address) String() string { return d.Locate("") }

// Locate returns the path or the URL of a file in the copy.
func (d Address) Locate(name string) string {
	if d.bucket == "" {
		return filepath.Join(d.path, filepath.FromSlash(name))
	}
	return d.scheme + "://" + path.Join(d.bucket, d.path, name)
}

// Join returns the place of a file in the copy.
func (d Address) Join(name string) Address {
	if d.bucket == "" {
		d.path = d.Locate(name)
	} else {
		d.path = path.Join(d.path, name)
	}
	return d
}

// Split is the reverse of join, for one segment. It fails at the root of a file system or a bucket.
func (d Address) Split() (parent Address, base string, ok bool) {
	parent = d
	if d.bucket == "" {
		parent.path = filepath.Dir(d.path)
		return parent, filepath.Base(d.path), parent != d
	}
	dir, base := path.Split(d.path)
	parent.path = strings.TrimSuffix(dir, "/")
	return parent, base, parent != d
}
