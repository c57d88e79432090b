package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const (
	// remedyQuiet is how long a test watches for what must not happen. It covers a look for new zombies.
	remedyQuiet = 4 * time.Second

	remedyTarget = `
targets:
- name: prod
  internal: {kubeconfig: $KUBECONFIG}
  interval: 500ms
  timeout: 10s
  initialDelay: 0s
  failureThreshold: 2
  probes:
`
	remedyMaintenance = "  maintenance: [{schedule: '* * * * *', duration: 1h}]\n"
)

// A remedyRig is a cluster, the user that the daemon runs as, and the values of $NAME in its configs.
type remedyRig struct {
	*harness.Cluster
	t    *testing.T
	user *controlplane.User
	vars map[string]string
}

func newRemedyRig(t *testing.T, c *harness.Cluster) *remedyRig {
	t.Helper()
	r := &remedyRig{Cluster: c, t: t, vars: map[string]string{"NS": c.Namespace}}
	r.runAs(c.User(controlplane.Everything()))
	return r
}

func (r *remedyRig) runAs(user *controlplane.User) {
	r.t.Helper()
	r.user, r.vars["KUBECONFIG"] = user, r.Kubeconfig(user, r.URL)
}

func (r *remedyRig) config(text string) string {
	return harness.Config("%s", os.Expand(remedyTarget+text, func(name string) string { return r.vars[name] }))
}

// start runs a daemon with an identity of its own.
func (r *remedyRig) start(text string, args ...string) *harness.Daemon {
	r.t.Helper()
	return harness.Start(r.t, r.config(text), append(args, "--state-dir", r.t.TempDir())...)
}

func (r *remedyRig) release(configPath, keepOff string) {
	r.t.Helper()
	if result := harness.Run(r.t, "release", "--config", configPath, "--for", keepOff); result.Code != 0 {
		r.t.Fatalf("release exited with %d: %s%s", result.Code, result.Stdout, result.Stderr)
	}
}

// writes returns the daemon's writes to anything but Leases and Events.
func (r *remedyRig) writes() []controlplane.Request {
	r.t.Helper()
	return r.Audit(r.user, func(request controlplane.Request) bool {
		return request.Write() && request.Resource != "leases" && request.Resource != "events"
	})
}

func (r *remedyRig) wroteNothing() error {
	if writes := r.writes(); len(writes) > 0 {
		return fmt.Errorf("the daemon wrote: %v", writes)
	}
	return nil
}

// remedyStatus is the remedies' part of a target's status.
type remedyStatus struct {
	Zombies  struct{ Marked int }
	Bypasses []remedyBypassStatus
	Actions  []struct{ Action, Outcome, Message string }
}

type remedyBypassStatus struct {
	Webhook string
	Active  bool
}

func remedyWait(d *harness.Daemon, check func(remedyStatus) bool) {
	d.WaitStatus(func(s harness.Status) error {
		var document struct{ Targets []remedyStatus }
		if err := json.Unmarshal(s.Raw, &document); err != nil {
			return err
		}
		if len(document.Targets) != 1 || !check(document.Targets[0]) {
			return fmt.Errorf("not the wanted remedies: %+v", document.Targets)
		}
		return nil
	})
}

// remedyWaitAction waits until both the status and the log tell of an action.
func remedyWaitAction(d *harness.Daemon, action, outcome, mention string) {
	remedyWait(d, func(s remedyStatus) bool {
		for _, a := range s.Actions {
			if a.Action == action && a.Outcome == outcome && strings.Contains(a.Message, mention) {
				return true
			}
		}
		return false
	})
	d.WaitLog(mention)
}
