package diagnosis

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// Where an apiserver publishes the keys and the issuer of service account tokens.
const (
	KeysURL   = "/openid/v1/jwks"
	IssuerURL = "/.well-known/openid-configuration"
)

// A Replica is what the apiserver at the end of one connection says of itself. What could not be read is zero.
type Replica struct {
	// Path is "internal" or "external".
	Path string
	// Address is the host that it advertises.
	Address   string
	Chain     []*x509.Certificate
	RejectsUs bool
	Version   string
	// Keys are the ids of those with which it verifies service account tokens.
	Keys   []string
	Issuer string
	// Cluster is the UID of kube-system, and Revision that of etcd when it was read.
	Cluster  string
	Revision uint64
	// Behind is set if that is older than one which another apiserver had served before.
	Behind bool
}

func (r Replica) String() string { return strings.TrimSpace(r.Path + " apiserver " + r.Address) }

// A difference is one way in which two apiservers of a cluster must not differ.
type difference struct {
	reason, summary, consequence string
	look                         evidence.Command
	// shows is "" for a replica of which it is not known.
	shows func(Replica) string
	// conflict is asked of two that show different things. If it is nil, any two conflict.
	conflict func(a, b Replica) bool
}

// differences are in the order in which one explains those after it.
var differences = []difference{{
	reason: model.ReasonDifferentClusters, summary: "serve different clusters",
	consequence: "clients read and change one cluster or the other, depending on where they come in",
	look:        evidence.Kubectl("get", "namespace", "kube-system", "-o", "yaml"),
	shows:       func(r Replica) string { return labelled("kube-system has the UID", r.Cluster) },
}, {
	reason: model.ReasonStorageDiverged, summary: "use different copies of etcd",
	consequence: "what is written through one is not seen through the other; a member may have been restored alone",
	look:        evidence.EtcdStatus,
	shows: func(r Replica) string {
		if r.Revision == 0 {
			return ""
		}
		return fmt.Sprint("revision ", r.Revision)
	},
	conflict: func(a, b Replica) bool { return a.Behind != b.Behind },
}, {
	reason: model.ReasonServiceAccountKeysDiffer, summary: "have different service account keys",
	consequence: "a token that one issues is rejected by the other, so pods get 401 Unauthorized",
	look:        evidence.Kubectl("get", "--raw", KeysURL),
	shows:       showKeys,
	// A rotation adds the new key to each apiserver before any signs with it, so they always share one.
	conflict: func(a, b Replica) bool {
		return !slices.ContainsFunc(a.Keys, func(key string) bool { return slices.Contains(b.Keys, key) })
	},
}, {
	reason: model.ReasonIssuersDiffer, summary: "have different service account issuers",
	consequence: "unless each lists the other's as a second --service-account-issuer, pods get 401 Unauthorized",
	look:        evidence.Kubectl("get", "--raw", IssuerURL),
	shows:       func(r Replica) string { return labelled("issuer", r.Issuer) },
}, {
	reason: model.ReasonVersionSkew, summary: "are more than one minor version apart",
	consequence: "Kubernetes does not support that: one may drop fields, or fail to read what the other stores",
	look:        evidence.Kubectl("version"),
	shows:       func(r Replica) string { return r.Version },
	conflict: func(a, b Replica) bool {
		first, errA := version.ParseGeneric(a.Version)
		second, errB := version.ParseGeneric(b.Version)
		return errA == nil && errB == nil && max(first.Minor(), second.Minor())-min(first.Minor(), second.Minor()) > 1
	},
}}

// credentialsDiffer is all that shows of different keys when our own credential is a service account's token.
var credentialsDiffer = difference{
	reason: model.ReasonCredentialsDiffer, summary: "disagree on one credential: they have different service account keys or client CAs, or serve different clusters",
	consequence: "pods and others get 401 Unauthorized, depending on where they come in",
	look:        evidence.Kubectl("auth", "whoami"),
	shows: func(r Replica) string {
		switch {
		case r.RejectsUs:
			return "rejects our credential"
		case r.Version != "":
			return "accepts it"
		}
		return ""
	},
	conflict: func(a, b Replica) bool { return a.Path != b.Path },
}

func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + " " + value
}

func showKeys(r Replica) string { return labelled("key", strings.Join(r.Keys, ", ")) }

// compareReplicas adds a fault for the first difference between any two replicas.
func (found *CrossCheck) compareReplicas(replicas []Replica, oneCredential bool) {
	wanted := differences
	if oneCredential {
		wanted = append(slices.Clip(wanted), credentialsDiffer)
	}
	for _, d := range wanted {
		if a, b, differ := d.find(replicas); differ {
			found.faults = append(found.faults, evidence.Fault{
				Subject: evidence.Subject{Kind: evidence.APIServers}, Reason: d.reason, Degraded: true, Summary: namePair(a, b) + " " + d.summary,
				Details: []string{d.describe(a), d.describe(b)}, Consequence: d.consequence, Look: d.look,
			})
			return
		}
	}
	if a, b, differ := (difference{shows: showKeys}).find(replicas); differ {
		found.warnings = append(found.warnings, namePair(a, b)+" share only some of their service account keys, which is right only during a rotation")
	}
}

func (d difference) find(replicas []Replica) (a, b Replica, differ bool) {
	for i, a := range replicas {
		for _, b := range replicas[i+1:] {
			first, second := d.shows(a), d.shows(b)
			if first != "" && second != "" && first != second && (d.conflict == nil || d.conflict(a, b)) {
				return a, b, true
			}
		}
	}
	return a, b, false
}

func (d difference) describe(r Replica) string {
	return evidence.Cut(fmt.Sprintf("%s: %s", r, d.shows(r)), 300)
}

func namePair(a, b Replica) string {
	if a.Path == b.Path {
		return "apiservers behind one address"
	}
	return fmt.Sprintf("the %s and the %s apiserver", a.Path, b.Path)
}
