package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ControllerManagerUser is the identity under which kube-controller-manager holds its Lease.
const ControllerManagerUser = "system:kube-controller-manager"

// A ControllerManager is a real kube-controller-manager under a supervisor,
// which starts it again a second after it exits.
type ControllerManager struct {
	current atomic.Pointer[Process]
	exits   atomic.Int32
	stop    func()
}

// QuickLeaderElection returns flags with which the controller-manager gives up
// its Lease after 4 s rather than 10 s, and a successor takes it after 6 s
// rather than 15 s.
func QuickLeaderElection() []string {
	return []string{"--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=4s", "--leader-elect-retry-period=1s"}
}

// StartControllerManager starts kube-controller-manager as kubeadm would: under
// its own identity, each controller under its own ServiceAccount. It waits until
// the Lease kube-system/kube-controller-manager is renewed.
//
// Its garbage collector removes pods from CreatePod, whose owner does not exist.
func (cp *ControlPlane) StartControllerManager(ctx context.Context, flags ...string) (*ControllerManager, error) {
	user := &User{Name: ControllerManagerUser, Token: cp.controllerManagerToken, cp: cp}
	kubeconfig, err := user.WriteKubeconfig(cp.URL)
	if err != nil {
		return nil, err
	}
	flags = append([]string{
		"--kubeconfig=" + kubeconfig,
		"--secure-port=0",
		"--use-service-account-credentials",
		"--service-account-private-key-file=" + cp.path("service-account.key"),
		"--root-ca-file=" + cp.path("ca.crt"),
		"--flex-volume-plugin-dir=" + cp.path("flex-volumes"),
	}, flags...)

	manager := &ControllerManager{}
	launch := func() error {
		process, err := StartProcess(exec.Command(cp.binaries.ControllerManager, flags...))
		if err == nil {
			manager.current.Store(process)
		}
		return err
	}
	began := time.Now()
	if err := launch(); err != nil {
		return nil, err
	}
	manager.stop = background(ctx, func(ctx context.Context) { manager.supervise(ctx, launch) })
	cp.onStop(manager.Stop)
	cp.hasControllerManager.Store(true)

	err = Poll(ctx, patience, func(ctx context.Context) error {
		lease, err := cp.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "kube-controller-manager", metav1.GetOptions{})
		if err == nil && (lease.Spec.RenewTime == nil || lease.Spec.RenewTime.Time.Before(began)) {
			return errors.New("its Lease is not renewed")
		}
		return err
	})
	if err != nil {
		manager.Stop()
		return nil, fmt.Errorf("start kube-controller-manager: %w\n%s", err, manager.Process().Tail(30))
	}
	return manager, nil
}

func (m *ControllerManager) supervise(ctx context.Context, launch func() error) {
	for {
		select {
		case <-ctx.Done():
			m.Process().Kill()
			return
		case <-m.Process().Done():
			m.exits.Add(1)
			if !sleep(ctx, time.Second) || launch() != nil {
				return
			}
		}
	}
}

// Process returns the latest process. Killing it makes the supervisor start another.
func (m *ControllerManager) Process() *Process { return m.current.Load() }

// Exits counts how often the controller-manager has ended, as it does on losing its Lease.
func (m *ControllerManager) Exits() int { return int(m.exits.Load()) }

// Stop ends the supervisor and the controller-manager.
func (m *ControllerManager) Stop() { m.stop() }
