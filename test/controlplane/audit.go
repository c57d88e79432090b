package controlplane

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, users: [admin, kubelet, "system:apiserver"]}
- {level: Request, verbs: [create, update, patch, delete, deletecollection]}
- {level: Metadata}
`

// A Request is one entry of the apiserver's audit log.
type Request struct {
	Time time.Time // of its arrival
	User string    // empty if it was not authenticated
	Verb string    // get, list, watch, create, update, patch, delete or deletecollection
	URI  string
	Code int
	Body json.RawMessage // of a write

	Group, Resource, Subresource, Namespace, Name string
}

// DryRun reports whether the request's URL asked for a dry run.
func (r Request) DryRun() bool { return strings.Contains(r.URI, "dryRun=All") }

// Write reports whether the request tried to change something, whatever came of
// it. Dry runs, and access and token reviews, store nothing and are not writes.
func (r Request) Write() bool {
	if r.Group == "authorization.k8s.io" || r.Group == "authentication.k8s.io" {
		return false
	}
	// A DELETE with a body ignores the dry run in its URL, so it always counts.
	return strings.HasPrefix(r.Verb, "delete") || slices.Contains([]string{"create", "update", "patch"}, r.Verb) && !r.DryRun()
}

// Refused reports whether the request got 401 or 403.
func (r Request) Refused() bool {
	return r.Code == http.StatusUnauthorized || r.Code == http.StatusForbidden
}

func (r Request) String() string { return fmt.Sprintf("%s %s (%d)", r.Verb, r.URI, r.Code) }

// Requests returns what the user of that name has asked so far, oldest first. A
// watch is listed once it has started, anything else just after its reply.
func (cp *ControlPlane) Requests(user string) ([]Request, error) {
	if user == cp.Admin.Name {
		return nil, errors.New("the administrator is not audited: use NewUser")
	}
	cp.audit.mu.Lock()
	defer cp.audit.mu.Unlock()
	if err := cp.audit.catchUp(cp.path("audit.log")); err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	return slices.Clone(cp.audit.byUser[user]), nil
}

type auditLog struct {
	mu     sync.Mutex
	offset int64
	seen   map[string]bool
	byUser map[string][]Request
}

type auditEvent struct {
	AuditID, RequestURI, Verb string
	RequestReceivedTimestamp  time.Time
	RequestObject             json.RawMessage
	User                      struct{ Username string }
	ResponseStatus            struct{ Code int }
	ObjectRef                 struct{ APIGroup, Resource, Subresource, Namespace, Name string }
}

func (l *auditLog) catchUp(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.Seek(l.offset, io.SeekStart); err != nil {
		return err
	}
	if l.seen == nil {
		l.seen, l.byUser = map[string]bool{}, map[string][]Request{}
	}
	for reader := bufio.NewReader(file); ; {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // a line that is half written is read next time
		} else if err != nil {
			return err
		}
		var event auditEvent
		if err := json.Unmarshal(line, &event); err != nil {
			return err
		}
		l.offset += int64(len(line))
		l.add(event)
	}
}

func (l *auditLog) add(event auditEvent) {
	if l.seen[event.AuditID] {
		return // a watch is logged again when it ends
	}
	l.seen[event.AuditID] = true
	user, object := event.User.Username, event.ObjectRef
	l.byUser[user] = append(l.byUser[user], Request{
		Time: event.RequestReceivedTimestamp, User: user, Verb: event.Verb, URI: event.RequestURI,
		Code: event.ResponseStatus.Code, Body: event.RequestObject,
		Group: object.APIGroup, Resource: object.Resource, Subresource: object.Subresource,
		Namespace: object.Namespace, Name: object.Name,
	})
}
