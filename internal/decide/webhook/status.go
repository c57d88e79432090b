package webhook

// Health is what is known of a webhook.
type Health int

// The kinds of health.
const (
	NotExercised Health = iota
	Alive
	Suspect // it or another on the same request hangs, and they fail open
	Broken
)

// A Fault is the way in which a webhook is broken.
type Fault int

// The faults.
const (
	Failing Fault = iota // calls fail, and nothing says how
	Refused
	Hanging
	BadTLS
	NoService
	NoEndpoints
	Unreachable
	BadReply
	NoTunnel // the apiserver cannot get into the cluster
)

// A Status is how one webhook fares.
type Status struct {
	Hook   *Hook
	Health Health
	Fault  Fault // if Broken
	// Detail says how it is broken, or why it was not exercised. It may quote the cluster.
	Detail string
	// Unsure is set if it is Broken only in that a call failed under its name, which other webhooks have too.
	Unsure bool
	// Idle is set if it is Broken, but nothing is known to need it.
	Idle bool
	// Scope is what passes through it, if it is Broken.
	Scope Scope
	// Risk says how it could black-hole the cluster, however well it works now.
	Risk string
	// Hidden is set if it was not exercised because another webhook answered first, and Unreached if no request of ours
	// is known to have come its way at all.
	Hidden, Unreached bool
}

// knowledge is what has been learnt of one webhook so far.
type knowledge struct {
	Status
	// position is its place in the order of calling.
	position int
	// passed is set once a request has surely been through the webhook, or past it if it fails open.
	passed bool
	// quick is set if one of those took less than its timeout.
	quick bool
	// hiddenBy is a webhook whose refusal stood in the way.
	hiddenBy *Hook
}

func (k *knowledge) surelyBroken() bool { return k.Health == Broken && !k.Unsure }

func (k *knowledge) settled() bool { return k.Health == Alive || k.surelyBroken() }

// vague reports whether we have yet to learn if the webhook is broken, or how.
func (k *knowledge) vague() bool { return !k.settled() || k.Health == Broken && k.Fault == Failing }

// hides reports whether a refusal by this webhook can keep us from learning how another fares.
func (k *knowledge) hides(other *knowledge) bool {
	return k != other && (k.position < other.position || k.isCalledWith(other))
}

// isCalledWith is true of validating webhooks, which the apiserver calls side by side.
func (k *knowledge) isCalledWith(other *knowledge) bool {
	return k.Hook.Phase == Validating && other.Hook.Phase == Validating
}

// conclude gives the most telling reason for a webhook that was not exercised.
func (k *knowledge) conclude(noCounters error) Status {
	s := k.Status
	switch {
	case s.Health != NotExercised:
	case k.passed && noCounters != nil:
		s.Detail = "it fails open, so only the apiserver's metrics can vouch for it: " + noCounters.Error()
	case k.passed:
		s.Detail = "it fails open, and the apiserver's metrics do not show its calls"
	case k.hiddenBy != nil:
		s.Hidden, s.Detail = true, "it is hidden behind "+k.hiddenBy.String()
	default:
		s.Unreached = true
	}
	return s
}
