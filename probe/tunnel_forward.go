package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

const (
	// refusalWait is how long a kubelet gets to say that a port is closed. Of success it says nothing.
	refusalWait     = 500 * time.Millisecond
	mostRefusalSize = 16 << 10
)

// portForward opens a port-forward on a socket of its own, and closes it again.
// It does without client-go's dialer, which waits for the reply beyond any deadline.
func portForward(ctx context.Context, cluster *kube.Connection, path string, port int) error {
	config, err := cluster.Current()
	if err != nil {
		return err
	}
	config.NextProtos = []string{"http/1.1"} // HTTP/2 has no upgrade
	if config.Proxy == nil {
		// Naming the default keeps the transport out of client-go's global cache.
		config.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return kube.ErrCredential
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return fmt.Errorf("%w: %w", kube.ErrCredential, err)
	}
	defer utilnet.CloseIdleConnectionsFor(transport)

	var socket net.Conn
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { socket = info.Conn }}
	req, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), http.MethodGet, server.JoinPath(path).String(), nil)
	if err != nil {
		return err
	}
	req.Header.Set(httpstream.HeaderConnection, httpstream.HeaderUpgrade)
	req.Header.Set(httpstream.HeaderUpgrade, spdy.HeaderSpdy31)
	req.Header.Set(httpstream.HeaderProtocolVersion, "portforward.k8s.io")
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode != http.StatusSwitchingProtocols:
		return upgradeRefusal(resp)
	case port == 0:
		return nil
	}

	// A stream's reply is awaited for 30 s whatever happens to the socket, so that wait is left behind.
	var connecting loop.Group
	done := make(chan struct{})
	connecting.Go(func() error {
		defer close(done)
		return connectPort(upgradedConn{socket, resp.Body}, port)
	})
	select {
	case <-done:
		return connecting.Wait()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// upgradeRefusal keeps the apiserver's refusal of us apart from a kubelet's refusal of the apiserver, which is plain text.
func upgradeRefusal(resp *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, mostRefusalSize))
	var status metav1.Status
	switch {
	case json.Unmarshal(body, &status) == nil && status.Status == metav1.StatusFailure:
		return &apierrors.StatusError{ErrStatus: status}
	case resp.StatusCode == http.StatusTooManyRequests:
		return apierrors.NewTooManyRequests("", 0)
	}
	return fmt.Errorf("HTTP %d: %s", resp.StatusCode, strings.TrimSpace(string(body)))
}

// upgradedConn reads through the reply's body, which holds what arrived together with the headers.
type upgradedConn struct {
	net.Conn
	body io.Reader
}

func (c upgradedConn) Read(p []byte) (int, error) { return c.body.Read(p) }

func connectPort(socket net.Conn, port int) error {
	session, err := spdy.NewClientConnection(socket)
	if err != nil {
		return err
	}
	defer session.Close()
	open := func(streamType string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, streamType)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return session.CreateStream(headers)
	}
	complaints, err := open(corev1.StreamTypeError)
	if err != nil {
		return err
	}
	if _, err := open(corev1.StreamTypeData); err != nil {
		return err
	}
	defer time.AfterFunc(refusalWait, func() { _ = complaints.Reset() }).Stop()
	if complaint, _ := io.ReadAll(io.LimitReader(complaints, mostRefusalSize)); len(complaint) > 0 {
		return errors.New(string(complaint))
	}
	return nil
}
