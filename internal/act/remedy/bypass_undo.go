package remedy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// undo takes the listed webhooks' bypasses off. With evenIfNone it records until where there is no bypass too.
func (b *bypass) undo(ctx context.Context, until time.Time, evenIfNone bool) error {
	if len(b.names()) == 0 {
		return nil
	}
	release := policy.BypassRelease{Instance: b.Instance, Until: until, EvenIfNone: evenIfNone}
	return b.clear(ctx, releasedUntil(until), func(webhook string, have policy.Bypass) policy.Bypass {
		return release.Leaves(have, b.listed(webhook), time.Now())
	})
}

func (b *bypass) leave(ctx context.Context, next config.Target) error {
	if !slices.ContainsFunc(b.names(), func(webhook string) bool { return !listsWebhook(next.WebhookBypass, webhook) }) {
		return nil
	}
	return b.removeOutside(ctx, next.WebhookBypass)
}

// forgetEnded removes this instance's bypasses whose time is over, and the records that would bar new ones.
func (b *bypass) forgetEnded(ctx context.Context) error {
	return b.clear(ctx, "it was left by an earlier run, and its time is over", func(_ string, have policy.Bypass) policy.Bypass {
		return have.Afresh(b.Instance, b.spec.MaxDuration, time.Now())
	})
}

func coverBypasses(spec *config.Target, other config.Target) {
	if other.WebhookBypass == nil {
		return
	}
	if spec.WebhookBypass == nil {
		spec.WebhookBypass = &config.WebhookBypass{}
	}
	spec.WebhookBypass.Webhooks = append(spec.WebhookBypass.Webhooks, other.WebhookBypass.Webhooks...)
}

func listsWebhook(spec *config.WebhookBypass, webhook string) bool {
	return spec != nil && slices.Contains(spec.Webhooks, webhook)
}

// removeOutside removes this instance's bypasses of webhooks that claimed does not name.
func (b *bypass) removeOutside(ctx context.Context, claimed *config.WebhookBypass) error {
	return b.clear(ctx, "webhookBypass no longer names it", func(webhook string, have policy.Bypass) policy.Bypass {
		if listsWebhook(claimed, webhook) {
			return have
		}
		return have.Unclaimed(b.Instance)
	})
}

// clear gives every webhook the standing that want returns, and starts over if a configuration changes meanwhile.
func (b *bypass) clear(ctx context.Context, why string, want func(webhook string, have policy.Bypass) policy.Bypass) error {
	for attempt := 0; ; attempt++ {
		configurations, err := b.list(ctx)
		errs, conflict := []error{err}, false
		for _, c := range configurations {
			plans := map[string]policy.BypassPlan{}
			for name, have := range c.standings() {
				if b.listed(name) || !b.ListedOnly {
					have = want(name, have)
				}
				plans[name] = policy.BypassPlan{Bypass: have, Why: why}
			}
			if err := b.apply(ctx, c, plans); err != nil && !apierrors.IsNotFound(err) {
				errs, conflict = append(errs, fmt.Errorf("cannot patch %s: %w", c, describedError{err})), conflict || apierrors.IsConflict(err)
			}
		}
		if err := errors.Join(errs...); err == nil {
			return nil
		} else if !conflict || attempt == conflictRetries {
			return fmt.Errorf("remove webhook bypasses: %w", err)
		}
	}
}

// describedError puts a request's error in plain words, and keeps it.
type describedError struct{ error }

func (e describedError) Error() string { return kube.Describe(e.error) }
func (e describedError) Unwrap() error { return e.error }
