// Package simulation plays seeded random histories against the daemon, in virtual time, and checks every promise of
// docs/concepts/guarantees.md against what its in-memory clusters were asked and what they answered.
//
// A scenario is drawn from a seed and played in a world, which records a history. The daemon runs whole, from the parsed
// config to the HTTP requests. The checkers read only the history, so they do not rely on the daemon's own verdicts.
// The list in promises_test.go says what each requires.
//
// # What a history has
//
// Each has one kind of outage, and one to three dependents or remedies. These are drawn too:
//
//   - The outage: the external path or a Service's endpoints; kubelets, also those of a Gardener shoot; a dead
//     controller-manager; or a dead webhook, which may spare our own requests.
//   - Dependents: Deployments at two levels, a custom resource, annotations or fields by selector, a rollout, pods, zombie
//     marks and the bypass. They start running, stopped or held by dependency-watchdog, and their pods may linger.
//   - Kubelets: each renews every 10 s in its own phase, and retries with the kubelet's back-off. Some or all are cut off
//     together, are marked for removal before or after that, or ask for certificates.
//   - Nodes, with nodeKeepAlive and its fallback: they answer, refuse, cannot be reached, reboot or are powered off. Our
//     renewals work, are refused or hang. A node controller marks a node NotReady a grace period after the last write to
//     its Lease, unless it is held.
//   - The apiserver: away for 1 s to 2 minutes; one bad of three behind an address; /readyz failing on a harmless check.
//     Its metrics count requests for Leases, and webhook rejections.
//   - Our paths: unreachable, hanging, 401, 403, 429, nonsense, a third of requests failing, or watches that lag.
//   - One request: a reset, 429, 500, 503, or its connection going dead.
//   - Each write: made, refused, blocked by a webhook, made late, made with a lost, false or garbled reply, overtaken by
//     the owner, or with a crash just before or after.
//   - The shoot: active, hibernated, waking, migrating or gone; a list of shoots that hangs.
//   - People: scaling, replacing, `rollout undo`, ignore-scaling and `release`; reloads that drop a dependent, rename the
//     target or are invalid.
//   - The daemon: one instance, or two with leader election; a dry run; a maintenance window; stops, crashes and SIGSTOP.
//
// # Playing one again
//
// A failure prints its seed, and the history with every step left out that the breach can do without. The seed fixes the
// steps and the kubelets' phases, but not the daemon's jitter or the order of goroutines within one instant.
//
//	go test ./test/simulation -first-seed 213 -histories 1 -count 20 -trace   # one history again, with each request
//	go test ./test/simulation -first-seed 2001 -histories 20000               # new ones
//
// # What it leaves out
//
//   - Host subjects, Secrets, Cluster API, the other probes and the config file's watch are left to the end-to-end tests.
//   - Nodes are never asked on their port, and nodeKeepAlive never leaves the config.
//   - Replies take no time unless they hang, and all clocks agree.
//   - Virtual time cannot stop a process. In a SIGSTOP the daemon's timers run on while its requests and watches wait, and
//     each write is judged as if the daemon had been thawed at the moment it was sent. The status of leaseRenewal may be
//     out of date just after one.
//   - A kubelet whose retry after one outage of the apiserver meets a second counts as cut off. A daemon that polls may see
//     neither outage, so it may hold until that kubelet renews.
//   - No client could keep a deadline against every run of bad luck. At random, one kind of request fails at most twice in
//     a row, and a new connection made after a failure reaches a good apiserver.
package simulation
