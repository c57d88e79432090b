package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileSize = 4 << 20
	// maxAliasGrowth bounds what aliases may add to a document, in values. A long string counts as several.
	maxAliasGrowth = 500_000
)

// parseDocument returns the mapping that holds the configuration, with the lines of the file, or else nil.
func parseDocument(data []byte, found *findings) *yaml.Node {
	if len(data) > maxFileSize {
		found.failLine(1+bytes.Count(data[:maxFileSize], []byte("\n")), "",
			"the file is too large: it passes the limit of 4 MiB here; share repeated parts with anchors, or use discover")
		return nil
	}
	root := parseText(data, found, func(line int) int { return line })
	if root != nil && textOf(root, "kind") == "ConfigMap" {
		root = unwrapFiles(root, valueOf(root, "data"), found)
	} else if root != nil && isChartSecret(root) {
		root = unwrapFiles(root, valueOf(root, "stringData"), found)
	}
	if root == nil {
		return nil
	}
	if textOf(root, "kind") == kind && valueOf(root, "clusters") != nil {
		found.failLine(root.Line, "", "this is a kubeconfig; name it in a Blackwatch config, as a target's `internal: {kubeconfig: FILE}`")
		return nil
	}
	found.saw("", root.Line)
	return root
}

// parseText picks the one document that can be a configuration. fileLine turns the text's lines into the file's.
func parseText(text []byte, found *findings, fileLine func(int) int) *yaml.Node {
	text = normalize(text)
	documents, err := splitDocuments(text)
	if err != nil {
		problem := libraryPrefix.ReplaceAllString(err.Error(), "")
		found.failLine(fileLine(lineOfError(text, err)), "", "not valid YAML: %s; the usual causes are tabs, wrong indentation, an open bracket, and a value that needs quotes", clip(problem))
		return nil
	}
	for _, document := range documents {
		walk(document, func(n *yaml.Node) { n.Line = fileLine(n.Line) })
		if !checkAliases(document, found) {
			return nil
		}
	}
	if len(documents) > 1 {
		if ours := slices.DeleteFunc(slices.Clone(documents), isOtherObject); len(ours) > 0 {
			documents = ours
		}
	}
	switch {
	case len(documents) == 0:
		found.failLine(fileLine(1), "", "the config is empty; it needs `apiVersion: %s`, `kind: %s` and `targets`", apiVersion, kind)
	case len(documents) > 1:
		found.failLine(documents[1].Line, "", "a second YAML document begins here; keep one config in a file, with all targets in one list")
	case documents[0].Kind != yaml.MappingNode:
		found.failLine(documents[0].Line, "", "expected keys such as apiVersion, kind and targets, but found %s", shape(documents[0]))
	default:
		return documents[0]
	}
	return nil
}

var versionDirective = regexp.MustCompile(`(?m)^%YAML 1\.2`)

// normalize rewrites, line for line, what the YAML library would trip over or misread.
func normalize(text []byte) []byte {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if utf8.Valid(text) {
		// Text copied from a web page has no-break spaces, which YAML takes for letters.
		text = bytes.ReplaceAll(text, []byte("\u00a0"), []byte(" "))
	}
	if json.Valid(text) {
		return []byte(strings.NewReplacer(`\\`, `\\`, `\/`, `/`, "\t", " ").Replace(string(text)))
	}
	return versionDirective.ReplaceAll(text, []byte("%YAML 1.1"))
}

func splitDocuments(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for stream := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := stream.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		case len(document.Content) > 0 && !isNull(document.Content[0]):
			documents = append(documents, document.Content[0])
		}
	}
}

// isOtherObject recognises what a manifest may hold beside the ConfigMap.
func isOtherObject(document *yaml.Node) bool {
	return !slices.Contains([]string{"", kind, "ConfigMap"}, textOf(document, "kind"))
}

var configKeys = regexp.MustCompile(`(?m)(^|")(targets|probes|services|dependentResourceInfos|servicesAndDependantSelectors)"?\s*:`)

// isChartSecret recognises what the chart renders for a config with receivers. No other Secret is looked into.
func isChartSecret(document *yaml.Node) bool {
	return textOf(document, "kind") == "Secret" && valueOf(valueOf(document, "stringData"), "config.yaml") != nil
}

func unwrapFiles(wrapper, data *yaml.Node, found *findings) *yaml.Node {
	files, _ := entries(data)
	if len(files) > 1 {
		files = slices.DeleteFunc(files, func(file entry) bool { return !configKeys.MatchString(file.value.Value) })
	}
	switch {
	case len(files) == 0:
		found.failLine(wrapper.Line, "data", "the ConfigMap holds no config; put one under a key such as `config.yaml: |`")
		return nil
	case len(files) > 1:
		found.failLine(files[1].line, "data", "the ConfigMap holds two configs, %q and %q; keep one", clip(files[0].name), clip(files[1].name))
		return nil
	case files[0].value.Kind != yaml.ScalarNode:
		found.failLine(files[0].line, "data", "a ConfigMap's values are text; write `%s: |`", clip(files[0].name))
		return nil
	}
	file := files[0].value
	return parseText([]byte(file.Value), found, func(line int) int {
		if file.Style&yaml.LiteralStyle == 0 {
			return file.Line // the lines of a quoted string are not the file's
		}
		return file.Line + line
	})
}

// libraryPrefix is how the YAML library begins an error.
var libraryPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// lineOfError returns the last line of the shortest beginning of the text that fails with the same error.
// The library names no line for some errors, and for bad indentation only the start of the enclosing block.
func lineOfError(text []byte, syntaxErr error) int {
	lines := bytes.SplitAfter(text, []byte("\n"))
	return 1 + sort.Search(len(lines), func(last int) bool {
		_, err := splitDocuments(bytes.Join(lines[:last+1], nil))
		return err != nil && err.Error() == syntaxErr.Error()
	})
}

// checkAliases refuses a document that its aliases make endless or huge, without expanding it.
func checkAliases(root *yaml.Node, found *findings) bool {
	sizes := map[*yaml.Node]int{}
	growth, ok := 0, true
	var measure func(*yaml.Node) int
	measure = func(n *yaml.Node) int {
		if n.Kind == yaml.AliasNode {
			size, finished := sizes[n.Alias]
			growth += size
			switch {
			case !finished:
				found.failLine(n.Line, "", "the alias *%s is inside its own anchor or in another document; write the value out", clip(n.Value))
				ok = false
			case growth > maxAliasGrowth:
				found.failLine(n.Line, "", "the alias *%s expands the file past %d values; nest aliases less deeply", clip(n.Value), maxAliasGrowth)
				ok = false
			}
			return size
		}
		size := 1 + len(n.Value)/16
		for _, child := range n.Content {
			if ok {
				size += measure(child)
			}
		}
		if n.Anchor != "" {
			sizes[n] = size
		}
		return size
	}
	measure(root)
	return ok
}
