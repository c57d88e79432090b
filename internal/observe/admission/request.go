package admission

import (
	"context"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

const (
	// margin is how long a request outlasts its webhooks' timeouts: a request that ends first names nobody.
	// It is no whole second, so that a healthy webhook behind hanging ones is not the one cut short.
	margin = 2500 * time.Millisecond
	// longestWrite is when the apiserver gives up on a write, whatever we ask.
	longestWrite = 34 * time.Second

	// A patch returns the object. We have no use for its content, so we ask not to be sent it.
	acceptMetadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
)

// A request is a dry run, or a list.
type request struct {
	webhook.Attributes
	name, body string
}

func (q request) path() string {
	switch {
	case q.Verb == webhook.Update:
		return q.Resource.Path(q.Namespace.Name, q.name, q.Resource.Sub)
	case q.Resource.Sub != "":
		return q.Resource.Path(q.Namespace.Name, sampleName, q.Resource.Sub)
	}
	return q.Resource.Path(q.Namespace.Name)
}

func (q request) key() string { return string(q.Verb) + " " + q.path() + " " + q.body }

// need names no namespace, since any that the webhook selects would do.
func (q request) need() string {
	return kube.Access{Verb: string(q.Verb), Resource: q.Resource.Resource, Subresource: q.Resource.Sub}.String()
}

// An exchange is a request that was sent.
type exchange struct {
	webhook.Exchange
	request request
	err     error
}

// send is the only place where this package writes.
func (q request) send(ctx context.Context, conn *kube.Connection, wait time.Duration, pastBypasses bool) exchange {
	ctx, cancel := context.WithTimeout(ctx, wait+time.Second)
	defer cancel()
	req := kube.Request{
		Path: q.path(), Accept: acceptMetadata, Body: []byte(q.body),
		Query: url.Values{"dryRun": {metav1.DryRunAll}, "timeout": {wait.String()}},
	}
	if pastBypasses {
		req.Query.Set("fieldManager", webhook.PastBypassManager)
	}
	switch q.Verb {
	case webhook.Create:
		req.Method = http.MethodPost
	case webhook.Update:
		req.Method, req.ContentType = http.MethodPatch, string(types.MergePatchType)
	case webhook.List:
		req = kube.Request{Path: q.path(), Accept: acceptMetadataList, Query: url.Values{"limit": {"1"}, "timeout": {wait.String()}}}
	}
	reply, err := conn.Urgent().Do(ctx, req)
	return exchange{webhook.Exchange{Attributes: q.Attributes, Reply: readReply(q.Action, err), Took: time.Since(reply.Sent)}, q, err}
}

// objected reports whether the apiserver found fault with the object, so that another might do.
func (e exchange) objected() bool {
	refusedByAPlugin := apierrors.IsForbidden(e.err) && e.Outcome != webhook.NotGranted
	return e.Outcome != webhook.Denied && (apierrors.IsInvalid(e.err) || apierrors.IsBadRequest(e.err) || refusedByAPlugin)
}

// interrupted reports whether err is about the way to the apiserver, or our standing there, and not about the request.
func interrupted(err error) bool {
	_, denied := DeniedByPolicy(err) // a policy chooses its code, 401 included
	if _, named := conversionFailure(err); err == nil || named || denied {
		return false
	}
	return statusMessage(err) == "" || apierrors.IsUnauthorized(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) || apierrors.IsServiceUnavailable(err)
}
