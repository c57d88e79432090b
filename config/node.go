package config

import "go.yaml.in/yaml/v3"

// An entry is one key of a mapping, with its alias resolved.
type entry struct {
	name  string
	line  int
	value *yaml.Node
}

// entries lists a mapping with its merge keys (<<) applied. It also returns the keys that were written twice, and
// merge keys that name no mapping.
func entries(mapping *yaml.Node) (list, faulty []entry) {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil, nil
	}
	seen := map[string]bool{}
	var merged []*yaml.Node
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		name := resolve(mapping.Content[i])
		e := entry{name.Value, mapping.Content[i].Line, resolve(mapping.Content[i+1])}
		switch {
		case name.Tag == "!!merge" && e.value.Kind == yaml.SequenceNode:
			merged = append(merged, e.value.Content...)
		case name.Tag == "!!merge":
			merged = append(merged, mapping.Content[i+1])
		case seen[e.name]:
			faulty = append(faulty, e)
		default:
			seen[e.name] = true
			list = append(list, e)
		}
	}
	for _, source := range merged {
		if resolve(source).Kind != yaml.MappingNode {
			faulty = append(faulty, entry{mergeKey, source.Line, source})
		}
		inherited, inheritedFaulty := entries(resolve(source))
		faulty = append(faulty, inheritedFaulty...)
		for _, e := range inherited {
			if !seen[e.name] {
				seen[e.name] = true
				list = append(list, e)
			}
		}
	}
	return list, faulty
}

const mergeKey = "<<"

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func valueOf(mapping *yaml.Node, name string) *yaml.Node {
	list, _ := entries(mapping)
	for _, e := range list {
		if e.name == name {
			return e.value
		}
	}
	return nil
}

func textOf(mapping *yaml.Node, name string) string {
	if value := valueOf(mapping, name); value != nil {
		return value.Value
	}
	return ""
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// walk visits each node as it was written, without following aliases.
func walk(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		walk(child, visit)
	}
}

// shape describes a node without quoting it: a value in the wrong place may be a credential.
func shape(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "a set of keys"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "a single value"
	}
}
