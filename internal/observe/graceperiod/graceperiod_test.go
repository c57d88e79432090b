package graceperiod

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestGracePeriodOfK3sAndRKE2Servers(t *testing.T) {
	const (
		byDefault = 50 * time.Second
		longer    = `["server","--kube-controller-manager-arg","node-monitor-grace-period=2m"]`
	)
	for name, tc := range map[string]struct {
		nodes []string
		want  time.Duration
	}{
		"with no dashes":        {[]string{longer}, 2 * time.Minute},
		"with dashes":           {[]string{`["server","--kube-controller-manager-arg","--node-monitor-grace-period=16s"]`}, 16 * time.Second},
		"split at its sign":     {[]string{`["server","--kube-controller-arg","--node-monitor-grace-period","16s"]`}, 16 * time.Second},
		"the quickest server":   {[]string{longer, `["server"]`}, byDefault},
		"an agent":              {[]string{longer, `["agent","--server","https://example.com"]`}, 2 * time.Minute},
		"a server of only etcd": {[]string{`["server","--disable-controller-manager","true"]`, longer}, 2 * time.Minute},
		"no duration":           {[]string{longer, `["server","--kube-controller-manager-arg","node-monitor-grace-period=soon"]`}, byDefault},
		"no list":               {[]string{`server`}, byDefault},
	} {
		for _, key := range []string{K3sNodeArgs, rke2NodeArgs} {
			var servers []CommandLine
			for _, args := range tc.nodes {
				node := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: args}}}
				if server, found := serverCommandLine(node); found {
					servers = append(servers, server)
				}
			}
			if got, source := Shortest(servers, byDefault); got != tc.want {
				t.Errorf("%s in %s: %s (%s), want %s", name, key, got, source, tc.want)
			}
		}
	}
}
