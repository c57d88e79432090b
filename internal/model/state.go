// Package model has the words that observing, deciding and acting share. It imports nothing of ours.
package model

import (
	"fmt"
	"slices"
)

// State is what a probe found. The zero value is the one that never leads to an action.
type State int

// The states.
const (
	Unknown  State = iota // we could not look
	Up                    // seen working
	Degraded              // working, with a named fault
	Black                 // seen dead or blocking
)

var stateNames = []string{"Unknown", "Up", "Degraded", "Black"}

func (s State) String() string {
	if s < 0 || int(s) >= len(stateNames) {
		return stateNames[Unknown]
	}
	return stateNames[s]
}

// Working reports whether the state is Up or Degraded.
func (s State) Working() bool { return s == Up || s == Degraded }

// MarshalText returns the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's name.
func (s *State) UnmarshalText(text []byte) error {
	i := slices.Index(stateNames, string(text))
	if i < 0 {
		return fmt.Errorf("unknown state %q", text)
	}
	*s = State(i)
	return nil
}
