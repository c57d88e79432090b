// Package expiry says which certificates are about to run out.
package expiry

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// The roles of a certificate, which are also a label of the metric.
const (
	Serving     = "serving"
	CA          = "ca"
	Client      = "client"
	OtherClient = "other-client"
	WebhookCA   = "webhook-ca"
)

const (
	day = 24 * time.Hour
	// notice is how long before its end a certificate is warned of.
	notice = 30 * day
	// Urgent is how long before its end it raises an alert.
	Urgent = 7 * day
)

// OfServer returns the first of a server's certificates to expire.
func OfServer(chain []*x509.Certificate, now time.Time) []evidence.Certificate {
	if len(chain) == 0 {
		return nil
	}
	return dated(Serving, "the apiserver's serving certificate", slices.MinFunc(chain, byExpiry), now)
}

// OfKubeconfig returns our client certificate and our CA bundle, as far as we have them.
func OfKubeconfig(client, authorities []*x509.Certificate, now time.Time) (found []evidence.Certificate) {
	if len(client) > 0 {
		found = dated(Client, "our client certificate", client[0], now)
	}
	if ca := lastOf(authorities); ca != nil {
		found = append(found, dated(CA, "the CA bundle in our kubeconfig", ca, now)...)
	}
	return found
}

// OfBundle returns when a CA bundle expires. It is zero if that has no certificate, or one that is issued for a week or
// less and whose renewal is not overdue.
func OfBundle(bundle []*x509.Certificate, now time.Time) time.Time {
	if last := lastOf(bundle); last != nil && !renewedOften(last, Urgent, now) {
		return last.NotAfter
	}
	return time.Time{}
}

// lastOf returns the certificate that lasts longest, since a bundle keeps the old one during a rotation.
func lastOf(bundle []*x509.Certificate) *x509.Certificate {
	if len(bundle) == 0 {
		return nil
	}
	return slices.MaxFunc(bundle, byExpiry)
}

func byExpiry(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }

func renewedOften(c *x509.Certificate, period time.Duration, now time.Time) bool {
	life := c.NotAfter.Sub(c.NotBefore)
	return life <= period+time.Hour && c.NotAfter.Sub(now) > life/10
}

// dated leaves out a certificate that was issued for a day or so until its renewal is overdue. It is always near its end.
func dated(role, name string, c *x509.Certificate, now time.Time) []evidence.Certificate {
	if renewedOften(c, day, now) {
		return nil
	}
	return []evidence.Certificate{{Role: role, Name: name, NotAfter: c.NotAfter}}
}

// Warnings has a line for each certificate that has expired, or soon will.
func Warnings(certificates []evidence.Certificate, now time.Time) (warnings []string) {
	for _, c := range certificates {
		if when := Describe(c.NotAfter, now); when != "" {
			warnings = append(warnings, c.Name+" "+when)
		}
	}
	return warnings
}

// Describe says when a certificate expires if that is soon or past, and else returns "".
func Describe(notAfter, now time.Time) string {
	when := notAfter.UTC().Format("2006-01-02 15:04 MST")
	switch {
	case notAfter.IsZero():
	case notAfter.Before(now):
		return "expired on " + when
	case notAfter.Before(now.Add(notice)):
		return "expires on " + when
	}
	return ""
}

// FirstOfEachRole keeps of each role the certificate that expires first.
func FirstOfEachRole(certificates []evidence.Certificate) (first []evidence.Certificate) {
	for _, c := range certificates {
		if i := slices.IndexFunc(first, func(known evidence.Certificate) bool { return known.Role == c.Role }); i < 0 {
			first = append(first, c)
		} else if c.NotAfter.Before(first[i].NotAfter) {
			first[i] = c
		}
	}
	return first
}
