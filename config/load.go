// Package config reads Blackwatch's configuration, and dependency-watchdog's.
//
// A [Config] that this package returns is valid and has its defaults filled in. Loading needs no cluster and opens
// none of the files that the configuration names. A failed load reports every mistake at once, one to a line.
package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"

	"go.yaml.in/yaml/v3"
)

const (
	apiVersion = "blackwatch.dev/v1"
	kind       = "Config"
)

// Load reads a configuration file, bare or wrapped in a ConfigMap. One of dependency-watchdog's is translated.
func Load(path string) (*Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(data, path)
}

// Parse is [Load] for a file that has been read. Errors name path, and relative paths start from its directory.
func Parse(data []byte, path string) (*Config, error) {
	return parseEither(data, path, readNative)
}

// parseEither translates one of dependency-watchdog's files, and leaves any other document to otherwise.
func parseEither(data []byte, path string, otherwise func(*yaml.Node, *findings) (*Config, error)) (*Config, error) {
	found := &findings{file: path}
	root := parseDocument(data, found)
	if root == nil {
		return nil, found.err()
	}
	if format := upstreamFormat(root); format != nil {
		return translate(root, format, found)
	}
	return otherwise(root, found)
}

func readNative(root *yaml.Node, found *findings) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(found.file))
	if err != nil {
		return nil, fmt.Errorf("find the directory of %s: %w", found.file, err)
	}
	cfg := new(Config)
	(&decoder{findings: found, tag: "yaml"}).decode(root, reflect.ValueOf(cfg).Elem(), "")
	if cfg.APIVersion == "" {
		found.fail("apiVersion", "is missing; add the line `apiVersion: %s`", apiVersion)
	}
	if cfg.Kind == "" {
		found.fail("kind", "is missing; add the line `kind: %s`", kind)
	}
	if err := complete(cfg, found, dir); err != nil {
		return nil, err
	}
	return cfg, nil
}

// LoadUpstream is like [Load], but takes only a file of dependency-watchdog's prober or weeder, of any generation.
// Unknown keys are warnings, since dependency-watchdog ignores them. Management is the pod's service account.
func LoadUpstream(path string) (*Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parseEither(data, path, refuseNative)
}

func refuseNative(root *yaml.Node, found *findings) (*Config, error) {
	if textOf(root, "apiVersion") == apiVersion {
		found.fail("", "this is already a Blackwatch config; use it with `blackwatch run --config`")
	} else {
		found.fail("", "this is not a dependency-watchdog config; a prober's has dependentResourceInfos, a weeder's servicesAndDependantSelectors")
	}
	return nil, found.err()
}

// Complete fills in the defaults of a Config that was built or changed in code, and validates it.
// Calling it again changes nothing.
func (c *Config) Complete() error {
	return complete(c, &findings{}, "")
}

// readFile reads just enough of an oversized file to know that it is.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, errors.New("read the config: " + path + " is a directory; name the file in it")
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	return data, nil
}
