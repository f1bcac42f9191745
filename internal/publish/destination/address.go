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

const schemeConfigMap = "configmap"

// Address is a directory, a prefix in a bucket, or a ConfigMap. It can be the key of a map.
type Address struct {
	// scheme is empty for a directory.
	scheme string
	// bucket is ACCOUNT/CONTAINER on Azure, and the namespace of a ConfigMap.
	bucket string
	// path is the absolute path of a directory, the prefix in a bucket, or the name of a ConfigMap.
	path string
}

// Parse reads a destination as a user writes it.
func Parse(value string) (Address, error) {
	scheme, location, _ := strings.Cut(value, "://")
	_, isBucketScheme := buckets[scheme]
	inBucket := isBucketScheme && location != ""
	hasSignature := inBucket && strings.Contains(value, "sig=")
	switch {
	case value == "":
		return Address{}, errors.New("is empty; give " + Forms)
	case input.IsSecret(value) || hasSignature:
		return Address{}, errors.New("holds credentials or a key; give " + Forms + ", and put credentials in the environment")
	case inBucket:
		d, err := parseBucket(scheme, location)
		if err != nil {
			return Address{}, fmt.Errorf("%q %w", value, err)
		}
		return d, nil
	case config.IsConfigMap(value):
		namespace, name, err := config.ParseConfigMap(value)
		if err != nil {
			return Address{}, err
		}
		return Address{scheme: schemeConfigMap, bucket: namespace, path: name}, nil
	case config.HasScheme(value):
		return Address{}, fmt.Errorf("%q is not %s; for another store with an S3 API, write s3:// and set AWS_ENDPOINT_URL", value, Forms)
	}
	absolute, err := filepath.Abs(value)
	return Address{path: absolute}, cmp.Or(config.CheckPath(value), err)
}

func parseBucket(scheme, location string) (Address, error) {
	bucket, prefix, err := buckets[scheme].cutBucket(scheme, strings.TrimRight(location, "/"))
	if err != nil {
		return Address{}, err
	}
	isPlain := ValidName(prefix) && !strings.ContainsAny(prefix, "?#") && strings.TrimSpace(prefix) == prefix
	if prefix != "" && !isPlain {
		return Address{}, errors.New("has a prefix that is not a plain path; leave out any query, outer space, and empty, . or .. segment")
	}
	return Address{scheme: scheme, bucket: bucket, path: prefix}, nil
}

// bucketName allows more than a DNS name does, as old buckets and compatible stores need.
var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// cutPlainBucket reads BUCKET/PREFIX.
func cutPlainBucket(scheme, location string) (bucket, prefix string, err error) {
	bucket, prefix, _ = strings.Cut(location, "/")
	if !bucketName.MatchString(bucket) {
		return "", "", fmt.Errorf("has no valid bucket name; write %s://BUCKET/PREFIX, with no host or port", scheme)
	}
	return bucket, prefix, nil
}

// ValidName reports whether name stays below a destination, and means the same in a URL and in any store.
func ValidName(name string) bool {
	return name != "." && fs.ValidPath(name) && filepath.IsLocal(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || !unicode.IsPrint(r) })
}

// IsBucket reports whether the destination is in a cloud's object store.
func (d Address) IsBucket() bool {
	_, isBucket := buckets[d.scheme]
	return isBucket
}

func (d Address) isDirectory() bool { return d.scheme == "" }

// IsConfigMap reports whether the destination is a [ConfigMap].
func (d Address) IsConfigMap() bool { return d.scheme == schemeConfigMap }

// ReadPermission returns what a store that has answered with [ErrDenied] has to allow.
func (d Address) ReadPermission() string { return buckets[d.scheme].readPermission }

func (d Address) String() string { return d.Locate("") }

// Locate returns the path or the URL of a file in the copy.
func (d Address) Locate(name string) string {
	if d.isDirectory() {
		return filepath.Join(d.path, filepath.FromSlash(name))
	}
	return d.scheme + "://" + path.Join(d.bucket, d.path, name)
}

// Join returns the place of a file in the copy.
func (d Address) Join(name string) Address {
	if d.isDirectory() {
		d.path = d.Locate(name)
	} else {
		d.path = path.Join(d.path, name)
	}
	return d
}

// Split is the reverse of [Address.Join], for one segment. It fails at the root of a file system or a bucket.
func (d Address) Split() (parent Address, base string, ok bool) {
	parent = d
	if d.isDirectory() {
		parent.path = filepath.Dir(d.path)
		return parent, filepath.Base(d.path), parent != d
	}
	dir, base := path.Split(d.path)
	parent.path = strings.TrimSuffix(dir, "/")
	return parent, base, parent != d
}
