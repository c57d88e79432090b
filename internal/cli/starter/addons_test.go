package starter

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/kured"
)

func TestAnAddOnIsKnownByItsImage(t *testing.T) {
	for image, want := range map[string]addOn{
		"registry.k8s.io/descheduler/descheduler:v0.33.0":         descheduler,
		"mirror.example.com:5000/descheduler":                     descheduler,
		"ghcr.io/kubereboot/kured:1.15.0@sha256:abc":              rebootDaemon,
		"kured@sha256:abc":                                        rebootDaemon,
		"k8s.gcr.io/autoscaling/cluster-autoscaler-arm64:v1.25.0": autoscaler,
		"public.ecr.aws/karpenter/controller:1.0.5":               karpenter,
		"example.com/kured-log-shipper":                           {},
		"example.com/not-kured:kured":                             {},
		"example.com/descheduler/report:1":                        {},
		"example.com/cluster-autoscaler-dashboard":                {},
		"example.com/karpenter/exporter":                          {},
	} {
		for _, a := range []addOn{autoscaler, karpenter, descheduler, rebootDaemon} {
			if got := a.runsIn(corev1.Container{Image: image}); got != (a == want) {
				t.Errorf("%s runs %s = %t", image, a.name, got)
			}
		}
	}
}

func TestKuredIsHeldOnlyWhereItsLockStopsIt(t *testing.T) {
	env := func(name, value string) []corev1.EnvVar { return []corev1.EnvVar{{Name: name, Value: value}} }
	for name, c := range map[string]struct {
		container corev1.Container
		why       string
	}{
		"no flags":             {},
		"its own lock":         {container: corev1.Container{Args: []string{"--concurrency=1", "--ds-name=kured", "--ds-namespace=$(NAMESPACE)"}}},
		"two at once":          {corev1.Container{Command: []string{"kured", "--concurrency", "2"}}, "--concurrency of 2"},
		"by the environment":   {corev1.Container{Env: env("KURED_CONCURRENCY", "3")}, "--concurrency of 3"},
		"the flag wins":        {container: corev1.Container{Args: []string{"--concurrency=1"}, Env: env("KURED_CONCURRENCY", "3")}},
		"from a variable":      {corev1.Container{Args: []string{"--concurrency=$(N)"}}, "cannot be read"},
		"from a ConfigMap":     {corev1.Container{EnvFrom: []corev1.EnvFromSource{{}}}, "cannot be read"},
		"another's DaemonSet":  {corev1.Container{Args: []string{"--ds-name=kube-proxy"}}, "--ds-name"},
		"a lock of other name": {corev1.Container{Env: env("KURED_LOCK_ANNOTATION", "a/b")}, "--lock-annotation"},
	} {
		why := kured.WhyLockIsNoHold("kube-system", "kured", c.container)
		if (why == "") != (c.why == "") || !strings.Contains(why, c.why) {
			t.Errorf("%s: why = %q, want %q", name, why, c.why)
		}
	}
}
