package report

// HoldSearch says where a check looked for holds and where it did not, so that showing none denies none.
type HoldSearch struct {
	// FoundSome is set if anything is held. A reader could then take what is shown for all that there is.
	FoundSome bool `json:"-"`

	Searched    []string `json:"searched,omitempty"`
	NotSearched []string `json:"notSearched,omitempty"`
}
