package journal

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

func TestEventsNeverBlockAndLeaveADeadClusterAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requests := make(chan struct{}, 2*eventQueue)
		dead := kube.Connect(func() (*rest.Config, error) {
			requests <- struct{}{}
			return nil, errors.New("no kubeconfig")
		}, kube.Options{})
		events := NewEvents(nil)
		// These actions have no time, so no eventDelay is left.
		record := func(outcome model.Outcome) {
			events.Record(dead, corev1.ObjectReference{Namespace: "shop", Name: "web"}, "host-1", model.Action{Action: "hold", Outcome: outcome})
		}
		want := func(n int) {
			t.Helper()
			if synctest.Wait(); len(requests) != n {
				t.Fatalf("requests = %d, want %d", len(requests), n)
			}
		}
		for range 2 * eventQueue {
			record(model.Done)
		}
		go events.Run(t.Context())
		want(1)

		time.Sleep(silenceLife)
		record(model.DryRun)
		want(1)
		record(model.Done)
		want(2)
	})
}

func TestEachEventWaitsFromItsOwnActionSoDelaysDoNotAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked := make(chan time.Time, 3)
		events, acted := NewEvents(nil), time.Now()
		for range cap(asked) {
			// A review that has failed is not repeated on the same connection.
			conn := kube.Connect(func() (*rest.Config, error) {
				asked <- time.Now()
				return nil, errors.New("no kubeconfig")
			}, kube.Options{})
			events.Record(conn, corev1.ObjectReference{Namespace: "shop", Name: "web"}, "host-1", model.Action{Time: acted, Action: "hold", Outcome: model.Done})
		}
		go events.Run(t.Context())
		for i := range cap(asked) {
			if waited := (<-asked).Sub(acted); waited != eventDelay {
				t.Errorf("Event %d waited %s, want %s", i, waited, eventDelay)
			}
		}
	})
}

func TestEventReasons(t *testing.T) {
	for action, want := range map[model.Action]string{
		{Action: "hold", Outcome: model.Done}:        "Warning Held",
		{Action: "release", Outcome: model.Done}:     "Normal Released",
		{Action: "restart", Outcome: model.Done}:     "Normal Restarted",
		{Action: "release", Outcome: model.Failed}:   "Warning ActionFailed",
		{Action: "restart", Outcome: model.Withheld}: "Warning ActionWithheld",
	} {
		if got := (event{action: action}).build(); got.Type+" "+got.Reason != want {
			t.Errorf("%s %s gives %s %s, want %s", action.Action, action.Outcome, got.Type, got.Reason, want)
		}
	}
}
