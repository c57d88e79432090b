package probing

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/probe"
)

func TestAKubeconfigsCertificatesFollowRotationAndTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var current rest.Config
		rotate := func(life time.Duration) {
			public, private, _ := ed25519.GenerateKey(nil)
			template := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().Add(life)}
			der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
			if err != nil {
				t.Fatal(err)
			}
			current.CertData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
		}
		k := &kubeconfigCertificates{conn: kube.Connect(func() (*rest.Config, error) { return &current, nil }, kube.Options{})}
		want := func(when string, warnings int) {
			t.Helper()
			if got := k.addTo(probe.Result{}).Warnings; len(got) != warnings {
				t.Errorf("%s: the warnings are %q, want %d", when, got, warnings)
			}
		}

		rotate(10 * 24 * time.Hour)
		want("with ten days left", 1)
		rotate(time.Hour)
		want("just after a rotation to one that is renewed often", 0)
		time.Sleep(55 * time.Minute)
		want("once its renewal is overdue", 1)
	})
}
