package diagnosis

import (
	"crypto/x509"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

const (
	// RootCA is the ConfigMap in which kube-controller-manager publishes the cluster's CA to each namespace.
	RootCA = "kube-root-ca.crt"
	// inClusterName is what pods call the apiserver, if they do not use the Service's address.
	inClusterName = "kubernetes.default.svc"
)

// PodTrust is what pods verify the apiserver's certificate against. What could not be read is empty.
type PodTrust struct {
	ClusterIP string
	// Authorities is the PEM bundle in [RootCA].
	Authorities string
}

// names reports which of the two ways to call the apiserver a chain is valid for. One that is valid for neither is not
// meant for pods: a proxy, or the name that we dial, may show us another than theirs.
func (trust PodTrust) names(chain []*x509.Certificate) (name, address bool) {
	if len(chain) == 0 {
		return false, false
	}
	return slices.Contains(chain[0].DNSNames, inClusterName), trust.ClusterIP != "" && chain[0].VerifyHostname(trust.ClusterIP) == nil
}

// objection says why a pod would refuse a chain, or is "". Dates are left to the probe itself.
func (trust PodTrust) objection(chain []*x509.Certificate, now time.Time) string {
	name, address := trust.names(chain)
	if !name && !address {
		return ""
	}
	if trust.ClusterIP != "" && !address {
		return "it does not name " + trust.ClusterIP + ", the address of the kubernetes Service"
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	if !options.Roots.AppendCertsFromPEM([]byte(trust.Authorities)) {
		return ""
	}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); errors.As(err, new(x509.UnknownAuthorityError)) {
		return "no CA in " + RootCA + " has signed it"
	}
	return ""
}

// judgeTrust adds a fault if pods would refuse the certificate of an apiserver that we met.
func (found *CrossCheck) judgeTrust(trust PodTrust, replicas []Replica, now time.Time) {
	for _, r := range replicas {
		if name, address := trust.names(r.Chain); address && !name {
			found.warnings = evidence.Union(found.warnings,
				"the apiserver's certificate does not name "+inClusterName+", so pods that use that name reject it, unless a --tls-sni-cert-key has it")
		}
		if objection := trust.objection(r.Chain, now); objection != "" {
			found.faults = append(found.faults, evidence.Fault{
				Subject: evidence.Subject{Kind: evidence.ServingCertificate}, Reason: model.ReasonPodsRejectAPIServer,
				Degraded: true, Stops: evidence.ServiceNetwork,
				Summary: "pods cannot verify the apiserver's certificate: " + objection, Details: []string{"served by the " + r.String()},
				Consequence: "CoreDNS, network plugins and operators lose the API; see the certificate's addresses, and the controller-manager's --root-ca-file",
				Look:        evidence.Kubectl("get", "configmap", RootCA, "-n", metav1.NamespaceSystem, "-o", "yaml"),
			})
			return
		}
	}
}
