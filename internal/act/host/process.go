package host

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/observe/running"
)

const (
	// replaceTimeout outlasts a kubelet that is busy for a minute, and then a wedged process's default grace period.
	replaceTimeout = 2 * time.Minute
	processPoll    = 200 * time.Millisecond
)

// process is what can be seen of a static pod's process, by the socket on its health port.
type process struct {
	// unseen says why nothing can.
	unseen string
	health running.HealthPort
	// socket is zero while there is no process, and since is when we first saw it so with the manifest where it is.
	socket  running.Listener
	inPlace bool
	since   time.Time
	// answered is set once this socket has passed the manifest's probe.
	answered bool
}

func (p process) runs() bool { return p.socket != running.Listener{} }

// process looks at the process of the manifest's newest copy.
func (m manifest) process() process {
	now := process{inPlace: m.inPlace, since: time.Now()}
	err := running.ErrNoHealthPort
	if copies := m.copies(); len(copies) > 0 {
		var text []byte
		if text, err = os.ReadFile(copies[0]); err == nil {
			now.health, err = running.ReadHealthPort(text, running.IsOwnAddress)
		}
	}
	if err == nil {
		now.socket, err = now.health.Listener()
	}
	if err != nil {
		return process{unseen: "its process is unseen, since " + err.Error()}
	}

	m.host.mu.Lock()
	defer m.host.mu.Unlock()
	if last, ok := m.host.processes[m.path]; ok && last.socket == now.socket && (now.runs() || last.inPlace == now.inPlace) {
		now.since, now.answered = last.since, last.answered
	}
	m.host.processes[m.path] = now
	return now
}

// answeringProcess is process, with the probe made if this one has yet to pass it. One that has passed is not asked
// again, so that no hold waits for a process that has since become wedged.
func (m manifest) answeringProcess(ctx context.Context) process {
	p := m.process()
	if m.inPlace && p.runs() && !p.answered && p.health.Answers(ctx, p.socket) {
		p.answered = true
		m.host.mu.Lock()
		defer m.host.mu.Unlock()
		m.host.processes[m.path] = p
	}
	return p
}

// awaitSuccessor watches a restart whose manifest is back. It says what was seen if that is less than a restart.
func (p *staticPod) awaitSuccessor(ctx context.Context, old process) (outcome string, err error) {
	parked := fmt.Sprintf("parked %s to restart it and put it back", p)
	if old.unseen != "" {
		return fmt.Sprintf("%s (%s)", parked, old.unseen), nil
	}
	for deadline := time.Now().Add(replaceTimeout); ; {
		m, err := p.look()
		if err != nil {
			return "", err
		}
		switch now, late := m.process(), time.Now().After(deadline); {
		case now.runs() && now.socket != old.socket:
			return "", nil
		case m.isHeld():
			return parked + " (a hold took over before a new process was seen)", nil
		case late && now.runs():
			return "", fmt.Errorf("its manifest was parked and put back, but after %s the old process still listens on %s: is the kubelet running?", replaceTimeout, now.socket.Address)
		case late:
			return "", fmt.Errorf("its manifest was parked and put back, but after %s no new process listens on port %d: the kubelet may be backing off", replaceTimeout, old.health.Port)
		}
		if !loop.Sleep(ctx, processPoll) {
			return parked + " (we stopped before a new process was seen)", nil // the kubelet goes on without us
		}
	}
}
