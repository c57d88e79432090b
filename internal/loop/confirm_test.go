package loop

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

func TestAWriteNeedsAnIntentThatStands(t *testing.T) {
	valid, lapsed := time.Now().Add(time.Hour), time.Now()
	for name, test := range map[string]struct {
		// validity has that of the first intent, and then of each renewal.
		validity []time.Time
		// differs is set if a renewal wants something else.
		differs bool
		want    error
	}{
		"one with no end":              {validity: []time.Time{{}}},
		"a valid one is not renewed":   {validity: []time.Time{valid, lapsed}, differs: true},
		"a lapsed one":                 {validity: []time.Time{lapsed}, want: model.ErrLapsed},
		"renewed":                      {validity: []time.Time{lapsed, valid}},
		"renewed at the end of a term": {validity: []time.Time{lapsed, lapsed, valid}},
		"replaced":                     {validity: []time.Time{lapsed, valid}, differs: true, want: context.Canceled},
	} {
		current, outdate := context.WithCancel(t.Context())
		validity := test.validity
		latest := func() model.Intent { return model.Intent{ValidUntil: validity[0]} }
		renew := func() {
			if len(validity) > 1 {
				validity = validity[1:]
			}
			if test.differs {
				outdate()
			}
		}
		if err := ConfirmIntent(current, latest, renew); !errors.Is(err, test.want) {
			t.Errorf("%s: %v, want %v", name, err, test.want)
		}
		outdate()
	}
}
