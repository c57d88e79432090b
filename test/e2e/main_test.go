// Package e2e tests the built binary against a real control plane.
package e2e

import (
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
