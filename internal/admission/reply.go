package admission

import (
	"errors"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// A webhook chooses the code, reason and details of its denial, and the end of the message. Only the start of the
// message is the apiserver's own, so every pattern is anchored there.
var (
	failedCall       = regexp.MustCompile(`(?s)^Internal error occurred: failed calling webhook "([^"]+)": ?(.*)$`)
	denial           = regexp.MustCompile(`^admission webhook "([^"]+)" denied the request`)
	failedConversion = regexp.MustCompile(`(?s)^(?:Internal error occurred: )?conversion webhook for \S+ Kind=\S+ (.*)$`)
)

// FailedCall returns the name of the admission webhook that the apiserver could not call, if that is what err says.
func FailedCall(err error) (webhook string, ok bool) {
	webhook, _, ok = failure(err)
	return webhook, ok
}

// Denial returns the name of the webhook that refused a request, if that is what err says. Such a webhook is alive.
func Denial(err error) (webhook string, ok bool) {
	match := denial.FindStringSubmatch(statusMessage(err))
	if match == nil {
		return "", false
	}
	return match[1], true
}

func failure(err error) (webhook, detail string, ok bool) {
	match := failedCall.FindStringSubmatch(statusMessage(err))
	if match == nil {
		return "", "", false
	}
	return match[1], strings.TrimPrefix(match[2], "failed to call webhook: "), true
}

func statusMessage(err error) string {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return ""
	}
	return status.Status().Message
}
