package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func (s *stage) allIsWell(ctx context.Context) error {
	if err := s.seeProbes(ctx, "Up", "apiserver", "load-balancer", "kubelets", "controller-manager", "renewal", "admission", "database"); err != nil {
		return err
	}
	return s.seeOriginalCounts(ctx)
}

func (s *stage) seeOriginalCounts(ctx context.Context) error {
	return errors.Join(s.seeReady(ctx, autoscaler, autoscalerReplicas), s.seeReady(ctx, machines, machinesReplicas))
}

func (s *stage) loadBalancerFails(ctx context.Context) error {
	s.say("Cutting it off, and the kubelets behind it. Left alone, the autoscaler and the")
	s.say("machine controller would replace nodes that are perfectly well.")
	err := s.seeScalings(ctx, func() error {
		s.balancer.Set(controlplane.Refuse)
		s.kubelets.CutOff()
		return s.seeProbes(ctx, "Black", "load-balancer")
	}, scaling{autoscaler, autoscalerReplicas, 0}, scaling{machines, machinesReplicas, 0})
	if err != nil {
		return err
	}
	if err := errors.Join(s.seeReady(ctx, autoscaler, 0), s.seeReady(ctx, machines, 0)); err != nil {
		return err
	}
	return s.seeProbes(ctx, "Black", "kubelets")
}

func (s *stage) loadBalancerReturns(ctx context.Context) error {
	err := s.seeScalings(ctx, func() error {
		s.balancer.Set(controlplane.Pass)
		s.kubelets.Reconnect()
		return s.seeProbes(ctx, "Up", "load-balancer", "kubelets")
	}, scaling{machines, 0, machinesReplicas}, scaling{autoscaler, 0, autoscalerReplicas})
	if err != nil {
		return err
	}
	return s.seeOriginalCounts(ctx)
}

type scaling struct {
	name     string
	from, to int32
}

// seeScalings requires that cause leads to exactly these changes of replicas, in this order.
func (s *stage) seeScalings(ctx context.Context, cause func() error, want ...scaling) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	deployments := s.cp.Client.AppsV1().Deployments(namespace)
	list, err := deployments.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	replicas := map[string]int32{}
	for _, d := range list.Items {
		replicas[d.Name] = *d.Spec.Replicas
	}
	watch, err := deployments.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	if err != nil {
		return err
	}
	defer watch.Stop()
	if err := cause(); err != nil {
		return err
	}

	for level := 0; level < len(want); {
		d, ok := (<-watch.ResultChan()).Object.(*appsv1.Deployment)
		if !ok {
			return fmt.Errorf("%s was not scaled to %d", want[level].name, want[level].to)
		}
		got := scaling{d.Name, replicas[d.Name], *d.Spec.Replicas}
		if got.from == got.to {
			continue
		}
		if got != want[level] {
			return fmt.Errorf("saw the change %+v, want %+v", got, want[level])
		}
		s.say("Level %d: %s is scaled from %d to %d.", level, got.name, got.from, got.to)
		replicas[d.Name] = got.to
		level++
	}
	return nil
}

func (s *stage) webhookDies(ctx context.Context) error {
	s.say("Stopping %s, which fails closed and covers every resource.", webhookName)
	exits := s.manager.Exits()
	s.webhook.Set(controlplane.WebhookRefuse)
	probe, err := s.seeProbe(ctx, "admission", "Black")
	if err != nil {
		return err
	}
	if !slices.Contains(probe.Culprits, webhookName) {
		return fmt.Errorf("the culprits are %q, want %s", probe.Culprits, webhookName)
	}
	err = wait(ctx, func(context.Context) error {
		if s.manager.Exits() == exits {
			return errors.New("kube-controller-manager kept its Lease")
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.say("kube-controller-manager has lost its Lease and exited. It is restarted, to no avail.")
	if err := errors.Join(s.seeProbes(ctx, "Black", "controller-manager"), s.seeProbes(ctx, "Up", "apiserver")); err != nil {
		return err
	}
	output, code, err := s.command(ctx, "check", "--config", s.path("blackwatch.yaml"))
	if err == nil && (code != 2 || !strings.Contains(output, webhookName)) {
		return fmt.Errorf("check exited with %d, want 2 and the webhook's name", code)
	}
	return err
}

func (s *stage) bypass(ctx context.Context) error {
	const optIn = "  webhookBypass: {webhooks: [" + webhookName + "], maxDuration: 1h}\n"
	s.say("Adding this to the config, and sending SIGHUP:%s", strings.TrimRight(optIn, "\n"))
	if err := errors.Join(s.writeFile("blackwatch.yaml", config+optIn), s.daemon.Signal(syscall.SIGHUP)); err != nil {
		return err
	}
	conditions, err := s.waitMatchConditions(ctx, 1)
	if err != nil {
		return err
	}
	s.say("The webhook has one new match condition, %s. The old Lease must now run out.", conditions[0].Name)
	if err := s.seeProbes(ctx, "Up", "controller-manager"); err != nil {
		return err
	}

	scale := func(ctx context.Context, user *controlplane.User) error {
		_, err := user.Client().AppsV1().Deployments(namespace).Patch(ctx, checkout, types.MergePatchType, []byte(`{"spec":{"replicas":2}}`), metav1.PatchOptions{})
		return err
	}
	refusal := scale(ctx, s.developer)
	if refusal == nil || !strings.Contains(refusal.Error(), webhookName) {
		return errors.Join(errors.New("the webhook did not refuse an ordinary user"), refusal)
	}
	s.say("An ordinary user who scales %s is still refused: %.75s...", checkout, refusal)
	if err := scale(ctx, s.operator); err != nil {
		return fmt.Errorf("scale %s as a ServiceAccount of kube-system: %w", checkout, err)
	}
	if _, err := s.waitCheckoutPods(ctx, ""); err != nil {
		return err
	}
	s.say("A ServiceAccount of kube-system is not, and the controller-manager creates the second pod.")
	return nil
}

func (s *stage) waitMatchConditions(ctx context.Context, want int) (conditions []registrationv1.MatchCondition, err error) {
	err = wait(ctx, func(ctx context.Context) error {
		configuration, err := s.cp.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, webhookName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if conditions = configuration.Webhooks[0].MatchConditions; len(conditions) != want {
			return fmt.Errorf("the webhook has %d match conditions, want %d", len(conditions), want)
		}
		return nil
	})
	return conditions, err
}

// waitCheckoutPods waits until checkout has two pods, and none by the name of gone.
func (s *stage) waitCheckoutPods(ctx context.Context, gone string) (pods []corev1.Pod, err error) {
	err = wait(ctx, func(ctx context.Context) (err error) {
		if pods, err = s.pods(ctx, "app="+checkout); err != nil {
			return err
		}
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Name == gone }) {
			return fmt.Errorf("pod %s is still there", gone)
		}
		if len(pods) != 2 {
			return fmt.Errorf("%s has %d pods, want 2", checkout, len(pods))
		}
		return nil
	})
	return pods, err
}

func (s *stage) webhookReturns(ctx context.Context) error {
	s.webhook.Set(controlplane.WebhookAllow)
	if err := s.seeProbes(ctx, "Up", "admission", "renewal", "kubelets"); err != nil {
		return err
	}
	if _, err := s.waitMatchConditions(ctx, 0); err != nil {
		return err
	}
	s.say("The match condition is gone: the webhook sees everyone again.")
	return s.seeReady(ctx, checkout, 2)
}

func (s *stage) databaseRecovers(ctx context.Context) error {
	if err := s.setDatabase(ctx, 0); err != nil {
		return err
	}
	if err := s.seeProbes(ctx, "Black", "database"); err != nil {
		return err
	}
	pods, err := s.waitCheckoutPods(ctx, "")
	if err != nil {
		return err
	}
	looping, healthy := pods[0].Name, pods[1].Name
	if _, err := s.cp.SetPodState(ctx, namespace, looping, controlplane.PodCrashLooping); err != nil {
		return err
	}
	s.say("Pod %s is in CrashLoopBackOff, where a kubelet would leave it for up to five minutes.", looping)

	if err := s.setDatabase(ctx, 1); err != nil {
		return err
	}
	recovered := time.Now()
	if err := s.seeProbes(ctx, "Up", "database"); err != nil {
		return err
	}
	if pods, err = s.waitCheckoutPods(ctx, looping); err != nil {
		return err
	}
	if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Name == healthy }) {
		return fmt.Errorf("the healthy pod %s was deleted too", healthy)
	}
	s.say("It is replaced %.1f s after the recovery. Its healthy sibling is left alone.", time.Since(recovered).Seconds())
	return s.seeReady(ctx, checkout, 2)
}
