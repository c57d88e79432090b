package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// A CA signs certificates for test servers and clients.
type CA struct {
	// PEM is the CA's certificate, for a kubeconfig or a caBundle.
	PEM []byte

	self Certificate
}

// A Certificate is a key pair in the forms that files and servers need.
type Certificate struct {
	CertPEM, KeyPEM []byte
	TLS             tls.Certificate
}

// A CertificateRequest describes a certificate that serves for both servers and clients.
type CertificateRequest struct {
	Hosts    []string  // a server's DNS names and IP addresses
	User     string    // a client's name
	Groups   []string  // a client's groups
	NotAfter time.Time // zero is a year from now; the past makes an expired one
}

// NewCA returns a CA that nobody trusts yet. A zero notAfter is a year from now.
func NewCA(notAfter time.Time) *CA {
	template := certificateTemplate(CertificateRequest{User: "test-ca-" + rand.Text(), NotAfter: notAfter})
	template.IsCA, template.BasicConstraintsValid = true, true
	template.KeyUsage |= x509.KeyUsageCertSign
	self := sign(template, nil)
	return &CA{PEM: self.CertPEM, self: self}
}

// Issue signs a new certificate.
func (ca *CA) Issue(request CertificateRequest) Certificate {
	return sign(certificateTemplate(request), &ca.self.TLS)
}

func certificateTemplate(request CertificateRequest) *x509.Certificate {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: request.User, Organization: request.Groups},
		NotBefore:   time.Now().AddDate(-1, 0, 0),
		NotAfter:    request.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().AddDate(1, 0, 0)
	}
	for _, host := range request.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// sign makes a key and its certificate, self-signed if there is no issuer.
func sign(template *x509.Certificate, issuer *tls.Certificate) Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey))
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))})
	return Certificate{CertPEM: certPEM, KeyPEM: keyPEM, TLS: must(tls.X509KeyPair(certPEM, keyPEM))}
}

// must is for calls that do no I/O, and fail only if the calling code is wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
