package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/gardener"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const (
	gardenerKCM, gardenerMCM, gardenerCA = gardener.ControllerManager, gardener.MachineController, gardener.Autoscaler

	gardenerGrace     = 8 * time.Second
	gardenerThreshold = gardenerGrace * 3 / 4
)

// gardenerQuickConfig is Gardener's own prober config with shorter waits.
func gardenerQuickConfig() string {
	return strings.NewReplacer("probeInterval: 30s", "probeInterval: 1s\ninitialDelay: 0s", "initialDelay: 30s", "initialDelay: 3s").
		Replace(gardener.ProberConfig)
}

// gardenerTogether runs subtests at once. With t.Parallel they could queue behind tests that are
// waiting for the private control plane which their parent holds.
func gardenerTogether[R any](t *testing.T, rig R, cases map[string]func(*testing.T, R)) {
	var running sync.WaitGroup
	for name, test := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, rig) }) })
	}
	running.Wait()
}

// A gardenerSeed has Gardener's resources, and identities with exactly Gardener's grants.
type gardenerSeed struct {
	*gardener.Seed
	cluster *harness.Cluster
	// prober is the one that the shoots' checks ask.
	prober *harness.Daemon
}

func newGardenerSeed(t *testing.T) *gardenerSeed {
	t.Helper()
	c := harness.Private(t)
	seed, err := gardener.NewSeed(t.Context(), c.ControlPlane)
	harness.Must(t, err)
	return &gardenerSeed{Seed: seed, cluster: c}
}

// gardenerStart runs prober or weeder with its three ports on loopback.
func gardenerStart(t *testing.T, args []string, more ...string) *harness.Daemon {
	t.Helper()
	address := harness.FreeAddress(t)
	ports := []string{"--metrics-bind-addr=" + address, "--health-bind-addr=" + harness.FreeAddress(t), "--pprof-bind-addr=" + harness.FreeAddress(t)}
	return harness.Command{Args: slices.Concat(args, ports, more)}.Start(t, address)
}

func (s *gardenerSeed) startProber(t *testing.T, config string, more ...string) *harness.Daemon {
	t.Helper()
	return gardenerStart(t, gardener.ProberArgs(harness.File(t, "dep-config.yaml", config), s.cluster.Kubeconfig(s.Prober, s.cluster.URL)), more...)
}

func (s *gardenerSeed) startWeeder(t *testing.T, config string, more ...string) *harness.Daemon {
	t.Helper()
	return gardenerStart(t, gardener.WeederArgs(harness.File(t, "dep-config.yaml", config), s.cluster.Kubeconfig(s.Weeder, s.cluster.URL)), more...)
}

// gardenerNoneRefused also fails if the user asked for nothing, which would make the check empty.
func gardenerNoneRefused(t *testing.T, c *harness.Cluster, user *controlplane.User) {
	t.Helper()
	if len(c.Audit(user, nil)) == 0 {
		t.Errorf("%s made no request", user.Name)
	}
	if refused := c.Audit(user, controlplane.Request.Refused); len(refused) > 0 {
		t.Errorf("%d requests of %s were refused, first %s", len(refused), user.Name, refused[0])
	}
}

// A gardenerShoot is one shoot with kubelets of its own: the other nodes have no Machine in its namespace.
type gardenerShoot struct {
	*coreRig
	seed     *gardenerSeed
	kubelets *controlplane.Kubelets
	token    *controlplane.User
}

func (s *gardenerSeed) shoot(t *testing.T, nodes controlplane.KubeletOptions) *gardenerShoot {
	t.Helper()
	c := s.cluster.Sub(t)
	c.Workloads()
	nodes.Period = cmp.Or(nodes.Period, time.Second)
	shoot := &gardenerShoot{coreRig: &coreRig{Cluster: c, t: t}, seed: s, kubelets: c.Kubelets(nodes)}
	var err error
	shoot.token, err = s.AddShoot(t.Context(), gardener.Shoot{Namespace: c.Namespace, Nodes: shoot.kubelets.Names, Grace: gardenerGrace})
	harness.Must(t, err)
	return shoot
}

// healthyShoot returns a shoot of three nodes that the prober has seen Up.
func (s *gardenerSeed) healthyShoot(t *testing.T) *gardenerShoot {
	t.Helper()
	shoot := s.shoot(t, controlplane.KubeletOptions{})
	harness.Eventually(t, shoot.kubeletsAre("Up"))
	return shoot
}

// heldShoot returns a shoot whose kubelets are cut off and whose three controllers are held.
func (s *gardenerSeed) heldShoot(t *testing.T) *gardenerShoot {
	t.Helper()
	shoot := s.healthyShoot(t)
	shoot.kubelets.CutOff()
	harness.Eventually(t, shoot.held(gardenerKCM, gardenerMCM, gardenerCA))
	return shoot
}

func (s *gardenerShoot) patch(json string) {
	s.t.Helper()
	harness.Must(s.t, s.seed.PatchShoot(s.t.Context(), s.Namespace, json))
}

// fleetReport has the fields of /status that only fleets' tests read.
type fleetReport struct {
	Leader             bool
	Watches            int
	Problems, Warnings []string
	Targets            []fleetTarget
}

type fleetTarget struct {
	harness.Target
	Namespace, Paused string
	CanAct            bool
	CannotAct         []string
}

// fleetCheck returns a check of a daemon's report. Unlike the daemon's own methods, it suits any test's goroutine.
func fleetCheck(t *testing.T, d *harness.Daemon, check func(fleetReport) error) func() error {
	return func() error {
		status, err := harness.FetchStatus(t.Context(), d.Address)
		if err != nil {
			return err
		}
		var report fleetReport
		if err := json.Unmarshal(status.Raw, &report); err != nil {
			return err
		}
		return check(report)
	}
}

// fleetTargetIn returns a check of every target in a namespace, of which there must be one at least.
func fleetTargetIn(t *testing.T, d *harness.Daemon, namespace string, check func(fleetTarget) error) func() error {
	return fleetCheck(t, d, func(report fleetReport) error {
		var errs []error
		for _, target := range report.Targets {
			if target.Namespace == namespace {
				errs = append(errs, check(target))
			}
		}
		if len(errs) == 0 {
			return fmt.Errorf("no target in %s; problems: %q", namespace, report.Problems)
		}
		return errors.Join(errs...)
	})
}

// probesAre checks every probe of a kind, of which there must be one at least.
func (f fleetTarget) probesAre(kind, state string) error {
	err := fmt.Errorf("%s has no %s probe", f.Name, kind)
	for _, probe := range f.Probes {
		if probe.Kind == kind {
			if err = nil; probe.State != state {
				return fmt.Errorf("%s of %s is %s (%s), want %s", probe.Name, f.Name, probe.State, probe.Message, state)
			}
		}
	}
	return err
}

func fleetMentions(what string, texts []string, part string) error {
	if !strings.Contains(strings.Join(texts, "\n"), part) {
		return fmt.Errorf("%s = %q, want a mention of %q", what, texts, part)
	}
	return nil
}

func (s *gardenerShoot) reported(check func(fleetTarget) error) func() error {
	return fleetTargetIn(s.t, s.seed.prober, s.Namespace, check)
}

func (s *gardenerShoot) kubeletsAre(state string) func() error {
	return s.reported(func(target fleetTarget) error { return target.probesAre("nodeLeases", state) })
}

func (s *gardenerShoot) paused(reason string) func() error {
	return s.reported(func(target fleetTarget) error { return fleetMentions("paused", []string{target.Paused}, reason) })
}

// held returns a check that the Deployments are held in the form that upstream and gardenlet read.
func (s *gardenerShoot) held(names ...string) func() error {
	return func() error {
		for _, name := range names {
			deployment := s.GetDeployment(name)
			mark, marked := deployment.Annotations[coreMeltdownKey]
			if *deployment.Spec.Replicas != 0 || !marked || mark != "" || deployment.Annotations[coreReplicasKey] != fmt.Sprint(gardener.Replicas()[name]) {
				return fmt.Errorf("%s is not held: %d replicas, annotations %q", name, *deployment.Spec.Replicas, deployment.Annotations)
			}
		}
		return nil
	}
}

// restored returns a check that the Deployments have their first counts, and no mark.
func (s *gardenerShoot) restored(names ...string) func() error {
	return func() error {
		var errs []error
		for _, name := range names {
			errs = append(errs, s.released(name, gardener.Replicas()[name])())
		}
		return errors.Join(errs...)
	}
}
