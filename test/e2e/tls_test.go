//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// apply installs or upgrades to a version as Argo CD would, without Helm's view of the cluster.
func (r release) apply(version, values string) {
	r.t.Helper()
	file := harness.TempFile(r.t, "values.yaml", []byte(open+"replicas: 1\n"+values))
	flags := " --skip-tests --set image.tag=" + version + " --values " + file
	r.helm("template issuer-discovery " + r.chart(version) + flags + " | kubectl apply --filename -")
	if version == "today" {
		r.await(r.t, r.kubectl+" wait --for=condition=Complete jobs --all --timeout=5s")
	}
	r.awaitRollout()
}

func theJobKeepsTheCAThatTheReleasedChartRendered(r release) {
	r.apply("released", "")
	ca := r.ca()
	stop := r.call("load", r.url+route.JWKSPath, r.Key.ID)
	r.apply("today", "")
	stop()
	if r.ca() != ca {
		r.t.Error("the CA has changed")
	}
}

func theChartAppliedFromHelmTemplateKeepsItsCA(r release) {
	r.apply("today", "")
	ca := r.ca()
	stop := r.call("load", r.url+route.JWKSPath, r.Key.ID)
	r.apply("today", "")
	// As its time to live would, so that the Job runs again.
	r.run(r.t, r.kubectl+" delete jobs --all")
	r.apply("today", "")
	r.apply("today", "reviews: {enabled: true}")
	r.syncVolumes()
	harness.WaitForKeys(r.t, r.servers()[0], "https://issuer-discovery-reviews."+r.namespace+".svc"+route.JWKSPath, r.Key)
	stop()
	if r.ca() != ca {
		r.t.Error("the CA has changed")
	}
}

// traefikKinds are what Traefik waits for before it reads any custom resource.
var traefikKinds = map[string]string{
	"IngressRoute": "ingressroutes", "IngressRouteTCP": "ingressroutetcps", "IngressRouteUDP": "ingressrouteudps",
	"Middleware": "middlewares", "MiddlewareTCP": "middlewaretcps", "TraefikService": "traefikservices",
	"ServersTransport": "serverstransports", "ServersTransportTCP": "serverstransporttcps",
	"TLSOption": "tlsoptions", "TLSStore": "tlsstores",
}

const openDefinition = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.traefik.io}
spec:
  group: traefik.io
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
  - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func traefikChecksThePodsCertificate(r release) {
	var definitions strings.Builder
	for kind, plural := range traefikKinds {
		fmt.Fprintf(&definitions, openDefinition, kind, plural)
	}
	r.run(r.t, "kubectl apply --filename "+harness.TempFile(r.t, "definitions.yaml", []byte(definitions.String())))
	r.await(r.t, "kubectl get serverstransports")
	public := r.CA.Issue(r.t, "oidc.example.com")
	r.run(r.t, r.kubectl+" create secret tls public --cert "+public.CertFile+" --key "+public.KeyFile)
	r.install("today", open+"replicas: 1\nissuers: [https://oidc.example.com, "+harness.Issuer+"]\n"+
		"ingress: {enabled: true, tlsSecretName: public}")

	address := harness.FreeAddress(r.t)
	traefik := harness.Command{Path: harness.Program(r.t, "traefik"), Env: []string{"KUBECONFIG=" + r.kubeconfig}, Args: []string{
		"--global.checkNewVersion=false", "--entryPoints.public.address=" + address, "--entryPoints.public.http.tls=true",
		"--providers.kubernetesIngress.namespaces=" + r.namespace, "--providers.kubernetesCRD.namespaces=" + r.namespace,
	}}.Start(r.t)
	client := r.CA.Client(address)
	const url = "https://oidc.example.com" + route.JWKSPath
	harness.WaitForKeys(r.t, client, url, r.Key)

	r.run(r.t, r.kubectl+" annotate service issuer-discovery traefik.ingress.kubernetes.io/service.serverstransport-")
	traefik.Await(r.t, "Traefik to refuse the pod without the transport", func() error {
		return harness.Expect(http.StatusInternalServerError, client, url)
	})
}
