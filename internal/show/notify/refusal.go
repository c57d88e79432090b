package notify

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

// A refusal is a receiver's answer that is no success.
type refusal struct {
	code int
	// why is the start of the reply, with our credentials taken out.
	why string
	// retryAfter is how long the receiver asks us to wait, or zero.
	retryAfter time.Duration
}

func (r *refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("it answered %d %s: %s", r.code, http.StatusText(r.code), r.why), ": ")
}

// final reports whether to send the same again would be in vain, after so many failures in a row.
func (r *refusal) final(failures int) bool {
	// A token in headersFile may be in the middle of its rotation.
	const credentialTries = 5
	switch r.code {
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	case http.StatusUnauthorized, http.StatusForbidden:
		return failures >= credentialTries
	}
	return r.code < http.StatusInternalServerError
}

var word = regexp.MustCompile(`[\pL\pN]+`)

// readRefusal blanks every word of the reply that the request's URL or credentials have too, since it may echo
// them. Going by words catches them however their punctuation is escaped.
func readRefusal(req *http.Request, resp *http.Response) *refusal {
	sent := []string{req.URL.Path, req.URL.EscapedPath(), req.URL.RawQuery}
	for _, values := range req.URL.Query() {
		sent = append(sent, values...)
	}
	password, _ := req.URL.User.Password()
	sent = append(sent, req.URL.User.Username(), password)
	for name, values := range req.Header {
		if name != "User-Agent" && name != "Content-Type" {
			sent = append(sent, values...)
		}
	}
	secrets := word.FindAllString(strings.Join(sent, " "), -1)

	const mostRead, mostShown, shortestToken = 64 << 10, 200, 6
	body, _ := io.ReadAll(io.LimitReader(resp.Body, mostRead)) // the code alone will do
	why := word.ReplaceAllStringFunc(string(body), func(w string) string {
		if slices.ContainsFunc(secrets, func(s string) bool { return w == s || len(s) >= shortestToken && strings.Contains(w, s) }) {
			return "***"
		}
		return w
	})
	retryAfter, _ := time.ParseDuration(resp.Header.Get("Retry-After") + "s") // a date is left to our own back-off
	return &refusal{
		code: resp.StatusCode, why: evidence.Cut(report.Text(strings.Join(strings.Fields(why), " ")), mostShown), retryAfter: retryAfter,
	}
}
