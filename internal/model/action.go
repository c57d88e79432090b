package model

import "time"

// Outcome is how an action ended.
type Outcome string

// The outcomes.
const (
	Done     Outcome = "done"
	Failed   Outcome = "failed"
	Withheld Outcome = "withheld"
	DryRun   Outcome = "dry-run"
)

// Action is something done, tried or refused.
type Action struct {
	Time time.Time `json:"time"`
	// Dependent is the dependent's name, "zombies", or the name of a bypassed webhook.
	Dependent string `json:"dependent"`
	// Action is hold, release, forget, restart, mark, unmark, bypass or unbypass.
	Action  string  `json:"action"`
	Outcome Outcome `json:"outcome"`
	Message string  `json:"message"`
}
