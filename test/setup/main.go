// Command setup installs the test control plane ahead of "go test", which would
// hide the progress and count the time against its limit.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
)

func main() {
	binaries, err := controlplane.Install(context.Background(), os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, "setup:", err)
		os.Exit(1)
	}
	fmt.Printf("Control plane: %s and %s\n", binaries.APIServer, binaries.Etcd)
}
