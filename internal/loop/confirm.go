package loop

import (
	"cmp"
	"context"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// mostRenewals allows for an Intent that lapses while it is handed over, as at the very end of a leader's term.
const mostRenewals = 3

// ConfirmIntent is an actor's last step before a write. It fails if the latest Intent has lapsed and onLapse, which may
// be nil, does not renew it, or if current has ended. An actor ends current when it is given an Intent that differs.
func ConfirmIntent(current context.Context, latest func() model.Intent, onLapse func()) error {
	for renewals := 0; latest().Lapsed(time.Now()); renewals++ {
		if onLapse == nil || renewals == mostRenewals {
			return cmp.Or(current.Err(), model.ErrLapsed)
		}
		onLapse()
	}
	return current.Err()
}
