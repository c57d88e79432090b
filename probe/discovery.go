package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

const discoveryWidth = 16

// Discovery returns a probe that reads core discovery and each aggregated group's own document.
// It asks each group because the apiserver's summaries lag, and call a backend that sends nothing available.
// The culprits are API groups, required ones first.
func Discovery(cluster *kube.Connection, spec config.DiscoveryProbe) Probe {
	return &discoveryProbe{conn: cluster, required: spec.Require}
}

type discoveryProbe struct {
	conn     *kube.Connection
	required []string
}

// servedVersion is one version of an API group, and how reading its document went.
type servedVersion struct {
	group, version string
	aggregation
	err error
}

// aggregation is what an APIService says of a version that another server provides.
type aggregation struct {
	backend evidence.Subject
	// unavailable is its Available condition, if the apiserver has noticed a fault.
	unavailable metav1.Condition
}

func (v servedVersion) String() string { return v.group + "/" + v.version }

// A badDocument is a successful reply that is not what was asked for.
type badDocument string

func (b badDocument) Error() string { return string(b) }

var errNoTurn = errors.New("the probe's time ran out before its turn")

func (p *discoveryProbe) Probe(ctx context.Context) Result {
	groups, err := p.readGroups(ctx)
	if err != nil {
		return coreDiscoveryFailed("/apis", err)
	}
	if err := readResources(ctx, p.conn, "/api/v1"); err != nil {
		return coreDiscoveryFailed("/api/v1", err)
	}
	versions := p.worthAsking(ctx, groups)
	p.ask(ctx, versions)
	// A group that gave no answer, or turned us away, is to blame only if the apiserver still serves us.
	if slices.ContainsFunc(versions, func(v servedVersion) bool {
		return v.err != nil && !answeredBadly(v.err) || apierrors.IsUnauthorized(v.err)
	}) {
		if err := readResources(ctx, p.conn, "/api/v1"); err != nil {
			return couldNotLook(err, "get /api/v1")
		}
	}
	return p.judge(groups, versions)
}

func answeredBadly(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) || errors.As(err, new(badDocument))
}

func coreDiscoveryFailed(path string, err error) Result {
	if _, ours := turnedAway(err, ""); ours || !answeredBadly(err) {
		return couldNotLook(err, "get "+path)
	}
	fault := evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.API, Name: "core"}, Reason: model.ReasonCoreDiscoveryBroken, Stops: evidence.Reconciling,
		Summary: "core discovery is broken", Details: []string{path + ": " + kube.Describe(err)},
		Consequence: "kubectl and most controllers cannot start", Look: evidence.Kubectl("get", "--raw", path),
	}
	return blackFor(fault, fault.Summary+": "+fault.Details[0], fault.Subject.Name)
}

func (p *discoveryProbe) readGroups(ctx context.Context) (groups metav1.APIGroupList, err error) {
	reply, err := p.conn.Do(ctx, kube.Request{Path: "/apis"})
	if err == nil && (json.Unmarshal(reply.Body, &groups) != nil || groups.Kind != "APIGroupList") {
		err = notDiscovery(reply.Body)
	}
	return groups, err
}

func readResources(ctx context.Context, conn *kube.Connection, path string) error {
	reply, err := conn.Do(ctx, kube.Request{Path: path})
	if err != nil {
		return err
	}
	// A list with no resources is healthy: an adapter for external metrics starts that way.
	var list metav1.APIResourceList
	if json.Unmarshal(reply.Body, &list) != nil || list.Kind != "APIResourceList" && (list.Kind != "" || list.GroupVersion == "") {
		return notDiscovery(reply.Body)
	}
	return nil
}

func notDiscovery(body []byte) error {
	if len(body) == 0 {
		return badDocument("it answers 200 with an empty, zero-length body")
	}
	return badDocument("it answers 200 with something that is not a discovery document")
}

// worthAsking returns the versions that are required or aggregated. If we may not list APIServices, any that is
// not built in could be aggregated.
func (p *discoveryProbe) worthAsking(ctx context.Context, groups metav1.APIGroupList) (versions []servedVersion) {
	type apiService struct {
		Spec struct {
			Group, Version string
			Service        *struct{ Namespace, Name string }
		}
		Status struct{ Conditions []metav1.Condition }
	}
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx)/10*3)
	defer cancel()
	aggregated := map[string]aggregation{}
	_, err := kube.List(ctx, p.conn, kube.Query{Resource: kube.APIServices}, func(s *apiService) {
		if s.Spec.Service == nil {
			return
		}
		a := aggregation{backend: evidence.Subject{Kind: evidence.Service, Namespace: s.Spec.Service.Namespace, Name: s.Spec.Service.Name}}
		for _, c := range s.Status.Conditions {
			if c.Type == "Available" && c.Status == metav1.ConditionFalse {
				a.unavailable = c
			}
		}
		aggregated[s.Spec.Group+"/"+s.Spec.Version] = a
	})
	for _, group := range groups.Groups {
		for _, version := range group.Versions {
			v := servedVersion{group: group.Name, version: version.Version}
			var remote bool
			if v.aggregation, remote = aggregated[v.String()]; remote || p.requires(v) || err != nil && !model.IsBuiltInGroup(v.group) {
				versions = append(versions, v)
			}
		}
	}
	return versions
}

func (p *discoveryProbe) requires(v servedVersion) bool {
	return slices.Contains(p.required, v.group)
}

// timeLeft is what a probe can share out among its steps.
func timeLeft(ctx context.Context) time.Duration {
	const withoutDeadline = 30 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return withoutDeadline
}

func (p *discoveryProbe) ask(ctx context.Context, versions []servedVersion) {
	// A group that is asked late would be blamed for a timeout that is not its own.
	turns, endTurns := context.WithTimeout(ctx, timeLeft(ctx)/10*4)
	defer endTurns()
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx)/10*8)
	defer cancel()
	loop.Each(versions, discoveryWidth, func(i int, v servedVersion) {
		if versions[i].err = errNoTurn; turns.Err() == nil {
			versions[i].err = readResources(ctx, p.conn.Urgent(), "/apis/"+v.String())
		}
	})
}

func (p *discoveryProbe) judge(groups metav1.APIGroupList, versions []servedVersion) Result {
	var (
		required, optional []culprit
		warnings           []string
		blind              *Result
		faults             []evidence.Fault
		works              evidence.Capability
		rejecting          []servedVersion
	)
	for _, name := range p.required {
		if !slices.ContainsFunc(versions, func(v servedVersion) bool { return name == v.group }) {
			missing := culprit{name, model.ReasonAPIGroupMissing, fmt.Sprintf("required API group %s is not served", name)}
			required = append(required, missing)
			faults = append(faults, evidence.Fault{Subject: evidence.Subject{Kind: evidence.API, Name: name}, Reason: missing.reason, Summary: missing.message})
		}
	}
	for _, v := range versions {
		if v.err == nil {
			if v.backend.Kind == evidence.Service {
				works = evidence.BackendNetwork
			}
			continue
		}
		need := "get /apis/" + v.String()
		_, refused := turnedAway(v.err, need)
		refused = refused && !errors.Is(v.err, kube.ErrReplyTooLarge)
		switch {
		case v.rejectsFrontProxy():
			rejecting = append(rejecting, v)
		case refused || errors.Is(v.err, errNoTurn):
			unknown := couldNotLook(v.err, need)
			warnings = append(warnings, fmt.Sprintf("API %s was not checked: %s", v, unknown.Message))
			if p.requires(v) {
				blind = &unknown
			}
			continue
		default:
			fault := v.fault(p.requires(v))
			faults = append(append(faults, fault), tunnelBehind(fault, v.account())...)
		}
		switch broken := v.broken(); {
		case !p.requires(v):
			optional = append(optional, broken)
		case refused: // a refusal of our own request neither starts a hold nor ends one
			blind = &Result{Reason: broken.reason, Message: broken.message}
		default:
			required = append(required, broken)
		}
	}
	if len(rejecting) > 0 {
		fault := frontProxyFault(rejecting)
		fault.Degraded = !slices.ContainsFunc(rejecting, p.requires)
		faults = append(faults, fault)
	}
	result := Result{State: Up, Reason: model.ReasonDiscoveryComplete, Message: fmt.Sprintf("%d API groups are served", len(groups.Groups)+1)}
	switch {
	case len(required) > 0:
		result = blame(Black, append(required, optional...))
	case blind != nil:
		result = *blind
	case len(optional) > 0:
		result = blame(Degraded, optional)
	}
	result.Warnings, result.Evidence = warnings, evidence.Evidence{Faults: faults, Works: works}
	return result
}

func (v servedVersion) broken() culprit {
	if v.rejectsFrontProxy() {
		return culprit{v.group, model.ReasonFrontProxyRejected, fmt.Sprintf("API %s rejects the apiserver's front-proxy certificate", v)}
	}
	c := culprit{v.group, model.ReasonAPIGroupUnavailable, fmt.Sprintf("API %s is broken: %s", v, kube.Describe(v.err))}
	if v.unavailable.Reason != "" {
		c.message += " (" + v.unavailable.Reason + ")"
	}
	if _, tunnel := admission.BlamesTunnel(v.account()); tunnel {
		c.reason = model.ReasonTunnelUnavailable
	} else if errors.As(v.err, new(badDocument)) {
		c.reason = model.ReasonAPIGroupBadReply
	}
	return c
}

// account prefers the condition: once that is False, the apiserver answers only "service unavailable".
func (v servedVersion) account() string { return cmp.Or(v.unavailable.Message, kube.Describe(v.err)) }

// fault blames the backend where it is known, since that may serve other APIs and webhooks too.
func (v servedVersion) fault(required bool) evidence.Fault {
	broken, api := v.broken(), evidence.Subject{Kind: evidence.API, Name: v.version + "." + v.group}
	fault := evidence.Fault{
		Subject: cmp.Or(v.backend, api), Reason: broken.reason, Summary: fmt.Sprintf("API %s is broken", v),
		Consequence: "clients of this API fail, and namespaces cannot finish deleting", Look: evidence.Kubectl("describe", "apiservice", api.Name),
		Stops: evidence.Discovery, Needs: v.needs(), BlamedOn: admission.Refuser(broken.message),
	}
	fault.Degraded, fault.Parts, fault.Blocks = !required, []evidence.Subject{api}, []string{v.String()}
	fault.Details = []string{broken.message}
	if v.unavailable.Message != "" {
		fault.Details, fault.Since = append(fault.Details, excerptOf(v.unavailable.Message)), v.unavailable.LastTransitionTime.Time
	}
	return fault
}
