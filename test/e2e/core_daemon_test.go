package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestDaemonStartsWhileTheAPIServerIsDown(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.Endpoints("database", 1, 0)
	r.vars["INTERNAL"] = r.vars["EXTERNAL"]
	r.balancer.Set(controlplane.Refuse)
	d := harness.Start(t, r.config(coreTarget+coreDatabaseProbe+coreHeld("load-balancer, database", "web")))

	d.WaitProbe("prod", "apiserver", "Black")
	d.WaitProbe("prod", "database", "Unknown")
	d.WaitReady() // or its status would be out of reach just when it is needed
	if code, body := d.Get("/healthz"); code != http.StatusOK {
		t.Errorf("/healthz = %d %s, want 200", code, body)
	}

	r.balancer.Set(controlplane.Pass)
	coreWaitAllUp(d)
	harness.Must(t, r.scaled()())
	r.loseDatabase(d)
	r.WaitReplicas("web", 0)
}

func TestDaemonStopsCleanlyWhileRequestsHang(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 3)
			r.Endpoints("database", 1, 0)
			r.vars["INTERNAL"] = r.vars["EXTERNAL"]
			patient := strings.Replace(coreTarget, "timeout: 5s", "timeout: 1m", 1)
			d := r.start("leaderElection: {namespace: $NS, name: blackwatch}" + patient + coreDatabaseProbe + coreHeld("database", "web"))
			r.loseDatabase(d)
			r.WaitReplicas("web", 0) // so it leads

			r.balancer.Set(controlplane.Hang)
			accepted := r.balancer.Accepted()
			harness.Eventually(t, func() error {
				if r.balancer.Accepted() == accepted {
					return fmt.Errorf("no connection is hanging after %d that passed", accepted)
				}
				return nil
			})
			began := time.Now()
			d.Signal(signal)
			if code, took := d.Wait(), time.Since(began); code != 0 || took > 5*time.Second {
				t.Errorf("ended with code %d after %s, want 0 within 5s", code, took)
			}
		})
	}
}

func TestLogsChangesAndNotTicks(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	d := r.start(coreTarget + coreHeld("load-balancer", "web"))
	// Some lines may trail the status by a moment; a line a round would never pause this long.
	fallsSilent := func() {
		t.Helper()
		logs, changed := d.Logs(), time.Now()
		harness.Eventually(t, func() error {
			if now := d.Logs(); now != logs {
				logs, changed = now, time.Now()
			}
			if time.Since(changed) < coreQuiet {
				return fmt.Errorf("the log keeps growing: %d bytes", len(logs))
			}
			return nil
		})
	}
	fallsSilent()
	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")
	fallsSilent()
	if len(d.LogLines("load-balancer", "Black")) == 0 {
		t.Error("the change to Black is not in the log")
	}
}

func TestJSONLogsHaveNothingElseAndNoCredential(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.Endpoints("database", 1, 0)
	path := r.Proxy()
	r.vars["INTERNAL"] = r.Kubeconfig(r.user, path.URL)
	d := r.start("leaderElection: {namespace: $NS, name: blackwatch}"+coreTarget+coreDatabaseProbe+coreHeld("load-balancer", "web"), "--log-format=json")
	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")
	path.Set(controlplane.Refuse) // client-go has its own things to say about this
	d.WaitProbe("prod", "apiserver", "Black")
	status := d.Status()
	d.Stop()

	for _, line := range d.LogLines() {
		var entry struct{ Level, Msg, Time string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Level == "" || entry.Msg == "" || entry.Time == "" {
			t.Errorf("log line %q is not JSON with a level, a message and a time", line)
		}
	}
	if len(d.LogLines("prod", "web")) == 0 {
		t.Error("the hold is not in the log")
	}
	if strings.Contains(d.Logs()+string(status.Raw), r.user.Token) {
		t.Error("the token is in the log or the status")
	}
}

func TestDaemonRefusesAnAddressInUse(t *testing.T) {
	r := coreParallel(t)
	d := r.start(coreTarget)
	result := harness.Run(t, "run", "--config", d.ConfigPath, "--listen", d.Address)
	if result.Code == 0 {
		t.Error("exit code = 0, want a failure")
	}
	coreWantText(t, "error", result.Stderr, d.Address)
}

func TestVersionNamesTheProgram(t *testing.T) {
	t.Parallel()
	if fields := strings.Fields(harness.MustRun(t, "version").Stdout); len(fields) < 2 || fields[0] != "blackwatch" {
		t.Errorf("output = %q, want blackwatch and its version", fields)
	}
}
