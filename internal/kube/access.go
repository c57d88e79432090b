package kube

import (
	"context"
	"fmt"
	"net/http"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// Allowed asks the apiserver whether we have a permission. The question passes through admission,
// so it fails under a dead webhook: never make an action wait for the answer.
func (c *Connection) Allowed(ctx context.Context, a Access) (bool, error) {
	var review authorizationv1.SelfSubjectAccessReview
	review.APIVersion, review.Kind = authorizationv1.SchemeGroupVersion.String(), "SelfSubjectAccessReview"
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: a.Verb, Group: a.Resource.Group, Resource: a.Resource.Name, Subresource: a.Subresource,
		Namespace: a.Namespace, Name: a.Name,
	}
	if err := Send(ctx, c, Request{Method: http.MethodPost, Path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"}, &review); err != nil {
		return false, fmt.Errorf("ask whether we may %s: %w", a, err)
	}
	return review.Status.Allowed, nil
}
