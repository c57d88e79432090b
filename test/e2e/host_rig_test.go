package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/systemd"
)

const (
	hostUnit         = "kcm.service"
	hostManifestText = "apiVersion: v1\r\nkind: Pod\n# caf\xe9, and no final newline"

	// Dependents to follow coreTarget.
	hostDependents = "  dependents:\n"
	hostHeldUnit   = "  - {name: unit, systemdUnit: kcm.service, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}}\n"
	hostHeldPod    = "  - {name: pod, staticPod: $MANIFEST, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}}\n"
	hostHeldWeb    = "  - {name: web, workload: {kind: Deployment, namespace: $NS, name: web}, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}}\n"
)

// A hostRig is one control-plane host: a state directory, a manifest, a load balancer of its own and perhaps a systemd.
type hostRig struct {
	*coreRig
	stateDir, manifest string
	systemd            *systemd.Manager
	env                []string
}

func newHostRig(core *coreRig) *hostRig {
	core.t.Helper()
	r := &hostRig{coreRig: core, stateDir: filepath.Join(core.t.TempDir(), "state"), manifest: harness.File(core.t, "kcm.yaml", hostManifestText)}
	r.vars["MANIFEST"] = r.manifest
	return r
}

func hostParallel(t *testing.T) *hostRig {
	t.Helper()
	return newHostRig(coreParallel(t))
}

// hostAlone is for the restart of a silent controller, which the refused renewals of other tests would withhold.
func hostAlone(t *testing.T) *hostRig {
	t.Helper()
	return newHostRig(coreAlone(t))
}

// peer returns another host of the same cluster.
func (r *hostRig) peer() *hostRig {
	r.t.Helper()
	core := *r.coreRig
	core.balancer, core.vars = r.Proxy(), maps.Clone(r.vars)
	core.vars["EXTERNAL"] = r.Kubeconfig(r.user, core.balancer.URL)
	return newHostRig(&core)
}

// withUnit gives the host a systemd on which hostUnit runs.
func (r *hostRig) withUnit() *hostRig {
	r.t.Helper()
	r.systemd = systemd.Start(r.t)
	r.systemd.Service(hostUnit, systemd.Sleeper)
	r.env = r.systemd.Env()
	return r
}

func (r *hostRig) launch(text string, args ...string) *harness.Daemon {
	r.t.Helper()
	path, address := harness.File(r.t, "blackwatch.yaml", r.config(text)), harness.FreeAddress(r.t)
	args = append([]string{"run", "--config", path, "--listen", address, "--state-dir", r.stateDir}, args...)
	d := harness.Command{Args: args, Env: r.env}.Start(r.t, address)
	d.ConfigPath = path
	return d
}

// run starts the host's daemon, and waits until every probe is Up.
func (r *hostRig) run(text string, args ...string) *harness.Daemon {
	r.t.Helper()
	d := r.launch(text, args...)
	coreWaitAllUp(d)
	return d
}

func (r *hostRig) release(d *harness.Daemon, args ...string) {
	r.t.Helper()
	args = append([]string{"release", "--config", d.ConfigPath, "--state-dir", r.stateDir}, args...)
	if result := (harness.Command{Args: args, Env: r.env}).Run(r.t); result.Code != 0 {
		r.t.Fatalf("release: exit code %d\n%s", result.Code, result.Output())
	}
}

func (r *hostRig) parked() error {
	return hostOnlyFile(r.manifest, ".kcm.yaml.blackwatch-held", hostManifestText)
}

func (r *hostRig) restarting() error {
	return hostOnlyFile(r.manifest, ".kcm.yaml.blackwatch-restarting", hostManifestText)
}

func (r *hostRig) inPlace() error { return hostOnlyFile(r.manifest, "kcm.yaml", hostManifestText) }

// hostOnlyFile checks that the manifest's directory has one file, with this name and content.
func hostOnlyFile(manifest, name, content string) error {
	dir := filepath.Dir(manifest)
	paths, err := filepath.Glob(filepath.Join(dir, "*"))
	if want := []string{filepath.Join(dir, name)}; err != nil || !slices.Equal(paths, want) {
		return fmt.Errorf("manifests = %q, want %q", paths, want)
	}
	got, err := os.ReadFile(paths[0])
	if err == nil && string(got) != content {
		return fmt.Errorf("%s = %q, want %q", name, got, content)
	}
	return err
}

// ownRequests confines a webhook to the requests of the host's daemon.
func (r *hostRig) ownRequests() registrationv1.MatchCondition {
	return registrationv1.MatchCondition{Name: "ours", Expression: fmt.Sprintf("request.userInfo.username == %q", r.user.Name)}
}

func (r *hostRig) records() []string {
	r.t.Helper()
	paths, err := filepath.Glob(filepath.Join(r.stateDir, "records", "*.json"))
	harness.Must(r.t, err)
	return paths
}

func (r *hostRig) noRecords() error {
	if records := r.records(); len(records) > 0 {
		return fmt.Errorf("records = %q, want none", records)
	}
	return nil
}

// hostAll returns a check that every one of the checks passes.
func hostAll(checks ...func() error) func() error {
	return func() error {
		for _, check := range checks {
			if err := check(); err != nil {
				return err
			}
		}
		return nil
	}
}

// hostWaitMessage waits until a dependent's message has this text.
func hostWaitMessage(d *harness.Daemon, dependent, text string) {
	d.WaitStatus(func(s harness.Status) error {
		if got := s.Target("prod").Dependent(dependent).Message; !strings.Contains(got, text) {
			return fmt.Errorf("the message of %s is %q, want it to mention %q", dependent, got, text)
		}
		return nil
	})
}

// hostDetails is the part of the status that harness.Status leaves out.
type hostDetails struct {
	Leader bool `json:"leader"`
	Config struct {
		Error   string `json:"error"`
		Reloads int    `json:"reloads"`
	} `json:"config"`
	Targets []struct {
		Paused    string   `json:"paused"`
		CannotAct []string `json:"cannotAct"`
	} `json:"targets"`
}

func hostDetailsOf(t *testing.T, s harness.Status) (details hostDetails) {
	t.Helper()
	harness.Must(t, json.Unmarshal(s.Raw, &details))
	return details
}

func hostWaitDetails(t *testing.T, d *harness.Daemon, what string, ok func(hostDetails) bool) {
	t.Helper()
	d.WaitStatus(func(s harness.Status) error {
		if details := hostDetailsOf(t, s); !ok(details) {
			return fmt.Errorf("status = %+v, want %s", details, what)
		}
		return nil
	})
}
