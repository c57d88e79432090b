package journal

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

const (
	eventQueue   = 1024
	eventTimeout = 10 * time.Second
	// eventDelay keeps an Event, and the access reviews before it, out of the way of the target's next holds. Each
	// scaleDown.level waits up to a second for the one below it.
	eventDelay = 2 * time.Second
	// answerLife is how long an access review is believed, and silenceLife how long one that failed is not repeated.
	answerLife  = 10 * time.Minute
	silenceLife = 15 * time.Second

	// The apiserver's limits on an Event's fields.
	maxEventMessage  = 1024
	maxEventInstance = 128
)

// Events writes actions as Kubernetes Events. They are a courtesy, since the log and the status have every action:
// an Event that cannot be written is dropped. Each request is preceded by an access review, so that an installation
// without the permission leaves no refusals in the audit log.
type Events struct {
	queue   chan *event
	shared  *queue.Shared
	answers map[question]answer // Run's alone
}

type event struct {
	conn     *kube.Connection
	object   corev1.ObjectReference
	instance string
	action   model.Action
}

type question struct {
	conn   *kube.Connection
	access kube.Access
}

type answer struct {
	allowed bool
	until   time.Time
}

// NewEvents returns an Events that writes nothing until it is run. Each Event waits its turn in shared, if that is not nil.
func NewEvents(shared *queue.Shared) *Events {
	return &Events{queue: make(chan *event, eventQueue), shared: shared, answers: map[question]answer{}}
}

// Record queues an Event about object, and never blocks.
func (e *Events) Record(conn *kube.Connection, object corev1.ObjectReference, instance string, a model.Action) {
	if conn == nil || object.Name == "" || a.Outcome == model.DryRun {
		return
	}
	select {
	case e.queue <- &event{conn, object, instance, a}:
	default:
	}
}

// NodeReference names a Node as its kubelet does, with the name for a UID. `kubectl describe` shows such Events too.
func NodeReference(name string) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: types.UID(name)}
}

// Run writes the queued Events one at a time, until ctx ends.
func (e *Events) Run(ctx context.Context) {
	sweep := time.NewTicker(answerLife)
	defer sweep.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-sweep.C:
			maps.DeleteFunc(e.answers, func(_ question, a answer) bool { return now.After(a.until) })
		case next := <-e.queue:
			if loop.Sleep(ctx, time.Until(next.action.Time.Add(eventDelay))) {
				e.write(ctx, *next)
			}
		}
	}
}

func (e *Events) write(ctx context.Context, ev event) {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	done := e.shared.Turn(ctx, queue.Polling)
	defer done()

	// Events about cluster-scoped objects live in the default namespace.
	namespace := cmp.Or(ev.object.Namespace, metav1.NamespaceDefault)
	create := question{ev.conn, kube.Access{Verb: "create", Resource: kube.Events, Namespace: namespace}}
	if !e.allowed(ctx, create) {
		return
	}
	if ev.object.UID == "" {
		ev.object.UID = e.uid(ctx, ev.conn, ev.object)
	}
	_, err := kube.Write(ctx, ev.conn, kube.Request{Method: http.MethodPost, Path: kube.Events.Path(namespace)}, ev.build())
	switch {
	case apierrors.IsForbidden(err):
		e.answers[create] = answer{false, time.Now().Add(answerLife)}
	case ctx.Err() != nil: // a cluster that hangs must not keep the other clusters' Events waiting
		e.answers[create] = answer{false, time.Now().Add(silenceLife)}
	}
}

func (e *Events) allowed(ctx context.Context, q question) bool {
	if known := e.answers[q]; time.Now().Before(known.until) {
		return known.allowed
	}
	allowed, err := q.conn.Allowed(ctx, q.access)
	life := answerLife
	if err != nil {
		life = silenceLife
	}
	e.answers[q] = answer{allowed, time.Now().Add(life)}
	return allowed
}

// uid returns the object's UID if it can be had. Without it `kubectl describe` does not show the Event.
func (e *Events) uid(ctx context.Context, conn *kube.Connection, object corev1.ObjectReference) types.UID {
	resource, err := conn.Resource(ctx, object.APIVersion, object.Kind)
	if err != nil || !e.allowed(ctx, question{conn, kube.Access{Verb: "get", Resource: resource, Namespace: object.Namespace, Name: object.Name}}) {
		return ""
	}
	found, _ := kube.Get[metav1.PartialObjectMetadata](ctx, conn, resource.Path(object.Namespace, object.Name))
	return found.UID
}

// ActionRestart names a restart, as the scaler's constants name its actions.
const ActionRestart = "restart"

var doneReasons = map[string]string{
	scaler.ActionHold: "Held", scaler.ActionRelease: "Released", scaler.ActionForget: "Forgotten", ActionRestart: "Restarted",
}

func (ev event) build() corev1.Event {
	kind, reason := corev1.EventTypeNormal, cmp.Or(doneReasons[ev.action.Action], "Acted")
	switch {
	case ev.action.Outcome == model.Failed:
		kind, reason = corev1.EventTypeWarning, "ActionFailed"
	case ev.action.Outcome == model.Withheld:
		kind, reason = corev1.EventTypeWarning, "ActionWithheld"
	case ev.action.Action == scaler.ActionHold:
		kind = corev1.EventTypeWarning
	}
	at := metav1.NewTime(ev.action.Time)
	return corev1.Event{
		TypeMeta:            metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta:          metav1.ObjectMeta{GenerateName: "blackwatch-"},
		InvolvedObject:      ev.object,
		Type:                kind,
		Reason:              reason,
		Action:              ev.action.Action,
		Message:             fit(report.Text(ev.action.Message), maxEventMessage),
		Source:              corev1.EventSource{Component: "blackwatch"},
		ReportingController: "blackwatch",
		ReportingInstance:   fit(ev.instance, maxEventInstance),
		FirstTimestamp:      at,
		LastTimestamp:       at,
		Count:               1,
	}
}

// fit keeps to the apiserver's limits, which are in bytes.
func fit(text string, bytes int) string { return strings.ToValidUTF8(text[:min(len(text), bytes)], "") }
