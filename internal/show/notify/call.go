package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"
)

const callTimeout = 10 * time.Second

var errBadURL = errors.New("its URL cannot be parsed")

// call makes one request. It goes around http.Client, which would quote the URL in errors and carry
// the headers to wherever a redirect points.
func (r *receiver) call(ctx context.Context, method, address string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return errBadURL
	}
	req.Header.Set("User-Agent", "blackwatch")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	if r.spec.HeadersFile != "" {
		headers, err := readHeaders(r.spec.HeadersFile)
		if err != nil {
			return err
		}
		maps.Copy(req.Header, headers)
		req.Host = cmp.Or(headers.Get("Host"), req.Host)
	}

	resp, err := r.transport.RoundTrip(req)
	if err != nil {
		return describe(ctx, err)
	}
	defer func() { _ = resp.Body.Close() }()
	switch resp.StatusCode / 100 {
	case 2:
		return nil
	case 3:
		return &refusal{code: resp.StatusCode, why: "redirects are not followed: configure the final URL"}
	}
	return readRefusal(req, resp)
}

// describe passes on only those errors that are known to quote nothing but the host.
func describe(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("no answer within %s", callTimeout)
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate
	}
	return errors.New("it hung up, or does not speak the protocol that its URL names")
}

var headerLine = regexp.MustCompile(`^([\w!#$%&'*+.^|~-]+):[ \t]*([\t\P{Cc}]*)$`)

func readHeaders(path string) (http.Header, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read headersFile: %w", err)
	}
	headers := http.Header{}
	for i, line := range strings.Split(string(data), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		parts := headerLine.FindStringSubmatch(line)
		if parts == nil {
			return nil, fmt.Errorf(`%s:%d: write each header as "Name: value"`, path, i+1)
		}
		headers.Add(parts[1], parts[2])
	}
	return headers, nil
}
