package loop

import (
	"context"
	"sync"
	"time"
)

// A Pulse beats each pulsePeriod. A beat that is late by longestStandstill shows that the process stood still.
const pulsePeriod, longestStandstill = time.Second, 3 * time.Second

// A Pulse notices that the process was paused or starved, or its machine suspended, also while all else in it slept.
// The zero value is ready.
type Pulse struct {
	mu            sync.Mutex
	last, resumed time.Time
	// lastWall is last by the wall clock. Only that runs on while the machine is suspended.
	lastWall time.Time
}

// Beat is for [Repeat].
func (p *Pulse) Beat(context.Context) time.Duration {
	p.Resumed()
	return pulsePeriod
}

// Resumed returns when the latest standstill ended, or zero. It is right whichever goroutine is thawed first.
func (p *Pulse) Resumed() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.beat(now, now.Round(0))
	return p.resumed
}

// beat takes a wall clock that is set forward for a standstill too, which costs only one more look.
func (p *Pulse) beat(now, wall time.Time) {
	if gap := max(now.Sub(p.last), wall.Sub(p.lastWall)); !p.last.IsZero() && gap > pulsePeriod+longestStandstill {
		p.resumed = now
	}
	p.last, p.lastWall = now, wall
}
