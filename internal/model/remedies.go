package model

import "time"

// Remedies is where a target's zombie marks and webhook bypasses stand.
type Remedies struct {
	Zombies  *Zombies `json:"zombies,omitempty"`
	Bypasses []Bypass `json:"bypasses,omitempty"`
}

// Zombies counts the objects that carry a ZombieMode condition.
type Zombies struct {
	Marked  int    `json:"marked"`
	Message string `json:"message,omitempty"`
}

// Bypass is the state of a webhook that is bypassed, by anyone, or that webhookBypass names.
type Bypass struct {
	Webhook string `json:"webhook"`
	Active  bool   `json:"active"`
	// Configuration has the active bypass, as kubectl names it.
	Configuration string    `json:"configuration,omitempty"`
	Since         time.Time `json:"since,omitzero"`
	Until         time.Time `json:"until,omitzero"`
	// Expired is set if it is still active after Until.
	Expired bool   `json:"expired,omitempty"`
	Message string `json:"message,omitempty"`
}
