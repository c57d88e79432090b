package simulation

import (
	"encoding/json"
	"net/http"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const leaderLease = "leader"

func (c *connection) serveLeases(r *request) reply {
	if c.catchUp(); r.method == http.MethodGet {
		c.storeNodeLeases()
		return c.read(r)
	}
	var lease coordinationv1.Lease
	if r.method != http.MethodDelete {
		if err := json.Unmarshal(r.body, &lease); err != nil {
			return failure(http.StatusBadRequest, err.Error())
		}
		r.name, lease.Namespace = lease.Name, r.namespace
	}
	c.otherWrites = append(c.otherWrites, r)

	switch old := c.cluster.get("leases", r.namespace, r.name); {
	case old == nil && r.method != http.MethodPost:
		return notFound
	case r.namespace == metav1.NamespaceSystem && c.controller.webhookDead && !c.webhookSparesUs():
		return webhookFailure(webhook)
	case r.method == http.MethodDelete:
		c.cluster.remove("leases", r.namespace, r.name)
		return success("{}")
	case old != nil && lease.ResourceVersion != old.GetResourceVersion():
		return conflict
	case r.isDryRun():
		return reply{code: http.StatusOK, body: r.body}
	}
	if r.name == leaderLease {
		c.noteTerm(r, &lease)
	}
	return reply{code: http.StatusOK, body: c.cluster.put("leases", &lease).asJSON()}
}

// noteTerm records that a process has taken, renewed or given up the leader Lease.
func (c *connection) noteTerm(r *request, lease *coordinationv1.Lease) {
	p := c.process
	if holder := lease.Spec.HolderIdentity; holder != nil && *holder != "" {
		p.terms = append(p.terms, span{now(), r.sent + renewDeadline})
		return
	}
	for i := range p.terms {
		p.terms[i].to = min(p.terms[i].to, now())
	}
}
