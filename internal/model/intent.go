package model

// Want is what should become of a dependent.
type Want int

// The wants. The zero value changes nothing.
const (
	WantNothing Want = iota // we cannot tell
	WantDown
	WantUp
	WantDisowned // its owner has taken over: forget the hold and wake nothing
)

func (w Want) String() string { return [...]string{"nothing", "down", "up", "disowned"}[w] }
