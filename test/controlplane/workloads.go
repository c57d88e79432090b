package controlplane

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// A Scaling is a change of a workload's spec.replicas.
type Scaling struct {
	Time            time.Time // when a watch delivered it
	Namespace, Name string
	From, To        int32
}

func (s Scaling) String() string { return fmt.Sprintf("%s %d->%d", s.Name, s.From, s.To) }

// Workloads stands in for the controllers and kubelets that make the status of
// Deployments and StatefulSets follow their spec. It makes no pods, and it
// records every change of replicas.
type Workloads struct {
	cp    *ControlPlane
	queue workqueue.TypedDelayingInterface[workloadKey]
	stop  func()

	mu       sync.Mutex
	latest   map[workloadKey]metav1.Object
	frozen   map[string]bool
	scalings []Scaling
}

type workloadKey struct{ resource, namespace, name string }

// StartWorkloads serves one namespace, or all if that is empty. Do not combine
// it with a real controller-manager: the two would fight.
func (cp *ControlPlane) StartWorkloads(ctx context.Context, namespace string) (*Workloads, error) {
	w := &Workloads{
		cp: cp, queue: workqueue.NewTypedDelayingQueue[workloadKey](),
		latest: map[workloadKey]metav1.Object{}, frozen: map[string]bool{},
	}
	deployments := w.informer("deployments", namespace, &appsv1.Deployment{})
	statefulSets := w.informer("statefulsets", namespace, &appsv1.StatefulSet{})
	w.stop = background(ctx, func(ctx context.Context) {
		var workers sync.WaitGroup
		workers.Go(func() { deployments.RunWithContext(ctx) })
		workers.Go(func() { statefulSets.RunWithContext(ctx) })
		for range 4 {
			workers.Go(func() { w.work(ctx) })
		}
		<-ctx.Done()
		w.queue.ShutDown()
		workers.Wait()
	})
	cp.onStop(w.Stop)
	if !cache.WaitForCacheSync(ctx.Done(), deployments.HasSynced, statefulSets.HasSynced) {
		w.Stop()
		return nil, fmt.Errorf("watch workloads: %w", ctx.Err())
	}
	return w, nil
}

// Freeze leaves the status of workloads of that name as it is, as if their pods
// neither stopped nor became ready.
func (w *Workloads) Freeze(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.frozen[name] = true
}

// Thaw undoes Freeze.
func (w *Workloads) Thaw(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.frozen, name)
	for key := range w.latest {
		if key.name == name {
			w.queue.Add(key)
		}
	}
}

// Scalings returns every change of replicas so far, in the order seen.
func (w *Workloads) Scalings() []Scaling {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.scalings)
}

// Stop ends the stand-in.
func (w *Workloads) Stop() { w.stop() }

func (w *Workloads) informer(resource, namespace string, example runtime.Object) cache.Controller {
	observe := func(object any) {
		if workload, ok := object.(metav1.Object); ok {
			w.observe(workloadKey{resource, workload.GetNamespace(), workload.GetName()}, workload)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(w.cp.Client.AppsV1().RESTClient(), resource, namespace, fields.Everything()),
		ObjectType:    example,
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: observe, UpdateFunc: func(_, object any) { observe(object) }},
	})
	return informer
}

func (w *Workloads) observe(key workloadKey, workload metav1.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if old := w.latest[key]; old != nil && old.GetUID() == workload.GetUID() && replicasOf(old) != replicasOf(workload) {
		w.scalings = append(w.scalings, Scaling{time.Now(), key.namespace, key.name, replicasOf(old), replicasOf(workload)})
	}
	w.latest[key] = workload
	w.queue.Add(key)
}

func replicasOf(workload metav1.Object) int32 {
	if deployment, ok := workload.(*appsv1.Deployment); ok {
		return *deployment.Spec.Replicas
	}
	return *workload.(*appsv1.StatefulSet).Spec.Replicas
}

func (w *Workloads) work(ctx context.Context) {
	for {
		key, stopped := w.queue.Get()
		if stopped {
			return
		}
		w.mu.Lock()
		workload, frozen := w.latest[key], w.frozen[key.name]
		w.mu.Unlock()
		if !frozen && ignoreNotFound(w.settle(ctx, workload)) != nil {
			w.queue.AddAfter(key, 5*pollInterval)
		}
		w.queue.Done(key)
	}
}

func (w *Workloads) settle(ctx context.Context, workload metav1.Object) (err error) {
	apps, n := w.cp.Client.AppsV1(), replicasOf(workload)
	switch old := workload.(type) {
	case *appsv1.Deployment:
		settled := old.DeepCopy()
		s := &settled.Status
		s.ObservedGeneration, s.Replicas, s.UpdatedReplicas, s.ReadyReplicas, s.AvailableReplicas = old.Generation, n, n, n, n
		if !slices.ContainsFunc(s.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == appsv1.DeploymentAvailable }) {
			s.Conditions = append(s.Conditions,
				appsv1.DeploymentCondition{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable"},
				appsv1.DeploymentCondition{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable"})
		}
		if !equality.Semantic.DeepEqual(old.Status, settled.Status) {
			_, err = apps.Deployments(old.Namespace).UpdateStatus(ctx, settled, metav1.UpdateOptions{})
		}
	case *appsv1.StatefulSet:
		settled := old.DeepCopy()
		s := &settled.Status
		s.ObservedGeneration, s.Replicas, s.UpdatedReplicas, s.ReadyReplicas, s.AvailableReplicas = old.Generation, n, n, n, n
		s.CurrentReplicas = n
		if !equality.Semantic.DeepEqual(old.Status, settled.Status) {
			_, err = apps.StatefulSets(old.Namespace).UpdateStatus(ctx, settled, metav1.UpdateOptions{})
		}
	}
	return err
}
