// Package simulation plays seeded random histories against the daemon, in virtual time, and checks every promise of
// docs/concepts/guarantees.md against what its in-memory clusters were asked and what they answered.
//
// A scenario is drawn from a seed and played in a world, which records a history. The checkers read only the history.
package simulation
