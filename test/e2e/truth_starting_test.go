package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// An apiserver serves before it has read its roles. That lasts too short a time to catch in every run, so a user
// without the grants stands in for it, beside the two answers that /readyz gives then.
func TestNoGrantIsAskedForWhileTheAPIServerStarts(t *testing.T) {
	for name, readyz := range map[string]struct {
		code int
		body string
	}{
		"it has read no binding":   {http.StatusForbidden, `forbidden: User "a" cannot get path "/readyz"`},
		"it has read some of them": {http.StatusInternalServerError, "[+]ping ok\n[-]informer-sync failed: reason withheld\nreadyz check failed"},
	} {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			var started atomic.Bool
			r.user = r.User()
			r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
				// Reviews are open to all by a binding of the same kind as /readyz.
				review := readyz.code == http.StatusForbidden && strings.HasSuffix(request.URL.Path, "reviews")
				if started.Load() || request.URL.Path != "/readyz" && !review {
					apiserver.ServeHTTP(w, request)
					return
				}
				w.WriteHeader(readyz.code)
				_, _ = io.WriteString(w, readyz.body)
			})
			r.kubelets(0)
			r.Deployment("web", 1)
			d := harness.Start(t, r.config(coreTarget+coreKubeletsProbe+coreHeld("kubelets", "web")))
			d.WaitLog("probe=kubelets", "refuses everyone for a moment")
			harness.Consistently(t, coreQuiet, truthNotLogged(d, "grant"))

			started.Store(true)
			d.WaitLog("could not act", "not permitted: grant patch deployments")
			d.WaitStatus(func(s harness.Status) error {
				if got := s.Target("prod").Probe("kubelets").Message; !strings.Contains(got, "not permitted: grant list leases") {
					return fmt.Errorf("the message of kubelets is %q, want the grant that is really missing", got)
				}
				return nil
			})
		})
	}
}

func TestNoGrantIsAskedForAcrossARealRestart(t *testing.T) {
	r := coreAlone(t)
	r.Leader("kcm")
	d := r.start(strings.Replace(coreTarget, "500ms", "100ms", 1) + hostControllerProbes)
	harness.Must(t, r.RestartAPIServer(t.Context()))
	d.WaitLog("probe=apiserver", "state=Black")
	coreWaitAllUp(d)
	// With the space, since a refusal may quote our role, which the harness names grant-….
	harness.Must(t, truthNotLogged(d, "grant ")())
}
