package probing

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/observe/diagnose"
	"github.com/blackwatch-dev/blackwatch/probe"
)

func TestCheckEndsARenewalOnceTheWebhooksAreNamed(t *testing.T) {
	const chainOfHangs = 30 * time.Second
	for name, tc := range map[string]struct {
		webhooksTake time.Duration
		culprits     []string
		want         time.Duration
	}{
		"named late":          {10 * time.Second, []string{"gate"}, 11 * time.Second},
		"named within budget": {time.Second, []string{"gate"}, 6 * time.Second},
		"not named":           {time.Second, nil, chainOfHangs},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				taking := func(d time.Duration) probe.Probe {
					return diagnose.Func(func(ctx context.Context) probe.Result {
						loop.Sleep(ctx, d)
						return probe.Result{Culprits: tc.culprits}
					})
				}
				webhooks := &probeState{Probe: taking(tc.webhooksTake), spec: &config.Probe{Webhooks: &config.WebhooksProbe{}}}
				renewal := &probeState{Probe: taking(chainOfHangs), spec: &config.Probe{LeaseRenewal: &config.LeaseRenewalProbe{Budget: 5 * time.Second}}}
				hurryRenewals([]*probeState{webhooks, renewal})

				began := time.Now()
				go webhooks.Probe.Probe(t.Context())
				renewal.Probe.Probe(t.Context())
				if took := time.Since(began); took != tc.want {
					t.Errorf("the renewal ended after %s of virtual time, want %s", took, tc.want)
				}
			})
		})
	}
}
