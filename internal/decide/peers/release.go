package peers

import (
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// requestLife is the least time that a peer has to carry out a release. `release --for 0` would otherwise give it none.
const requestLife = time.Minute

// RequestExpiry returns until when a peer may carry out a release that is asked for now, and keeps holds off for keepOff.
func RequestExpiry(keepOff time.Duration, now time.Time) time.Time {
	return now.Add(max(keepOff, requestLife)).UTC()
}

// MayCarryOut reports whether a request is still to be met. One that has expired is left where it is: our clock may be
// ahead, and whoever waits for it to go would take that for a release.
func MayCarryOut(request model.ReleaseRequest, now time.Time) bool {
	return !now.After(request.Expires)
}
