package policy

import (
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
)

// This file has what a NodeMonitor and its probe tell each other: the reads that one asks for, and the other returns.

// A NodeAction is what the probe is to do next.
type NodeAction int

// The actions. A look takes them in this order, and may leave out the two in the middle.
const (
	ListLeases NodeAction = iota
	ListNodes
	// Diagnose lists the signing requests, and asks nodes whether they live.
	Diagnose
	// GiveVerdict ends the look.
	GiveVerdict
)

// A NodeStep is an Action, and what the probe needs to know for it.
type NodeStep struct {
	Action NodeAction
	// MayLeadToHold is false once the hold is decided, and while the apiserver is so plainly away that the threshold
	// will start afresh. The reads then yield to those of other targets.
	MayLeadToHold bool

	ListLeases LeaseQuery
	Diagnose   NodeQuestions
	// Verdict is large. By value it would double the stack of each look, and a fleet has all of them under way at once.
	Verdict *NodeVerdict
}

// A LeaseQuery says how to list the Leases.
type LeaseQuery struct {
	// Expected is how many there were the last time.
	Expected int
	// AfterFailure is set if the last list failed, and LongBlind if they have failed for so long that there is no hurry.
	AfterFailure, LongBlind bool
	// RecountWithin, unless it is zero, asks for a list of the nodes beside that of the Leases, if that takes no longer.
	RecountWithin time.Duration
	// RecountRequests adds the signing requests to it.
	RecountRequests bool
}

// NodeQuestions are asked side by side.
type NodeQuestions struct {
	// Timeout bounds them all. A node counts as not answering only if it has had its Patience, which may be longer.
	Timeout, Patience time.Duration
	ListRequests      bool
	// Ask are silent nodes. Witnesses are renewing ones, whose answers show that nodes can be reached from here.
	Ask, Witnesses []Node
}

// NodeReadings are what came of one step. What was not read is zero.
type NodeReadings struct {
	Leases   LeaseList
	Nodes    *NodeList
	Requests *RequestList
	// Replies and WitnessReplies leave out the nodes for which there was no time.
	Replies, WitnessReplies []NodeReply

	// Backlog is set if a list of nodes that can wait would have to, behind those of other targets.
	Backlog bool
	// Jitter is a random number from 0 to 1. It breaks up a fleet whose targets all failed in one instant.
	Jitter float64
}

// A ReadFailure is what the rules need to know of an error.
type ReadFailure struct {
	// Transient is set if another try could well succeed, and Throttled if the answer was 429.
	Transient, Throttled bool
	// OnlyUs is set if the fault is with our request or credential, so that kubelets do not meet it.
	OnlyUs bool
}

// A LeaseList is one list of the nodes' Leases. One that failed has only the time at which it was Sent.
type LeaseList struct {
	leaseage.Read
	ResourceVersion string
	Failure         *ReadFailure

	// ExcusedBefore is a moment before which no silence counts.
	ExcusedBefore time.Time
	// StorageRefused is set if the cluster's storage has refused a write of ours since the last list.
	StorageRefused bool
}

// A NodeList is one list of the nodes that the probe selects.
type NodeList struct {
	Nodes   []Node
	Sent    time.Time
	Took    time.Duration
	Failure *ReadFailure
	// BehindFleet is set if it had to wait for the lists of a fleet's other targets.
	BehindFleet bool
}

// A RequestList is one list of the kubelets' signing requests.
type RequestList struct {
	ByNode map[string]SigningRequest
	// NotPermitted is set if it was not sent, since we are not known to have the right.
	NotPermitted bool
	Failure      *ReadFailure
}

// A NodeReply is what came of asking one node.
type NodeReply struct {
	Node   string
	Answer Answer
	At     time.Time
}
