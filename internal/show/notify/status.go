package notify

import (
	"fmt"
	"slices"
	"sync"

	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

// Status says how the receivers fare. The zero value is ready for use.
type Status struct {
	mu        sync.Mutex
	receivers []report.Receiver
}

// Receivers returns them in the order of the config.
func (s *Status) Receivers() []report.Receiver {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.receivers)
}

func (s *Status) reset(receivers int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.receivers = nil
	for i := range receivers {
		s.receivers = append(s.receivers, report.Receiver{Name: receiverName(i)})
	}
}

func (s *Status) set(i int, failure string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.receivers[i].Error = failure
}

func receiverName(i int) string { return fmt.Sprintf("notify[%d]", i) }
