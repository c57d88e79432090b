// Package manual reads the code blocks of the docs, so that tests run them as they are written.
package manual

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

var codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// A Page is one file of the docs. Its methods fail the test rather than return errors.
type Page struct {
	t          testing.TB
	path, text string
	taken      map[string]bool // by the block's text
}

// Read opens a page by its path in the checkout.
func Read(t testing.TB, path string) *Page {
	t.Helper()
	text, err := os.ReadFile(harness.RepoPath(t, path))
	harness.Must(t, err)
	return &Page{t: t, path: path, text: string(text), taken: map[string]bool{}}
}

// Follow is Read for a test that goes through a whole page. The test fails if it ends with a block of commands that it
// has neither taken nor skipped.
func Follow(t testing.TB, path string) *Page {
	t.Helper()
	p := Read(t, path)
	t.Cleanup(func() {
		if t.Failed() || t.Skipped() {
			return
		}
		for _, block := range p.blocks("sh", "") {
			if !p.taken[block] {
				t.Errorf("%s has commands that were not run:\n%s", path, block)
			}
		}
	})
	return p
}

// Commands returns the one sh block that has the text.
func (p *Page) Commands(text string) string {
	p.t.Helper()
	return p.take("sh", text)
}

// YAML returns the one yaml block that has the text.
func (p *Page) YAML(text string) string {
	p.t.Helper()
	return p.take("yaml", text)
}

// Skip passes over the one sh block that has the text.
func (p *Page) Skip(text string) {
	p.t.Helper()
	p.take("sh", text)
}

// Quote returns the text, which the page must have between backticks. It is for output that the page promises.
func (p *Page) Quote(text string) string {
	p.t.Helper()
	if !strings.Contains(p.text, "`"+text+"`") {
		p.t.Errorf("%s does not quote %q", p.path, text)
	}
	return text
}

func (p *Page) take(language, text string) string {
	p.t.Helper()
	found := p.blocks(language, text)
	if len(found) != 1 {
		p.t.Fatalf("%s has %d %s blocks with %q, want one", p.path, len(found), language, text)
	}
	p.taken[found[0]] = true
	return found[0]
}

func (p *Page) blocks(language, text string) (found []string) {
	for _, match := range codeBlock.FindAllStringSubmatch(p.text, -1) {
		if match[1] == language && strings.Contains(match[2], text) {
			found = append(found, match[2])
		}
	}
	return found
}
