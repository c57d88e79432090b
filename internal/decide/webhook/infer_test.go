package webhook

import (
	"slices"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
)

func TestWhatARoundShowsOfTwoWebhooks(t *testing.T) {
	const (
		closed      = `failurePolicy: Fail, clientConfig: {url: "https://a.invalid/"}`
		open        = `failurePolicy: Ignore, clientConfig: {url: "https://b.invalid/"}`
		openSibling = `failurePolicy: Ignore, clientConfig: {url: "https://a.invalid/other"}`
	)
	var (
		passes       = Exchange{Reply: Reply{Outcome: PassedAll}}
		passesLate   = Exchange{Reply: Reply{Outcome: PassedAll}, Took: time.Minute}
		firstDenies  = Exchange{Reply: Reply{Outcome: Denied, Webhook: "first"}}
		firstRefuses = Exchange{Reply: Reply{Outcome: CallFailed, Webhook: "first", Fault: Refused}}
		firstGarbles = Exchange{Reply: Reply{Outcome: CallFailed, Webhook: "first", Fault: BadReply}}
	)
	for name, tc := range map[string]struct {
		first, second string
		exchange      Exchange
		// calls and service are the second's.
		calls   Calls
		service Service
		want    [2]Health
	}{
		"a pass vouches only for one that fails closed": {first: closed, second: open, exchange: passes, want: [2]Health{Alive, NotExercised}},
		"the counters vouch for the other":              {first: closed, second: open, exchange: passes, calls: Calls{Answered: 1}, want: [2]Health{Alive, Alive}},
		"or blame it":                                   {first: closed, second: open, exchange: passes, calls: Calls{Answered: 1, Failed: 2}, want: [2]Health{Alive, Broken}},
		"but not one that fails closed and answers":     {first: closed, second: closed, exchange: firstDenies, calls: Calls{Answered: 1, Failed: 2}, want: [2]Health{Alive, NotExercised}},
		"unless it answers nobody":                      {first: closed, second: closed, exchange: firstDenies, calls: Calls{Failed: 2}, want: [2]Health{Alive, Broken}},
		"only one can have hung":                        {first: closed, second: open, exchange: passesLate, want: [2]Health{Alive, Broken}},
		"either can have hung":                          {first: open, second: open, exchange: passesLate, want: [2]Health{Suspect, Suspect}},
		"a dead listener is dead at every path":         {first: closed, second: openSibling, exchange: firstRefuses, want: [2]Health{Broken, Broken}},
		"a bad reply is one path's":                     {first: closed, second: openSibling, exchange: firstGarbles, want: [2]Health{Broken, NotExercised}},
		"a hidden one has no endpoints":                 {first: closed, second: closed, exchange: firstDenies, service: Service{NoEndpoints: true}, want: [2]Health{Alive, Broken}},
	} {
		first, second := hookOf(t, "name: first, "+tc.first+", "+ruleOn("pods")), hookOf(t, "name: second, "+tc.second+", "+ruleOn("pods"))
		cluster := &Cluster{Hooks: []*Hook{first, second}}
		in := NewInference(cluster)
		tc.exchange.Action = createPod
		in.Record(tc.exchange)
		in.RecordCounters(map[*Hook]Calls{second: tc.calls})
		all := in.Conclude(cluster.Hooks, map[*Hook]Service{second: tc.service}, nil)
		if got := [2]Health{all[0].Health, all[1].Health}; got != tc.want {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

func TestAFailedCallIsToldByItsURL(t *testing.T) {
	var cluster Cluster
	for configuration, client := range map[string]registrationv1.WebhookClientConfig{
		"url":     {URL: new("https://localhost:8443")},
		"service": {Service: &registrationv1.ServiceReference{Namespace: "ns", Name: "gate"}},
		"path":    {Service: &registrationv1.ServiceReference{Namespace: "ns", Name: "gate", Path: new("/v2/"), Port: new(int32(443))}},
	} {
		cluster.Hooks = append(cluster.Hooks, New(Validating, configuration, registrationv1.ValidatingWebhook{Name: "a.b.c", ClientConfig: client}))
	}
	for postedTo, want := range map[string][]string{
		"https://localhost:8443/?timeout=3s":     {"url"},
		"https://gate.ns.svc:443/?timeout=3s":    {"service"},
		"https://gate.ns.svc:443/v2/?timeout=3s": {"path"},
		"https://moved.ns.svc:443/?timeout=3s":   {"path", "service", "url"},
		"":                                       {"path", "service", "url"},
	} {
		var got []string
		for _, h := range NewInference(&cluster).candidates(Exchange{Reply: Reply{Outcome: CallFailed, Webhook: "a.b.c", PostedTo: postedTo}}) {
			got = append(got, h.Configuration)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%q: candidates = %v, want %v", postedTo, got, want)
		}
	}
}
