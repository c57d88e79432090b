package evidence

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Cut shortens text that a cluster can make as long as it likes.
func Cut(text string, most int) string {
	for i := range text {
		if most--; most < 0 {
			return text[:i] + "…"
		}
	}
	return text
}

var webhookURL = regexp.MustCompile(`(Post "https://[^/?"]*)[^"]*"`)

// WithoutWebhookPaths cuts the webhook URLs in an apiserver's message down to their hosts, since a path may hold a token.
func WithoutWebhookPaths(message string) string { return webhookURL.ReplaceAllString(message, `$1"`) }

// List names the first few and counts the rest.
func List(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Count writes a number with its noun, such as "1 webhook" or "2 webhooks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Union returns a, and then what b adds to it. It changes neither.
func Union[T comparable](a []T, b ...T) []T {
	a = slices.Clip(a)
	for _, item := range b {
		if !slices.Contains(a, item) {
			a = append(a, item)
		}
	}
	return a
}
