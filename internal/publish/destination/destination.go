// Package destination reads and writes the files of a copy, in a directory, a bucket or a ConfigMap. It decides nothing about them.
//
// [Parse] a destination as a user has written it, and give the [Address] to [Clients.Open] for its [Store]. A ConfigMap is written in
// one piece, so it has a type of its own: see [NewConfigMap].
//
// # Adding a destination
//
//  1. Implement the two methods of [Store] in a new file, as gcs.go does. Make each error with refusal() from store.go, and wrap it
//     in transient{} from retry.go if a retry may help. The time limit and the retries are added for you.
//  2. In this file, add a row to buckets, and the new form to [Forms].
//  3. In package config, add the scheme to schemePrefix. If a bucket's name has two segments, as Azure's has, tell checkDestination
//     there, or else a tenant's placeholder could choose the second.
//  4. Add it to backends in test/integration/publish_backends_test.go, which holds every store to one contract. hack/programs.sh
//     fetches the emulators.
//  5. Allow the scheme in deploy/chart/values.schema.json. Describe it in values.yaml there, in the help in internal/cli/publish.go,
//     in docs/publish.md, docs/configuration.schema.json and CHANGELOG.md, and run make generate.
package destination

// Forms lists the kinds of destination, for a message.
const Forms = "a directory, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, azblob://ACCOUNT/CONTAINER/PREFIX or configmap://NAMESPACE/NAME"

// buckets has the object stores, by their schemes.
var buckets = map[string]bucketKind{
	"s3":     {cutBucket: cutPlainBucket, newOpener: newS3Opener, readPermission: "s3:GetObject"},
	"gs":     {cutBucket: cutPlainBucket, newOpener: newGCSOpener, readPermission: "storage.objects.get"},
	"azblob": {cutBucket: cutAzureContainer, newOpener: newAzureOpener},
}

// bucketKind is one cloud's object store.
type bucketKind struct {
	// cutBucket divides what follows SCHEME:// into the bucket and the prefix. Its error is printed after the destination.
	cutBucket func(scheme, location string) (bucket, prefix string, err error)
	// newOpener is called once in a process, whichever destinations that has. So it must leave the cloud's settings to the opener.
	newOpener func(Options) opener
	// readPermission is what to allow after an [ErrDenied]. A store that never returns that has none.
	readPermission string
}

// opener returns the store of an address. It connects to nothing.
type opener func(Address) (Store, error)

// Options are the user's settings for the stores, besides those in the environment.
type Options struct {
	// S3PathStyle puts a bucket's name in the path of requests, not in the host name.
	S3PathStyle bool
}
