package host

import (
	"context"
	"os"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/observe/running"
)

// timesOut reports whether the process leaves its manifest's probe unanswered. One that answers with an error is alive,
// and may only be waiting for the apiserver.
func (p process) timesOut(ctx context.Context) bool {
	began := time.Now()
	passed := p.health.Answers(ctx, p.socket)
	return !passed && time.Since(began) >= running.AnswerTimeout
}

// onThisHost returns a restarter.Candidate's Processes for one that runs here.
func onThisHost(started time.Time) map[string]time.Time {
	hostname, err := os.Hostname()
	if err != nil {
		return nil
	}
	return map[string]time.Time{hostname: started}
}
