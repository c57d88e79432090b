package config

import (
	"path"
	"strings"
	"time"
)

// Dependent is one subject and what to do to it: either ScaleDown with ScaleUp, or Restart.
type Dependent struct {
	Name string `yaml:"name,omitempty"`

	Workload    *Workload   `yaml:"workload,omitempty"`
	Pods        *Pods       `yaml:"pods,omitempty"`
	SystemdUnit string      `yaml:"systemdUnit,omitempty"`
	StaticPod   string      `yaml:"staticPod,omitempty"`
	Annotation  *Annotation `yaml:"annotation,omitempty"`
	Field       *Field      `yaml:"field,omitempty"`
	// In is empty for the subjects that live on the host.
	In Place `yaml:"in,omitempty"`

	Optional  bool       `yaml:"optional,omitempty"`
	DependsOn []string   `yaml:"dependsOn"`
	ScaleDown *ScaleDown `yaml:"scaleDown,omitempty"`
	ScaleUp   *ScaleUp   `yaml:"scaleUp,omitempty"`
	Restart   *Restart   `yaml:"restart,omitempty"`
}

// Workload names an object that has a /scale subresource.
type Workload struct {
	APIVersion string `yaml:"apiVersion,omitempty"`
	Kind       string `yaml:"kind"`
	Namespace  string `yaml:"namespace,omitempty"`
	Name       string `yaml:"name"`
}

// Pods names the pods that match any of Selectors.
type Pods struct {
	Namespace string     `yaml:"namespace,omitempty"`
	Selectors []Selector `yaml:"selectors"`
}

// Selector is a Kubernetes label selector.
type Selector struct {
	MatchLabels      map[string]string `yaml:"matchLabels,omitempty"`
	MatchExpressions []Requirement     `yaml:"matchExpressions,omitempty"`
}

// Requirement is one expression of a Selector.
type Requirement struct {
	Key      string   `yaml:"key"`
	Operator string   `yaml:"operator"`
	Values   []string `yaml:"values,omitempty"`
}

// Annotation holds objects by setting an annotation that their controller obeys.
type Annotation struct {
	Object Objects `yaml:"object"`
	Key    string  `yaml:"key"`
	Value  string  `yaml:"value,omitempty"`
}

// Objects names objects of one kind, by Name, by the label selector Selector, or All of them.
type Objects struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Namespace  string `yaml:"namespace,omitempty"`
	Name       string `yaml:"name,omitempty"`
	Selector   string `yaml:"selector,omitempty"`
	All        bool   `yaml:"all,omitempty"`
}

// ScaleDown says when a dependent is held. Lower levels go first.
type ScaleDown struct {
	Level int           `yaml:"level"`
	Delay time.Duration `yaml:"delay,omitempty"`
	// MaxHold ends a hold whatever the probes say, and even if they cannot see.
	MaxHold HoldLimit `yaml:"maxHold,omitempty"`
	// RacesGracePeriod marks the hold that must be written before nodes turn NotReady. In a backlog it goes before the
	// target's other holds, whatever their levels.
	RacesGracePeriod bool `yaml:"racesGracePeriod,omitempty"`
}

// OnHost reports whether the subject lives on the daemon's own machine.
func (d Dependent) OnHost() bool { return d.StaticPod != "" || d.SystemdUnit != "" }

// IsFallback reports whether a hold only serves to keep silent nodes from being marked NotReady. Beside nodeKeepAlive it is
// then made only if renewing fails.
func (d Dependent) IsFallback() bool {
	subject := d.StaticPod + d.SystemdUnit
	if d.Workload != nil {
		subject = d.Workload.Name
	}
	return d.ScaleDown != nil && (d.ScaleDown.RacesGracePeriod || strings.Contains(path.Base(subject), ControllerManager))
}

// ScaleUp says when a dependent is released. Lower levels go first.
type ScaleUp struct {
	Level int           `yaml:"level"`
	Delay time.Duration `yaml:"delay,omitempty"`
	// Timeout is how long later levels wait for this dependent to be ready.
	Timeout time.Duration `yaml:"timeout,omitempty"`
}

// Trigger is the moment for a restart.
type Trigger string

// The triggers.
const (
	WhenRecovered Trigger = "Recovered"
	WhenBlack     Trigger = "Black"
)

// Restart says when a dependent is restarted, and how often at most.
type Restart struct {
	When Trigger `yaml:"when"`
	// Window is how long after a recovery restarts are made.
	Window time.Duration `yaml:"window,omitempty"`
	// AtStart gives pods that already crash-loop one restart when the daemon starts and finds their dependencies Up.
	AtStart  *bool         `yaml:"atStart,omitempty"`
	Cooldown time.Duration `yaml:"cooldown,omitempty"`
	// Budget is the most restarts in any BudgetPeriod. Pods are counted by their controller.
	Budget       int           `yaml:"budget,omitempty"`
	BudgetPeriod time.Duration `yaml:"budgetPeriod,omitempty"`
}

// Objects returns what the dependent names in the API. Its Kind is empty for pods and for subjects on the host.
func (d Dependent) Objects() Objects {
	switch w := d.Workload; {
	case w != nil:
		return Objects{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}
	case d.Annotation != nil:
		return d.Annotation.Object
	case d.Field != nil:
		return d.Field.Object
	}
	return Objects{}
}
