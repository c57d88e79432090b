package admission

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// A webhook chooses the code, reason and details of its denial, and the end of the message. Only the start of the
// message is the apiserver's own, so every pattern is anchored there.
var (
	failedCall       = regexp.MustCompile(`(?s)^Internal error occurred: failed calling webhook "([^"]+)": ?(.*)$`)
	denial           = regexp.MustCompile(`^admission webhook "([^"]+)" denied the request`)
	failedConversion = regexp.MustCompile(`(?s)^(?:Internal error occurred: )*(?:(?:storage is \(re\)initializing: |failed to read one or more \S+ from the storage: ).*?)?conversion webhook for \S+ Kind=\S+ (.*)$`)
	notGranted       = regexp.MustCompile(`^(?:\S+ (?:"[^"]*" )?is )?forbidden: User "`)
	overQuota        = regexp.MustCompile(`^\S+ "[^"]*" is forbidden: (?:exceeded|failed) quota`)
	policyDenial     = regexp.MustCompile(`(?s)^(?:\S+ (?:"[^"]*" )?is )?forbidden: ValidatingAdmissionPolicy '([^']+)' (?:with binding '([^']+)' )?denied request: (.*)$`)

	// The URL is dropped from what we quote, because its path may hold a token.
	post = regexp.MustCompile(`^Post "(?:[^"\\]|\\.)*": `)
	// postedURL tells webhooks of one name apart.
	postedURL = regexp.MustCompile(`^Post "([^"\\]*)": `)
)

// FailedCall returns the name of the admission webhook that the apiserver could not call, if that is what err says.
func FailedCall(err error) (name string, ok bool) {
	name, _, ok = failure(err)
	return name, ok
}

// Denial returns the name of the webhook that refused a request, if that is what err says. Such a webhook is alive.
func Denial(err error) (name string, ok bool) {
	match := denial.FindStringSubmatch(statusMessage(err))
	if match == nil {
		return "", false
	}
	return match[1], true
}

// DeniedByPolicy reads a policy's denial. Only the message is the policy's own.
func DeniedByPolicy(err error) (webhook.PolicyDenial, bool) {
	match := policyDenial.FindStringSubmatch(statusMessage(err))
	if match == nil {
		return webhook.PolicyDenial{}, false
	}
	return webhook.PolicyDenial{Policy: match[1], Binding: match[2], Message: match[3]}, true
}

func failure(err error) (name, detail string, ok bool) {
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

// readReply says what the answer to a request shows of webhooks.
func readReply(action webhook.Action, err error) webhook.Reply {
	if name, detail, failed := failure(err); failed {
		reply := webhook.Reply{Outcome: webhook.CallFailed, Webhook: name}
		reply.Fault, reply.Cause = classify(detail)
		if posted := postedURL.FindStringSubmatch(detail); posted != nil {
			reply.PostedTo = posted[1]
		}
		return reply
	}
	if detail, failed := conversionFailure(err); failed {
		fault, cause := classify(detail)
		return webhook.Reply{Outcome: webhook.ConversionFailed, Fault: fault, Cause: cause, Declined: fault == webhook.BadReply && !garbled(cause)}
	}
	if name, denied := Denial(err); denied {
		return webhook.Reply{Outcome: webhook.Denied, Webhook: name}
	}
	return webhook.Reply{Outcome: progressOf(action, err)}
}

// progressOf says how far a request got whose reply names no webhook.
func progressOf(action webhook.Action, err error) webhook.Outcome {
	missedPod := action.Verb == webhook.Create && action.Resource.Sub != "" && statusMessage(err) == `pods "`+sampleName+`" not found`
	switch {
	case NotGranted(err):
		return webhook.NotGranted
	case action.Verb == webhook.List:
		return webhook.Inconclusive
	case err == nil, apierrors.IsAlreadyExists(err):
		return webhook.PassedAll
	case overQuota.MatchString(statusMessage(err)), missedPod:
		return webhook.PassedValidating
	case apierrors.IsInvalid(err):
		return webhook.PassedMutating
	}
	return webhook.Inconclusive
}

// classify reads the apiserver's account of a failed call.
func classify(detail string) (webhook.Fault, string) {
	cause := post.ReplaceAllString(detail, "")
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(cause, part) })
	}
	switch {
	case strings.HasPrefix(cause, "could not get REST client") && has("certificate"):
		return webhook.BadTLS, cause
	case cause == detail:
		// The exchange itself worked. The rest may be the webhook's own words, so it is not searched.
		return classifyAnswer(cause), cause
	case tunnelDown.MatchString(cause):
		return webhook.NoTunnel, cause
	case has("no endpoints available"):
		return webhook.NoEndpoints, cause
	case strings.HasPrefix(cause, `service "`) && has("not found"), has("no service port"):
		return webhook.NoService, cause
	case has("connection refused"):
		return webhook.Refused, cause
	case has("deadline exceeded", " timeout", "Timeout exceeded", "timed out") && !has("no such host"):
		return webhook.Hanging, cause
	case has("x509:", "tls:", "HTTP response to HTTPS client"):
		return webhook.BadTLS, cause
	}
	return webhook.Unreachable, cause
}

func classifyAnswer(cause string) webhook.Fault {
	if strings.HasPrefix(cause, "context deadline exceeded") || strings.HasPrefix(cause, "unexpected error when reading response body") {
		return webhook.Hanging
	}
	return webhook.BadReply
}

// conversionFailure reports whether err says that a conversion webhook failed, and how.
func conversionFailure(err error) (detail string, ok bool) {
	match := failedConversion.FindStringSubmatch(statusMessage(err))
	if match == nil {
		return "", false
	}
	return strings.TrimPrefix(match[1], "failed: "), true
}

// NotGranted reports whether err is the authorizer's refusal. Admission plugins answer 403 too.
func NotGranted(err error) bool {
	return apierrors.IsForbidden(err) && notGranted.MatchString(statusMessage(err))
}

// garbled reports whether a conversion failed because the reply was no ConversionReview, rather than by the webhook's choice.
func garbled(cause string) bool {
	return slices.ContainsFunc([]string{"the server ", "an error on the server", "0-length response", "couldn't get version/kind",
		"no response provided", "expected response.uid", "expected webhook response", "serializer for", "invalid character"},
		func(start string) bool { return strings.HasPrefix(cause, start) })
}

var (
	// These are Konnectivity's words for having no agent, now and in older releases, and the apiserver's for not
	// getting through to Konnectivity.
	tunnelDown = regexp.MustCompile(`No (?:agent|backend) available|dialing proxy "[^"]*" failed|dial unix \S+: connect: `)
	// A proxy that speaks HTTP CONNECT answers alike whether it has no agent or one backend is dead.
	tunnelRefused = regexp.MustCompile(`proxy error from \S+ while dialing|via proxy \S+ failed`)
)

// BlamesTunnel reads the apiserver's account of a failed dial, and reports whether its tunnel into the cluster is at
// fault or may be.
func BlamesTunnel(account string) (perhaps, surely bool) {
	surely = tunnelDown.MatchString(account)
	return surely || tunnelRefused.MatchString(account), surely
}

var refuser = regexp.MustCompile(`failed calling webhook \\*"([^"\\]+)\\*"|admission webhook \\*"([^"\\]+)\\*" denied|ValidatingAdmissionPolicy '([^']+)'`)

// Refuser returns the webhook or policy that is named in a refusal which a controller or an API has quoted, or the zero value.
func Refuser(quote string) evidence.Subject {
	switch match := refuser.FindStringSubmatch(quote); {
	case match == nil:
		return evidence.Subject{}
	case match[3] != "":
		return evidence.Subject{Kind: evidence.Policy, Name: match[3]}
	default:
		return evidence.Subject{Kind: evidence.Webhook, Name: match[1] + match[2]}
	}
}

// Unwritten reports whether err proves that a write was not made. A timeout or a 5xx can follow one that was.
func Unwritten(err error) bool {
	_, failedCall := FailedCall(err)
	_, denied := Denial(err)
	status, answered := errors.AsType[*apierrors.StatusError](err)
	refused := failedCall || denied || answered && status.ErrStatus.Code < http.StatusInternalServerError
	return refused && !errors.Is(err, kube.ErrInDoubt)
}
