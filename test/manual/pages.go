package manual

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// All opens the README, the changelog and every page under docs.
func All(t testing.TB) []*Page {
	t.Helper()
	pages := []*Page{Read(t, "README.md"), Read(t, "CHANGELOG.md")}
	harness.Must(t, fs.WalkDir(checkout(t), "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			pages = append(pages, Read(t, name))
		}
		return err
	}))
	return pages
}

func checkout(t testing.TB) fs.FS { return os.DirFS(harness.RepoPath(t, ".")) }

// Path is the page's path in the checkout.
func (p *Page) Path() string { return p.path }

// CodeLines returns each line of the page's blocks, fenced or indented, and each piece of its text between backticks.
func (p *Page) CodeLines() (lines []string) {
	for _, match := range codeBlock.FindAllStringSubmatch(p.text, -1) {
		lines = append(lines, strings.Split(strings.ReplaceAll(match[2], "\\\n", " "), "\n")...)
	}
	for line := range strings.Lines(p.prose()) {
		if strings.HasPrefix(line, "    ") {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	for _, match := range codeSpan.FindAllStringSubmatch(p.prose(), -1) {
		lines = append(lines, strings.ReplaceAll(match[1], "\n", " "))
	}
	return lines
}
