package report

// HoldSearch says where a check looked for holds and where it did not, so that showing none denies none.
type HoldSearch struct {
	Searched    []string `json:"searched,omitempty"`
	NotSearched []string `json:"notSearched,omitempty"`
}
