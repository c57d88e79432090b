package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
)

func TestUrgentRequestsBackOffOnlyUnder429(t *testing.T) {
	for code, want := range map[int]time.Duration{http.StatusOK: 0, http.StatusConflict: 0, http.StatusTooManyRequests: 9 * throttledPause} {
		synctest.Test(t, func(t *testing.T) {
			conn := ConnectTo(&rest.Config{Host: "https://localhost", Transport: transportFunc(func(*http.Request) (*http.Response, error) {
				reply := httptest.NewRecorder()
				reply.WriteHeader(code)
				return reply.Result(), nil
			})})
			began := time.Now()
			var writes sync.WaitGroup
			for i := range 10 * urgentSlots {
				writes.Go(func() {
					_, _ = conn.Urgent().Do(t.Context(), Request{Method: http.MethodPatch, Path: fmt.Sprint("/", i)})
				})
			}
			writes.Wait()
			if took := time.Since(began); took != want {
				t.Errorf("ten rounds of writes that got a %d took %s, want %s", code, took, want)
			}
		})
	}
}

func TestAFleetsWritesDoNotPileUpAtAClusterThatIsMerelySlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip = slotPatience / 2
		conn := ConnectTo(&rest.Config{Host: "https://localhost", Transport: transportFunc(func(*http.Request) (*http.Response, error) {
			time.Sleep(roundTrip)
			return httptest.NewRecorder().Result(), nil
		})})
		began := time.Now()
		var writes sync.WaitGroup
		for range 10 * urgentSlots {
			writes.Go(func() { _, _ = conn.Urgent().Do(t.Context(), Request{Method: http.MethodPatch, Path: "/"}) })
		}
		writes.Wait()
		if took := time.Since(began); took != 10*roundTrip {
			t.Errorf("the writes took %s, and not ten rounds of %d", took, urgentSlots)
		}
	})
}
