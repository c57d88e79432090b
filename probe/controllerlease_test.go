package probe

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// A controllerOutage answers with the Lease of a controller that stops renewing when the apiserver goes away.
// It renews again from resumes until wedges.
type controllerOutage struct{ begins, ends, resumes, wedges time.Time }

func (o controllerOutage) RoundTrip(*http.Request) (*http.Response, error) {
	renewed := time.Now()
	switch now := renewed; {
	case now.Before(o.begins):
	case now.Before(o.ends):
		return nil, syscall.ECONNREFUSED
	case now.Before(o.resumes):
		renewed = o.begins
	case now.After(o.wedges):
		renewed = o.wedges
	}
	reply := httptest.NewRecorder()
	err := json.NewEncoder(reply).Encode(coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-scheduler"},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(renewed))},
	})
	return reply.Result(), err
}

func (controllerOutage) CloseIdleConnections() {}

func TestControllerHasTimeToResyncAfterAnOutage(t *testing.T) {
	const s, never = time.Second, time.Hour
	for name, c := range map[string]struct{ outage, resumes, wedges, wantBlack time.Duration }{
		"no outage":             {0, never, never, 60 * s},
		"a blip":                {5 * s, never, never, 60 * s},
		"half a minute":         {30 * s, never, never, 120 * s},
		"a long outage":         {600 * s, never, never, 180 * s},
		"back after two pauses": {100 * s, 135 * s, 300 * s, 360 * s},
		"wedged soon after":     {100 * s, 10 * s, 20 * s, 80 * s},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				begins := time.Now().Add(time.Minute)
				ends := begins.Add(c.outage)
				apiserver := controllerOutage{begins, ends, ends.Add(c.resumes), ends.Add(c.wedges)}
				p := ControllerLease(kube.ConnectTo(&rest.Config{Host: "http://127.0.0.1", Transport: apiserver}), config.ControllerLeaseProbe{Name: "kube-scheduler"}, LeaseOptions{})
				for p.Probe(t.Context()).State != Black && time.Since(ends) < never {
					time.Sleep(s)
				}
				if black := time.Since(ends); black < c.wantBlack || black > c.wantBlack+10*s {
					t.Errorf("Black %s after the outage, want %s", black, c.wantBlack)
				}
			})
		})
	}
}
