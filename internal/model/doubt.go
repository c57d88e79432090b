package model

import "time"

// A Doubt is why the apiserver does not show that a controller's silence is its own, although no other cause was found.
// The zero value is no doubt.
type Doubt struct {
	// Why names the grant or the fact that is missing.
	Why string
	// OnlyOtherAPIServers is set if our apiserver is seen to refuse nothing, and there may be others.
	OnlyOtherAPIServers bool
	// Holder is then the Lease's holderIdentity, and Renewed its renewTime, which is by the holder's own clock.
	Holder  string
	Renewed time.Time
}
