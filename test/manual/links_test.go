package manual

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

var (
	link        = regexp.MustCompile(`\[([^\]]*)\]\(([^)\s]*)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	pageName    = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
)

// anchors returns what GitHub makes of the page's headings.
func (p *Page) anchors() (anchors []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(p.prose(), -1) {
		text := strings.ToLower(link.ReplaceAllString(match[1], "$1"))
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(text, ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprintf("%s-%d", anchor, seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

// links returns the relative links in a part of the page, each as a path in the checkout with its anchor.
func (p *Page) links(part string) (targets []string) {
	for _, match := range link.FindAllStringSubmatch(part, -1) {
		switch target := match[2]; {
		case strings.Contains(target, "://"):
		case strings.HasPrefix(target, "#"):
			targets = append(targets, p.path+target)
		default:
			targets = append(targets, path.Join(path.Dir(p.path), target))
		}
	}
	return targets
}

func wantToResolve(t *testing.T, from, target string) {
	t.Helper()
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if _, err := fs.Stat(checkout(t), file); err != nil {
		t.Errorf("%s points to %s, which does not exist", from, file)
	} else if hasAnchor && !slices.Contains(Read(t, file).anchors(), anchor) {
		t.Errorf("%s points to %s, which has no heading for #%s", from, file, anchor)
	}
}

func TestAnchorsAreGitHubs(t *testing.T) {
	page := Page{text: "# Is it `protected`?\n```sh\n# a comment\n```\n## [k3s](a.md), test-page\n## Is it protected\n"}
	if got, want := page.anchors(), []string{"is-it-protected", "k3s-test-page", "is-it-protected-1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachLinkResolves(t *testing.T) {
	for _, page := range All(t) {
		for _, target := range page.links(page.prose()) {
			wantToResolve(t, page.path, target)
		}
	}
}

func TestEachPageThatAFileNamesExists(t *testing.T) {
	notSource, files := []string{".git", "bin", "dist"}, checkout(t)
	harness.Must(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(notSource, name):
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		text, err := fs.ReadFile(files, name)
		for _, target := range slices.Compact(pageName.FindAllString(string(text), -1)) {
			wantToResolve(t, name, target)
		}
		return err
	}))
}

func TestEachPageIsInTheIndex(t *testing.T) {
	readme := Read(t, "README.md")
	_, index, found := strings.Cut(readme.prose(), "\n## Docs\n")
	if !found {
		t.Fatal("the README has no section Docs")
	}
	for _, page := range All(t) {
		if page.path != readme.path && !slices.Contains(readme.links(index), page.path) {
			t.Errorf("the README's index lacks %s", page.path)
		}
	}
}
