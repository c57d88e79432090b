package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

var (
	// statusOpening finds the message of a Status that was cut off at maxErrorBody.
	statusOpening = regexp.MustCompile(`"status":\s*"Failure".*?"message":\s*("(?:[^"\\]|\\[^u]|\\u\w{4})*)`)
)

// statusError returns nil for a 2xx, and otherwise an error that apierrors understands.
func statusError(code int, header http.Header, body []byte) error {
	if code/100 == 2 {
		return nil
	}
	status := decodeStatus(body)
	if status.Status != metav1.StatusFailure {
		// Throttling, health checks and proxies answer in plain text.
		text := evidence.Cut(strings.ToValidUTF8(string(bytes.TrimSpace(body)), ""), 300)
		status = metav1.Status{Status: metav1.StatusFailure, Message: fmt.Sprintf("HTTP %d: %s", code, text)}
	}
	if seconds, err := strconv.ParseInt(header.Get("Retry-After"), 10, 32); err == nil && status.Details == nil {
		status.Details = &metav1.StatusDetails{RetryAfterSeconds: int32(seconds)}
	}
	status.Code, status.Message = int32(code), evidence.Cut(evidence.WithoutWebhookPaths(status.Message), maxMessage)
	return &apierrors.StatusError{ErrStatus: status}
}

// decodeStatus returns the zero Status if the body is none.
func decodeStatus(body []byte) (status metav1.Status) {
	if raw, ok := unwrapProtobuf(body); ok {
		_ = status.Unmarshal(raw)
		return status
	}
	if json.Unmarshal(body, &status) == nil {
		return status
	}
	// A webhook's long denial must still name the webhook.
	if match := statusOpening.FindSubmatch(body[:min(len(body), 2*maxMessage)]); match != nil {
		if json.Unmarshal([]byte(string(match[1])+`"`), &status.Message) == nil {
			status.Status = metav1.StatusFailure
		}
	}
	return status
}
