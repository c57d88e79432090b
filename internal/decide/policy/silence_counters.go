package policy

// Counters are what one apiserver has counted of everyone's requests, since it started or since an earlier reading.
// The probes of a target share a reading, so it is never changed.
type Counters struct {
	// Started tells one apiserver process from another.
	Started float64

	Writes, FailedWrites float64 // to etcd
	DatabaseBytes        float64
	// A Lease is small, so a slow request for one is etcd's fault rather than its own.
	LeaseRequests, SlowLeaseRequests   float64
	DeniedLeaseWrites, ThrottledLeases float64
	FailedLeaseWrites                  float64 // with a 5xx, as behind a dead webhook
	Certificates, Expired              float64 // that clients have shown

	// Denials and Deniers are by the denier's name.
	Denials map[string]float64
	Deniers map[string]Denier
	Levels  map[string]PriorityLevel
}

// SlowBucket is the bound of etcd's histogram that is nearest below the 5 s after which controllers give up.
const SlowBucket = "4"

// A PriorityLevel is one of API Priority and Fairness. Its seats and its queue are as of the reading.
type PriorityLevel struct {
	Dispatched             float64
	Rejected               map[string]float64 // by FlowSchema
	Seats, Taken, Queueing float64
}

func (l PriorityLevel) rejections() (sum float64) {
	for _, n := range l.Rejected {
		sum += n
	}
	return sum
}

func (l PriorityLevel) full() bool { return l.Queueing > 0 || l.Seats > 0 && l.Taken >= l.Seats }

// refusedLeases counts the requests for Leases that were refused, in whatever way. It does not tell whose they were.
func (c *Counters) refusedLeases() float64 {
	return c.DeniedLeaseWrites + c.FailedLeaseWrites + c.ThrottledLeases
}

// since returns what was counted after an earlier reading, or nil unless both are of the same process.
func (c *Counters) since(before *Counters) *Counters {
	if c == nil || before == nil || c.Started != before.Started {
		return nil
	}
	rise := *c
	rise.Writes -= before.Writes
	rise.FailedWrites -= before.FailedWrites
	rise.LeaseRequests -= before.LeaseRequests
	rise.SlowLeaseRequests -= before.SlowLeaseRequests
	rise.DeniedLeaseWrites -= before.DeniedLeaseWrites
	rise.ThrottledLeases -= before.ThrottledLeases
	rise.FailedLeaseWrites -= before.FailedLeaseWrites
	rise.Certificates -= before.Certificates
	rise.Expired -= before.Expired
	rise.Denials = risenCounts(c.Denials, before.Denials)
	rise.Levels = map[string]PriorityLevel{}
	for name, level := range c.Levels {
		level.Dispatched -= before.Levels[name].Dispatched
		level.Rejected = risenCounts(level.Rejected, before.Levels[name].Rejected)
		rise.Levels[name] = level
	}
	return &rise
}

func risenCounts(now, before map[string]float64) map[string]float64 {
	rises := map[string]float64{}
	for key, n := range now {
		if n > before[key] {
			rises[key] = n - before[key]
		}
	}
	return rises
}
