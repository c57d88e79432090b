package probe_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/probe"
)

func ExampleAPIServer() {
	apiserver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld\nreadyz check failed", http.StatusInternalServerError)
	}))
	defer apiserver.Close()

	result := probe.APIServer(probe.Connect(&rest.Config{Host: apiserver.URL})).Probe(context.Background())
	fmt.Println(result.State, result.Reason, result.Culprits)
	// Output: Black EtcdUnavailable [etcd]
}
