package config_test

import (
	"fmt"
	"log"

	"github.com/blackwatch-dev/blackwatch/config"
)

func ExampleParse() {
	cfg, err := config.Parse([]byte(`
apiVersion: blackwatch.dev/v1
kind: Config
targets:
- name: prod
  internal: {kubeconfig: admin.conf}
  probes:
  - {name: kubelets, nodeLeases: {gracePeriod: 50s}}
`), "/etc/blackwatch/config.yaml")
	if err != nil {
		log.Fatal(err)
	}
	target := cfg.Targets[0]
	fmt.Println(target.Internal.Kubeconfig)
	fmt.Println(target.Probes[0].Kind(), target.Probes[0].NodeLeases.FailureFraction)
	// Output:
	// /etc/blackwatch/admin.conf
	// nodeLeases 0.6
}

func ExampleParse_errors() {
	_, err := config.Parse([]byte(`apiVersion: blackwatch.dev/v1
kind: Config
targets:
- name: prod
  internal: {}
  intervall: 5s
  probes:
  - {name: kubelets, nodeLeases: {failureFraction: 60}}
`), "config.yaml")
	fmt.Println(err)
	// Output:
	// config.yaml:6: targets[0].intervall: unknown key; did you mean "interval"?
	// config.yaml:8: targets[0].probes[0].nodeLeases.failureFraction: 60 is not a fraction between 0 and 1; for 60% write 0.6
}

func ExampleConfig_Complete() {
	cfg := config.Config{Targets: []config.Target{{
		Name:     "prod",
		Internal: &config.Connection{},
		Probes:   []config.Probe{{Name: "renewal", LeaseRenewal: &config.LeaseRenewalProbe{}}},
	}}}
	if err := cfg.Complete(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(*cfg.Targets[0].Probes[0].LeaseRenewal)
	// Output: {kube-system 5s}
}
