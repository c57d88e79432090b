package harness

import (
	"context"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
)

// Patience is how long anything is waited for. Only a failing test uses it up.
const Patience = 90 * time.Second

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until check returns nil, or ends the test with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	Must(t, controlplane.Poll(context.Background(), Patience, func(context.Context) error { return check() }))
}

// Consistently calls check throughout the duration, and ends the test at its first error.
func Consistently(t testing.TB, duration time.Duration, check func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		elapsed := time.Since(began)
		if err := check(); err != nil {
			t.Fatalf("after %s of %s: %v", elapsed.Round(time.Millisecond), duration, err)
		}
		if elapsed >= duration {
			return
		}
	}
}
