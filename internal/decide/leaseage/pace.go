package leaseage

import "time"

// LongBlind reports whether it is plain that the apiserver is away: the threshold will start afresh anyway.
func (t *Tracker) LongBlind(now time.Time) bool {
	return !t.blindSince.IsZero() && now.Sub(t.blindSince) > t.Threshold/2
}

// RetryAt returns when to read again after a failure. The sooner the end of a blind spell is seen, the less it delays
// a hold. The jitter is a random number from 0 to 1.
func (t *Tracker) RetryAt(now time.Time, throttled bool, jitter float64) time.Time {
	blind := now.Sub(t.blindSince)
	pause := min(blind/10, t.Threshold/6)
	if throttled {
		// One look in three is sent, so the reads come to be nearly a threshold apart. Any further, and a hold could be late.
		pause = min(blind/3, t.Threshold/4)
	}
	return now.Add(lengthen(pause, jitter/5))
}

// PollAt returns when to read again while waiting for renewals to start. The jitter, from 0 to 1, breaks up a fleet that
// went Black in one instant. Slow replies lengthen the pause, so that polls do not crowd out the holds.
func (t *Tracker) PollAt(now time.Time, jitter float64) time.Time {
	pause := max(min(t.Threshold/20, 1500*time.Millisecond), min(5*t.latency, t.Threshold/6))
	return now.Add(lengthen(pause, jitter))
}

func lengthen(pause time.Duration, share float64) time.Duration {
	return pause + time.Duration(share*float64(pause))
}
