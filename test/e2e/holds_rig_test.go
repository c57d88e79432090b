package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const (
	holdsKey = "example.com/paused"
	// holdsOnNodes annotates the Nodes of the test's own pool.
	holdsOnNodes = "annotation: {object: {apiVersion: v1, kind: Node, selector: pool=$NS}, key: " + holdsKey + `, value: "true"}`
	holdsOnWeb   = "workload: {kind: Deployment, namespace: $NS, name: web}"
)

// holdsConfig has one dependent, named "it", with further keys of its scaleDown.
func holdsConfig(subject, scaleDown string) string {
	return strings.Replace(fieldHeld(subject), "scaleDown: {}", "scaleDown: {"+scaleDown+"}", 1)
}

// node makes a Node in the test's pool. It has no Lease and no address.
func (r *coreRig) node(name string) {
	r.t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.nodeName(name), Labels: map[string]string{"pool": r.Namespace}}}
	_, err := r.Client.CoreV1().Nodes().Create(r.t.Context(), node, metav1.CreateOptions{})
	harness.Must(r.t, err)
	r.t.Cleanup(func() { _ = r.Client.CoreV1().Nodes().Delete(context.Background(), node.Name, metav1.DeleteOptions{}) })
}

func (r *coreRig) nodeName(name string) string { return r.Namespace + "-" + name }

func (r *coreRig) getNode(name string) *corev1.Node {
	r.t.Helper()
	node, err := r.Client.CoreV1().Nodes().Get(r.t.Context(), r.nodeName(name), metav1.GetOptions{})
	harness.Must(r.t, err)
	return node
}

func (r *coreRig) patchNode(name, manager, patch string) {
	r.t.Helper()
	_, err := r.Client.CoreV1().Nodes().Patch(r.t.Context(), r.nodeName(name), types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager})
	harness.Must(r.t, err)
}

// nodesPaused returns a check of whether each of some Nodes has the annotation of a hold.
func (r *coreRig) nodesPaused(want bool, names ...string) func() error {
	return func() error {
		for _, name := range names {
			if annotations := r.getNode(name).Annotations; (annotations[holdsKey] == "true") != want {
				return fmt.Errorf("node %s has the annotations %v, want it paused: %t", name, annotations, want)
			}
		}
		return nil
	}
}

// holdsStatus has the parts of the status that are about the end of a hold.
type holdsStatus struct {
	Orphans []struct {
		Subject string `json:"subject"`
		Message string `json:"message"`
	} `json:"orphans"`
	Targets []struct {
		Dependents []struct {
			HeldSince time.Time `json:"heldSince"`
			HeldUntil time.Time `json:"heldUntil"`
		} `json:"dependents"`
	} `json:"targets"`
}

func holdsStatusOf(t *testing.T, s harness.Status) (status holdsStatus) {
	t.Helper()
	harness.Must(t, json.Unmarshal(s.Raw, &status))
	return status
}

// holdsWaitOrphans waits until the status lists exactly these orphans.
func holdsWaitOrphans(t *testing.T, d *harness.Daemon, want ...string) {
	t.Helper()
	d.WaitStatus(func(s harness.Status) error {
		var got []string
		for _, orphan := range holdsStatusOf(t, s).Orphans {
			got = append(got, orphan.Subject)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("orphans = %q, want %q", got, want)
		}
		return nil
	})
}

func holdsWaitMessage(d *harness.Daemon, dependent, text string) {
	d.WaitStatus(func(s harness.Status) error {
		return fleetMentions("the message", []string{s.Target("prod").Dependent(dependent).Message}, text)
	})
}
