package starter

import (
	"context"
	"net/http"
	"net/url"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// ownLeases finds a namespace for Blackwatch's own Leases. Some managed clusters close kube-system even to administrators.
func (l *look) ownLeases(ctx context.Context) {
	for _, namespace := range []string{metav1.NamespaceSystem, metav1.NamespaceDefault} {
		if !l.refusesALease(ctx, namespace) {
			l.LeaseNamespace = namespace
			return
		}
	}
	l.Unseen = append(l.Unseen, kube.Access{Verb: "create", Resource: kube.Leases, Namespace: metav1.NamespaceSystem}.String())
}

// refusesALease goes by a dry run, since an access review does not show what admission would refuse.
func (l *look) refusesALease(ctx context.Context, namespace string) bool {
	request := kube.Request{Method: http.MethodPost, Path: kube.Leases.Path(namespace), Query: url.Values{"dryRun": {metav1.DryRunAll}}}
	_, err := kube.Write(ctx, l.conn, request, coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{GenerateName: "blackwatch-"}})
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// renewsBesideControllers reports whether our Lease is in the namespace of theirs, so that it meets the same webhooks.
func (f Facts) renewsBesideControllers() bool { return f.LeaseNamespace == metav1.NamespaceSystem }
