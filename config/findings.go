package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// maxFindings keeps the report on a file that is no config at all readable, and quick.
const maxFindings = 200

// A key is the way to a value, such as targets[0].probes[2].name. The empty key is the whole document.
type key string

func (k key) field(name string) key {
	if k == "" {
		return key(name)
	}
	return k + "." + key(name)
}

func (k key) index(i int) key { return k + "[" + key(strconv.Itoa(i)) + "]" }

func (k key) parent() key { return k[:max(0, strings.LastIndexAny(string(k), ".["))] }

type finding struct {
	line int
	at   key
	text string
}

// findings collects a file's errors and warnings, and knows where each key was written.
type findings struct {
	file  string
	lines map[key]int
	// origins maps the keys of a translated config to those of the file that it came from.
	origins map[key]key
	// failed holds the keys that have an error. One mistake gets one message.
	failed           map[key]bool
	errors, warnings []finding
}

func (f *findings) saw(at key, line int) {
	if f.lines == nil {
		f.lines = map[key]int{}
	}
	f.lines[at] = line
}

// written reports whether the file has the key, which tells a zero from a value that was left out.
func (f *findings) written(at key) bool {
	_, ok := f.lines[f.origin(at)]
	return ok
}

func (f *findings) origin(at key) key {
	for k := at; k != "" && f.origins != nil; k = k.parent() {
		if origin, ok := f.origins[k]; ok {
			return origin + at[len(k):]
		}
	}
	return at
}

// line returns where a key was written, or else the nearest key that encloses it.
func (f *findings) line(at key) int {
	for ; at != ""; at = at.parent() {
		if line, ok := f.lines[at]; ok {
			return line
		}
	}
	return f.lines[""]
}

func (f *findings) full() bool { return len(f.errors) >= maxFindings }

// excuse silences further errors about a key and all within it.
func (f *findings) excuse(at key) {
	if f.failed == nil {
		f.failed = map[key]bool{}
	}
	f.failed[at] = true
}

func (f *findings) excused(at key) bool {
	for at = f.origin(at); at != ""; at = at.parent() {
		if f.failed[at] {
			return true
		}
	}
	return false
}

// fail reports a value that is wrong in itself. Nothing more is said about it.
func (f *findings) fail(at key, format string, args ...any) {
	f.conflict(at, format, args...)
	f.excuse(f.origin(at))
}

// conflict reports a mistake that leaves the keys within worth checking.
func (f *findings) conflict(at key, format string, args ...any) {
	if !f.excused(at) {
		at = f.origin(at)
		f.failLine(f.line(at), at, format, args...)
	}
}

func (f *findings) failLine(line int, at key, format string, args ...any) {
	if !f.full() {
		f.errors = append(f.errors, finding{line, at, fmt.Sprintf(format, args...)})
	}
}

func (f *findings) warn(at key, format string, args ...any) {
	at = f.origin(at)
	f.warnLine(f.line(at), at, format, args...)
}

func (f *findings) warnLine(line int, at key, format string, args ...any) {
	if len(f.warnings) < maxFindings {
		f.warnings = append(f.warnings, finding{line, at, fmt.Sprintf(format, args...)})
	}
}

func (f *findings) err() error {
	if len(f.errors) == 0 {
		return nil
	}
	lines := f.render(f.errors)
	if f.full() {
		lines = append(lines, "there may be more; mend these first")
	}
	return errors.New(strings.Join(lines, "\n"))
}

// render gives each finding the form FILE:LINE: KEY: TEXT, which editors can jump to.
func (f *findings) render(list []finding) []string {
	slices.SortStableFunc(list, func(a, b finding) int { return cmp.Compare(a.line, b.line) })
	var lines []string
	for _, item := range list {
		place := f.file
		if item.line > 0 {
			place += ":" + strconv.Itoa(item.line)
		}
		parts := slices.DeleteFunc([]string{place, string(item.at), item.text}, func(s string) bool { return s == "" })
		lines = append(lines, printable(strings.Join(parts, ": ")))
	}
	return slices.Compact(lines)
}

// printable keeps a file's control characters from reaching a terminal.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// clip shortens text from the file for a message.
func clip(text string) string { return evidence.Cut(text, 80) }

// mend says which of the known words was probably meant, or else lists them.
func mend(word string, known []string) string {
	if meant, ok := nearest(word, known); ok {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	const most = 20
	if len(known) > most {
		known = append(known[:most:most], "...")
	}
	return "use one of: " + strings.Join(known, ", ")
}

// nearest returns the known word that is within a slip of the pen of word.
func nearest(word string, known []string) (string, bool) {
	fold := func(s string) string {
		return strings.Map(func(r rune) rune {
			if r == '_' || r == '-' || r == ' ' {
				return -1
			}
			return unicode.ToLower(r)
		}, clip(s))
	}
	word = fold(word)
	best, least := "", min(max(len(word)/3, 1), 3)+1
	for _, candidate := range known {
		if d := editDistance(word, fold(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best, best != ""
}

// editDistance counts insertions, deletions, substitutions and swaps of neighbours.
func editDistance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			substitution := old[j]
			if a[i] != b[j] {
				substitution++
			}
			row[j+1] = min(substitution, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
