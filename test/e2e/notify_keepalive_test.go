package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestRefusedRenewalsPageOnceIfTheFallbackIsHeld(t *testing.T) {
	r := newServingRig(coreParallel(t), 3)
	r.Deployment(keepFallback, 1)
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if coreIsWrite(request, "leases") {
			http.Error(w, "not you", http.StatusForbidden)
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	pager := newNotifyReceiver(t, nil)
	d := r.start(fmt.Sprintf("notify: [{webhook: %q}]", pager.URL) + keepConfig())
	r.CutOff()
	d.WaitDependent("prod", keepFallback, "Held")
	pager.wait("BlackwatchProbeBlack")
	// This is longer than the second page would wait.
	harness.Consistently(t, 23*time.Second, func() error {
		if calls := strings.Join(pager.all(), "\n"); strings.Count(calls, `"severity":"critical"`) != 1 {
			return fmt.Errorf("want one page:\n%s", calls)
		}
		return nil
	})
	_, metrics := d.Get("/metrics")
	coreWantText(t, "the metrics", metrics, `blackwatch_keep_alive_failing{target="prod"} 1`)
}
