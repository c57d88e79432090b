package remedy

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

const (
	// reviewTimeout is short, since an access review waits for any webhook that hangs.
	reviewTimeout = 2 * time.Second
	// refusalPause is how long a request that was refused is not sent again.
	refusalPause = 10 * time.Minute
)

var errNotGranted = errors.New("not permitted")

// optionalGrants makes requests that the config gives no reason to have granted, without filling an audit log with
// refusals. It is for one goroutine at a time.
type optionalGrants struct {
	cluster   *kube.Connection
	refusedAt map[kube.Access]time.Time
}

func newOptionalGrants(cluster *kube.Connection) *optionalGrants {
	return &optionalGrants{cluster: cluster, refusedAt: map[kube.Access]time.Time{}}
}

// try sends a request unless we are known to lack one of its needs. Then it returns errNotGranted.
func (g *optionalGrants) try(ctx context.Context, request func() error, needs ...kube.Access) error {
	notGranted := func(need kube.Access) error { return fmt.Errorf("%w: grant %s", errNotGranted, need) }
	for _, need := range needs {
		if time.Since(g.refusedAt[need]) < refusalPause {
			return notGranted(need)
		}
		allowed, err := g.review(ctx, need)
		if err != nil && !webhookMayExplain(err) {
			return err
		}
		// A dead webhook takes access reviews with it, just when there may be a bypass. Only the request can tell then.
		if err != nil {
			break
		}
		if !allowed {
			return notGranted(need)
		}
	}
	err := request()
	if admission.NotGranted(err) && !errors.Is(err, kube.ErrStarting) {
		g.refusedAt[needs[0]] = time.Now()
		return notGranted(needs[0])
	}
	return err
}

func (g *optionalGrants) review(ctx context.Context, need kube.Access) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	return g.cluster.Permitted(ctx, need)
}

func webhookMayExplain(err error) bool {
	_, failed := admission.FailedCall(err)
	_, denied := admission.Denial(err)
	return failed || denied || errors.Is(err, context.DeadlineExceeded) || apierrors.IsTimeout(err)
}
