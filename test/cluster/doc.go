// Package cluster gives a test a real kubeadm cluster: kubeadm's own static pods,
// and on each node a kubelet, kube-proxy, containerd, runc and systemd, with
// haproxy as the load balancer. It needs root and the build tag "cluster".
//
//	func TestWorkersAreCutOff(t *testing.T) {
//		c := cluster.Start(t, 3)
//		c.CutOff(c.Workers...)
//		...
//	}
//
// A package's TestMain must call Main, which runs the tests in a sandbox:
//
//	test process             waits; its death kills the sandbox
//	├── janitor              outlives it, and removes the cgroups
//	└── sandbox              the tests, bridges and load balancers
//	    └── node, node, ...  a throwaway overlay of the machine's root
//
// The sandbox has its own network, with no link to the machine's. In it the
// machine's files and kernel settings are read-only, and all that is written
// is in memory. So cgroups are the only thing that its end does not remove.
// They are named blackwatch-cluster-*, and stay only if the janitor is killed
// too. Kernel modules that load on first use, such as bridge and overlay, also
// stay. Plain files stand in for the kernel settings that a kubelet insists on,
// and a node's systemd is a user manager. Package isolation tests all this.
//
// A cluster of one control-plane host is up in about 25 s, and six run at once.
// One of three hosts, with stacked etcd, takes about 55 s. So TestThreeHosts
// runs first, with several drills on each of two clusters: a new drill must
// leave the cluster as it found it, or come last. With -short, only those and
// six other clusters run.
//
// Faults: [Cluster.CutOff], [Cluster.CutOffWithPods], [Node.Unplug],
// [Node.Destroy], a script by [Node.Run], and chosen requests by a [Proxy].
package cluster
