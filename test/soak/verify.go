package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const settleLimit = 2 * time.Minute

// A snapshot describes, by name, all that a daemon might change in each object.
type snapshot map[string]string

func (w *world) snapshot(ctx context.Context) (snapshot, error) {
	s := snapshot{}
	note := func(kind string, meta metav1.ObjectMeta, content string) {
		s[kind+" "+meta.Namespace+"/"+meta.Name] = fmt.Sprintf("labels %v, annotations %v, %s", meta.Labels, meta.Annotations, content)
	}
	deployments, err := w.cp.Client.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, d := range deployments.Items {
		zombie := slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == "ZombieMode" })
		note("Deployment", d.ObjectMeta, fmt.Sprintf("%d replicas, zombie %t, template %v", *d.Spec.Replicas, zombie, d.Spec.Template.Annotations))
	}
	configMaps, err := w.cp.Client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.namespace!=kube-system"})
	if err != nil {
		return nil, err
	}
	for _, c := range configMaps.Items {
		note("ConfigMap", c.ObjectMeta, fmt.Sprint("data ", c.Data))
	}
	webhooks, err := w.cp.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, webhookName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	note("ValidatingWebhookConfiguration", webhooks.ObjectMeta, webhooks.Webhooks[0].String())
	return s, nil
}

// settle waits until both daemons see all as well, and every object is as it began.
func (w *world) settle(ctx context.Context) error {
	var ended error
	err := controlplane.Poll(ctx, settleLimit, func(ctx context.Context) error {
		if ended = w.checkRunning(); ended != nil {
			return nil
		}
		now, err := w.snapshot(ctx)
		if err != nil {
			return err
		}
		if diff := cmp.Diff(w.beginning, now); diff != "" {
			err = fmt.Errorf("not as it began (-then +now):\n%s", diff)
		}
		return errors.Join(err, w.checkAllWell(ctx, w.mortal), w.checkAllWell(ctx, w.survivor))
	})
	return errors.Join(ended, err)
}

func (w *world) checkAllWell(ctx context.Context, d *daemon) error {
	status, err := harness.FetchStatus(ctx, d.address)
	if err != nil {
		return err
	}
	var errs []error
	if want := len(w.tenants) + 1; len(status.Targets) != want {
		errs = append(errs, fmt.Errorf("%d targets, want %d", len(status.Targets), want))
	}
	for _, t := range status.Targets {
		for _, probe := range t.Probes {
			errs = append(errs, status.ProbeIs(t.Name, probe.Name, "Up"))
		}
		for _, dependent := range t.Dependents {
			errs = append(errs, status.DependentIs(t.Name, dependent.Name, "Normal"))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("the %s daemon: %w", d.name, err)
	}
	return nil
}

// checkScalings looks at the whole history, where a mistake shows even if it was put right.
func (w *world) checkScalings() error {
	var errs []error
	for _, s := range w.workloads.Scalings() {
		switch {
		case s.Namespace == calm || s.Namespace == shop:
			errs = append(errs, fmt.Errorf("%s: %s in %s, which had no outage", s.Time.Format(time.TimeOnly), s, s.Namespace))
		case s.To != 0 && s.To != original[s.Name]:
			errs = append(errs, fmt.Errorf("%s: %s in %s, which began with %d", s.Time.Format(time.TimeOnly), s, s.Namespace, original[s.Name]))
		}
	}
	return errors.Join(errs...)
}
