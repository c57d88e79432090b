package expiry

import (
	"crypto/x509"
	"slices"
	"testing"
	"time"
)

func TestWarnings(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	const name = "the apiserver's serving certificate "
	for _, test := range []struct {
		life, left time.Duration
		want       []string
	}{
		{365 * day, 31 * day, nil},
		{365 * day, 29 * day, []string{name + "expires on 2026-03-30 12:00 UTC"}},
		{365 * day, -day, []string{name + "expired on 2026-02-28 12:00 UTC"}},
		{2 * day, 2 * day, []string{name + "expires on 2026-03-03 12:00 UTC"}},
		{day, 3 * time.Hour, nil},
		{day, 2 * time.Hour, []string{name + "expires on 2026-03-01 14:00 UTC"}},
	} {
		ends := now.Add(test.left)
		chain := []*x509.Certificate{{NotAfter: now.AddDate(9, 0, 0)}, {NotBefore: ends.Add(-test.life), NotAfter: ends}}
		if got := Warnings(OfServer(chain, now), now); !slices.Equal(got, test.want) {
			t.Errorf("with %s of %s left: %q, want %q", test.left, test.life, got, test.want)
		}
	}
}
