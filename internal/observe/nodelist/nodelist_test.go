package nodelist

import (
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
)

func TestWhoMayAskForANodesCertificate(t *testing.T) {
	for _, test := range []struct {
		user, group string
		want        bool
	}{
		{"system:node:w1", "system:nodes", true},
		{"system:node:w2", "system:nodes", false},
		{"system:node:w2", "system:bootstrappers", false},
		{"system:bootstrap:abcdef", "system:bootstrappers", true},
		{"kubelet-bootstrap", "system:bootstrappers", true},
		{openShiftBootstrapper, "system:serviceaccounts", true},
		{"system:serviceaccount:default:node-bootstrapper", "system:serviceaccounts", false},
		{"w1", "system:nodes", false},
		{"admin", "system:masters", false},
	} {
		request := certificatesv1.CertificateSigningRequestSpec{Username: test.user, Groups: []string{test.group}}
		if got := mayAskFor(request, "w1"); got != test.want {
			t.Errorf("%s in %s may ask for w1: %t", test.user, test.group, got)
		}
	}
}
