// Package admission tries a cluster's admission and conversion webhooks and its ValidatingAdmissionPolicies, and reads
// what the apiserver says of them. decide/webhook says what that proves.
//
// It never calls a webhook itself, since only the apiserver's view counts. For each one it looks for a dry run that
// the webhook's rules and selectors match. It sends no DELETE, and writes nothing to an aggregated API.
package admission

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/blackwatch-dev/blackwatch/internal/decide/expiry"
	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

const (
	// A request that hangs keeps a seat in our priority level at the apiserver, which the other probes need too.
	steadyWidth  = 4
	hurriedWidth = 64
	// hurriedRead bounds each read that a hurried survey can do without.
	hurriedRead = 3 * time.Second
)

// A Finding is how one webhook fares, and what else was read of it.
type Finding struct {
	webhook.Status
	// CAExpires is when its CA bundle does, or zero if it has none.
	CAExpires time.Time
	// Obstacle is the request that we could not make, if that is why it was not exercised.
	Obstacle *ReadError
}

// A Survey is the outcome of one round.
type Survey struct {
	Findings []Finding // in the order of calling
	Denials  []webhook.PolicyDenial
	Warnings []string
	// NoDefinitions is why conversion webhooks are left out, if they are.
	NoDefinitions *ReadError
}

// A Surveyor looks at one cluster's webhooks, one round at a time.
type Surveyor struct {
	// Hurried is for surveys that a person waits for. Each tries all webhooks at once, and waits for the slowest of them
	// rather than for several in a row.
	Hurried bool

	conn        *kube.Connection
	names       []string
	readTimeout time.Duration

	definitions map[string]definition
	// repliesSuffice spares the apiserver's metrics, which are large, while they would add nothing.
	repliesSuffice bool
}

// NewSurveyor returns a Surveyor of the named webhooks, or of all.
func NewSurveyor(conn *kube.Connection, names []string, readTimeout time.Duration) *Surveyor {
	return &Surveyor{conn: conn, names: names, readTimeout: readTimeout}
}

// Survey looks once. It fails only if it cannot learn what there is to look at.
func (s *Surveyor) Survey(ctx context.Context) (Survey, *ReadError) { return s.survey(ctx, false) }

// SurveyPastBypasses is Survey with dry runs that skip the bypassed webhooks, as the control plane's writes do.
// It shows a dead webhook that another one hides.
func (s *Surveyor) SurveyPastBypasses(ctx context.Context) (Survey, *ReadError) {
	return s.survey(ctx, true)
}

func (s *Surveyor) survey(ctx context.Context, pastBypasses bool) (Survey, *ReadError) {
	r := &round{conn: s.conn, readTimeout: s.readTimeout, hurried: s.Hurried, pastBypasses: pastBypasses}
	var survey Survey
	wanted, failed := s.findHooks(ctx, r, &survey)
	if failed != nil || len(wanted)+len(r.policies) == 0 {
		return survey, failed
	}

	var (
		before     counters
		noCounters = countersFailed(errNotAsked)
		reading    loop.Group
	)
	if !s.repliesSuffice && len(wanted) > 0 {
		reading.Go(func() error { before, noCounters = r.counters(ctx); return nil })
	}
	failed = r.readCatalog(ctx, &survey)
	_ = reading.Wait() // each keeps its own error
	if failed != nil {
		return survey, failed
	}

	r.inference = webhook.NewInference(&r.Cluster)
	obstacles, denials := r.tryAll(ctx, wanted)
	survey.Denials = denials
	s.repliesSuffice = !slices.ContainsFunc(wanted, r.inference.NeedsCounters)
	if !s.repliesSuffice && noCounters == nil {
		noCounters = r.countCallsSince(ctx, before)
	}
	r.repeat(ctx, wanted)

	for i, status := range r.inference.Conclude(wanted, r.readServices(ctx, wanted), noCounters) {
		bundle, _ := cert.ParseCertsPEM(status.Hook.Client.CABundle) // one that is broken has no date
		f := Finding{Status: status, CAExpires: expiry.OfBundle(bundle, time.Now())}
		if status.Unreached && obstacles[i] != nil {
			f.Obstacle, f.Detail = obstacles[i], obstacles[i].Error()
		}
		survey.Findings = append(survey.Findings, f)
	}
	// To go without the grant is a choice, and no failure.
	readFailed := noCounters != nil && !errors.Is(noCounters, errNotAsked) && !NotGranted(noCounters)
	if readFailed && slices.ContainsFunc(wanted, r.inference.MissesCounters) {
		survey.Warnings = append(survey.Warnings, "the apiserver's metrics might have told more: "+noCounters.Error())
	}
	return survey, nil
}

var errNotAsked = errors.New("the metrics were not read")

// findHooks tells r of every webhook, since any may stand in the way, and returns those that we were asked about.
func (s *Surveyor) findHooks(ctx context.Context, r *round, survey *Survey) (wanted []*webhook.Hook, failed *ReadError) {
	ctx, cancel := context.WithTimeout(ctx, s.readTimeout)
	defer cancel()
	var reading loop.Group
	reading.Go(func() error {
		r.definitions, survey.NoDefinitions = readDefinitions(ctx, s.conn, s.definitions)
		return nil
	})
	if len(s.names) == 0 {
		reading.Go(func() error { r.policies = readPolicies(ctx, s.conn); return nil })
	}
	r.Hooks, failed = readAdmissionHooks(ctx, s.conn)
	_ = reading.Wait() // each keeps its own error
	if survey.NoDefinitions == nil {
		s.definitions = r.definitions
	}
	r.definitions = s.definitions // those of an earlier round are better than none
	r.Hooks = append(r.Hooks, conversionHooks(r.definitions)...)
	for _, h := range r.Hooks {
		if r.pastBypasses {
			h.SkipIfBypassed()
		}
		if len(s.names) == 0 || slices.Contains(s.names, h.Name) {
			wanted = append(wanted, h)
		}
	}
	return wanted, failed
}

func (r *round) readCatalog(ctx context.Context, survey *Survey) (failed *ReadError) {
	ctx, cancel := context.WithTimeout(ctx, r.readTimeout)
	defer cancel()
	if r.Namespaces, failed = readNamespaces(ctx, r.conn); failed != nil {
		if !NotGranted(failed.Err) {
			return failed
		}
		r.Namespaces = guessNamespaces(r.Hooks)
		survey.Warnings = append(survey.Warnings, "namespace selectors cannot be followed: "+failed.Error())
	}
	r.Actions, failed = readActions(ctx, r.conn)
	r.rankActions()
	return failed
}

func (r *round) optionalRead(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.hurried {
		return context.WithTimeout(ctx, min(r.readTimeout, hurriedRead))
	}
	return context.WithTimeout(ctx, r.readTimeout)
}

func (r *round) counters(ctx context.Context) (counters, error) {
	ctx, cancel := r.optionalRead(ctx)
	defer cancel()
	read, err := readCounters(ctx, r.conn)
	return read, countersFailed(err)
}

// countCallsSince tells the inference what the apiserver counted while we sent our requests.
func (r *round) countCallsSince(ctx context.Context, before counters) error {
	after, err := r.counters(ctx)
	if err != nil {
		return err
	}
	if after.started != before.started {
		return countersFailed(errors.New("another apiserver answered the second reading"))
	}
	r.inference.RecordCounters(after.since(before, r.Hooks))
	return nil
}

func countersFailed(err error) error {
	if err == nil {
		return nil
	}
	return &ReadError{Need: "get /metrics", Err: err}
}

// tryAll sends the dry runs for the webhooks and the policies. It returns the obstacle of each wanted webhook, or nil.
func (r *round) tryAll(ctx context.Context, wanted []*webhook.Hook) (obstacles []*ReadError, denials []webhook.PolicyDenial) {
	obstacles, denials = make([]*ReadError, len(wanted)), make([]webhook.PolicyDenial, len(r.policies))
	var tries []func()
	for i, h := range wanted {
		tries = append(tries, func() { obstacles[i] = r.pursue(ctx, h) })
	}
	for i, p := range r.policies {
		tries = append(tries, func() {
			if denial, report := r.tryPolicy(ctx, p); report {
				denials[i] = denial
			}
		})
	}
	loop.Each(tries, r.width(), func(_ int, try func()) { try() })
	return obstacles, slices.DeleteFunc(denials, func(d webhook.PolicyDenial) bool { return d.Policy == "" })
}

func (r *round) width() int {
	if r.hurried {
		return hurriedWidth
	}
	return steadyWidth
}
