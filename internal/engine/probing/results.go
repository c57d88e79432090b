package probing

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/expiry"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// intermittent returns what stands for an Up result of a probe that keeps failing.
func intermittent(up, failure probe.Result, failures int) probe.Result {
	often := fmt.Sprintf("%d of the last %d looks failed", failures, policy.IntermittentOf)
	up.State, up.Reason, up.Message, up.Culprits = probe.Degraded, model.ReasonIntermittent, often+": "+failure.Message, failure.Culprits
	up.Evidence.Faults = slices.Clone(failure.Evidence.Faults)
	for i := range up.Evidence.Faults {
		f := &up.Evidence.Faults[i]
		f.Reason, f.Summary, f.Details, f.Stops = up.Reason, "at times "+f.Summary, append([]string{often}, f.Details...), 0
	}
	return up
}

// assignKubeconfig has the target's first probe tell of the kubeconfig's certificates, unless one asks the apiserver.
func (s *Set) assignKubeconfig(internal *kube.Connection) {
	first := slices.IndexFunc(s.probes, func(p *probeState) bool { return p.spec.In != config.InManagement && p.spec.APIServer == nil })
	if first >= 0 && !slices.ContainsFunc(s.probes, func(p *probeState) bool { return p.gate.IsPath }) {
		s.probes[first].kubeconfig = &kubeconfigCertificates{conn: internal}
	}
}

// certificateLife is how long a kubeconfig's certificates are not parsed again, unless they change.
const certificateLife = time.Minute

// kubeconfigCertificates are those of a connection. A fleet cannot afford to parse them at each look.
type kubeconfigCertificates struct {
	conn       *kube.Connection
	ca, client []byte
	parsed     []evidence.Certificate
	parsedAt   time.Time
}

func (k *kubeconfigCertificates) addTo(result probe.Result) probe.Result {
	if k == nil {
		return result
	}
	current, err := k.conn.Current()
	if err != nil {
		return result
	}
	if now := time.Now(); now.Sub(k.parsedAt) > certificateLife || !bytes.Equal(k.ca, current.CAData) || !bytes.Equal(k.client, current.CertData) {
		k.ca, k.client, k.parsed, k.parsedAt = current.CAData, current.CertData, probe.KubeconfigCertificates(current, now), now
	}
	result.Evidence.Certificates = slices.Concat(result.Evidence.Certificates, k.parsed)
	result.Warnings = slices.Concat(result.Warnings, expiry.Warnings(k.parsed, time.Now()))
	return result
}
