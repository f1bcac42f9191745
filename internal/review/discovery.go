package review

import (
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
)

// discoveryStatus isn't 200, which to Envoy means that a caller is allowed. Envoy adds its client's path to the policy's,
// and a proxy in between might resolve "auth/../apis". Kubernetes' clients take any status from 200 to 206.
const discoveryStatus = http.StatusNonAuthoritativeInfo

// emptyOpenAPI is an OpenAPI v2 document in protobuf, with only swagger: "2.0". kubectl refuses to create anything
// without one. It finds no schema there, and so leaves the fields to the server.
const emptyOpenAPI = "\x0a\x032.0"

// serveDiscovery reports whether it has answered a request for Kubernetes' API discovery. The answers are the same for
// every policy and every release. Clients do without /api, OpenAPI v3 and aggregated discovery.
func serveDiscovery(w http.ResponseWriter, request *http.Request, path string) bool {
	if request.Method != http.MethodGet {
		return false
	}
	if path == "openapi/v2" {
		w.Header().Set("Content-Type", "application/com.github.proto-openapi.spec.v2.v1.0+protobuf")
		w.WriteHeader(discoveryStatus)
		_, _ = w.Write([]byte(emptyOpenAPI)) // It fails only when the client has gone.
		return true
	}
	// Clients that are generated from OpenAPI end these paths with a slash.
	document := discoveryDocument(strings.TrimSuffix(path, "/"))
	if document == nil {
		return false
	}
	writeJSON(w, discoveryStatus, document)
	return true
}

// discoveryDocument returns nil for a path that has none.
func discoveryDocument(path string) any {
	versions := []metav1.GroupVersionForDiscovery{{GroupVersion: v1, Version: "v1"}, {GroupVersion: v1beta1, Version: "v1beta1"}}
	group := metav1.APIGroup{Name: apiGroup, Versions: versions, PreferredVersion: versions[0]}
	switch path {
	case "version":
		// This is no Kubernetes release, and a caller needn't know the server's own.
		return version.Info{Major: "0", Minor: "0", GitVersion: "v0.0.0"}
	case "apis":
		return metav1.APIGroupList{TypeMeta: metaKind("APIGroupList"), Groups: []metav1.APIGroup{group}}
	case "apis/" + apiGroup:
		group.TypeMeta = metaKind("APIGroup")
		return group
	case "apis/" + v1, "apis/" + v1beta1:
		return metav1.APIResourceList{
			TypeMeta:     metaKind("APIResourceList"),
			GroupVersion: strings.TrimPrefix(path, "apis/"),
			APIResources: []metav1.APIResource{{Name: "tokenreviews", SingularName: "tokenreview", Kind: kind, Verbs: []string{"create"}}},
		}
	}
	return nil
}

func metaKind(kind string) metav1.TypeMeta { return metav1.TypeMeta{Kind: kind, APIVersion: "v1"} }
