package schedule

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func at(t *testing.T, text string) time.Time {
	t.Helper()
	moment, err := time.Parse("2006-01-02 15:04Z07:00", text)
	if err != nil {
		t.Fatal(err)
	}
	return moment
}

func TestNext(t *testing.T) {
	// In 2027 Berlin skips 02:00-03:00 on 28 March and repeats it on 31 October.
	for _, c := range []struct {
		name, expr, after string
		want              []string
	}{
		{"UTC by default", "0 3 * * *", "2027-01-01 03:30+01:00", []string{"2027-01-01 03:00Z", "2027-01-02 03:00Z"}},
		{"a period", "@every 90m", "2027-01-01 00:07Z", []string{"2027-01-01 01:37Z", "2027-01-01 03:07Z"}},
		{"a descriptor", "TZ=Asia/Kolkata  @daily", "2027-01-01 00:00Z", []string{"2027-01-02 00:00+05:30"}},
		{"a skipped time fires at the jump", "CRON_TZ=Europe/Berlin 30 2 * * SUN", "2027-03-22 00:00Z",
			[]string{"2027-03-28 03:00+02:00", "2027-04-04 02:30+02:00"}},
		{"a repeated time fires once", "CRON_TZ=Europe/Berlin 30 2 * * *", "2027-10-30 12:00Z",
			[]string{"2027-10-31 02:30+02:00", "2027-11-01 02:30+01:00"}},
		{"also when asked during the repeat", "CRON_TZ=Europe/Berlin 30 2 * * *", "2027-10-31 02:10+01:00", []string{"2027-11-01 02:30+01:00"}},
		{"the end of the repeat", "CRON_TZ=Europe/Berlin 0 3 * * *", "2027-10-31 02:10+02:00", []string{"2027-10-31 03:00+01:00"}},
		{"every hour follows the clock back", "CRON_TZ=Europe/Berlin 30 * * * *", "2027-10-31 02:00+02:00",
			[]string{"2027-10-31 02:30+02:00", "2027-10-31 02:30+01:00", "2027-10-31 03:30+01:00"}},
		{"every hour follows the clock on", "CRON_TZ=Europe/Berlin 30 * * * *", "2027-03-28 01:00+01:00",
			[]string{"2027-03-28 01:30+01:00", "2027-03-28 03:30+02:00"}},
		{"a skipped midnight", "CRON_TZ=America/Sao_Paulo 0 0 * * *", "2018-11-03 12:00Z",
			[]string{"2018-11-04 01:00-02:00", "2018-11-05 00:00-02:00"}},
		{"leap days eight years apart", "0 0 29 2 *", "2096-03-01 00:00Z", []string{"2104-02-29 00:00Z"}},
		{"the last day of a leap year", "CRON_TZ=Europe/Berlin 0 12 1 1 *", "2040-12-30 00:00Z", []string{"2041-01-01 12:00+01:00"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, err := Parse(c.expr)
			if err != nil {
				t.Fatal(err)
			}
			moment := at(t, c.after)
			for _, want := range c.want {
				if moment = s.Next(moment); !moment.Equal(at(t, want)) {
					t.Fatalf("Next = %s, want %s", moment, want)
				}
			}
		})
	}
}

// The model ticks as cron(8) does, and fires for each reading that the clock has newly reached or passed.
func TestNextAgreesWithATickingClock(t *testing.T) {
	const tick = 15 * time.Minute
	zones := []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Antarctica/Troll"}
	rapid.Check(t, func(t *rapid.T) {
		zone, err := time.LoadLocation(rapid.SampledFrom(zones).Draw(t, "zone"))
		if err != nil {
			t.Fatal(err)
		}
		hour, minute := rapid.SampledFrom([]int{23, 0, 1, 2, 3}).Draw(t, "hour"), 15*rapid.IntRange(0, 3).Draw(t, "quarter")
		s, err := Parse(fmt.Sprintf("TZ=%s %d %d * * *", zone, minute, hour))
		if err != nil {
			t.Fatal(err)
		}
		_, change := time.Date(rapid.IntRange(2024, 2036).Draw(t, "year"), rapid.SampledFrom([]time.Month{2, 7}).Draw(t, "month"), 1, 0, 0, 0, 0, zone).ZoneBounds()

		var fired []time.Time
		now := change.Add(-48 * time.Hour)
		for reached := reading(now); now.Before(change.Add(72 * time.Hour)); now = now.Add(tick) {
			for reached.Before(reading(now)) {
				if reached = reached.Add(tick); reached.Hour() == hour && reached.Minute() == minute {
					fired = append(fired, now)
				}
			}
		}
		after := change.Add(time.Duration(rapid.IntRange(-300, 300).Draw(t, "minutes")) * time.Minute)
		if got, want := s.Next(after), fired[slices.IndexFunc(fired, after.Before)]; !got.Equal(want) {
			t.Fatalf("Next(%s) = %s, want %s", after, got, want)
		}
	})
}

func TestBadSchedulesNameTheFault(t *testing.T) {
	for expr, want := range map[string]string{
		"0 0 30 2 *":           "never fires",
		"0 0 31 4,6 *":         "never fires",
		", * * * *":            "never fires",
		"":                     "empty",
		"TZ=UTC":               "empty",
		"TZ=UTC TZ=UTC":        "once",
		"TZ=Mars/Tharsis @day": "unknown time zone",
		"* * * *":              "minute, hour",
		"61 * * * *":           "61",
		"@every 0s":            "1s or more",
		"@every -1m":           "1s or more",
		"@every day":           "1s or more",
	} {
		if _, err := Parse(expr); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want an error with %q", expr, err, want)
		}
	}
}

func TestWhateverParsesFires(t *testing.T) {
	field := rapid.SampledFrom([]string{"*", "?", "0", "2", "29", "31", "*/7", "1-5", "5-1", "*/0", ",", "-", "FEB", "SUN", "TZ=", "@every"})
	now := at(t, "2027-03-28 00:59Z")
	rapid.Check(t, func(t *rapid.T) {
		expr := strings.Join(rapid.SliceOfN(field, 4, 6).Draw(t, "fields"), " ")
		if s, err := Parse(expr); err == nil && !s.Next(now).After(now) {
			t.Fatalf("%q gives %s after %s", expr, s.Next(now), now)
		}
	})
}

func TestWindow(t *testing.T) {
	for _, c := range []struct {
		name, expr, now string
		open            bool
		until           string
	}{
		{"before", "0 2 * * SUN", "2027-01-03 01:59+01:00", false, "2027-01-03 02:00+01:00"},
		{"its first moment", "0 2 * * SUN", "2027-01-03 02:00+01:00", true, "2027-01-03 04:00+01:00"},
		{"its end", "0 2 * * SUN", "2027-01-03 04:00+01:00", false, "2027-01-10 02:00+01:00"},
		{"in summer", "0 2 * * SUN", "2027-07-04 00:30Z", true, "2027-07-04 04:00+02:00"},
		{"when its start is skipped", "0 2 * * SUN", "2027-03-28 04:59+02:00", true, "2027-03-28 05:00+02:00"},
		{"when its start is repeated", "0 2 * * SUN", "2027-10-31 02:30+01:00", true, "2027-10-31 03:00+01:00"},
		{"and not twice", "0 2 * * SUN", "2027-10-31 03:30+01:00", false, "2027-11-07 02:00+01:00"},
		{"over midnight", "0 23 * * SAT", "2027-01-03 00:30+01:00", true, "2027-01-03 01:00+01:00"},
		{"openings that run together", "0 1,2,4 * * *", "2027-01-03 01:30+01:00", true, "2027-01-03 06:00+01:00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w, err := NewWindow(c.expr, 2*time.Hour, "Europe/Berlin")
			if err != nil {
				t.Fatal(err)
			}
			if open, until := w.At(at(t, c.now)); open != c.open || !until.Equal(at(t, c.until)) {
				t.Errorf("At = %t until %s, want %t until %s", open, until, c.open, c.until)
			}
		})
	}
}

func TestWindowThatNeverClosesSaysWhenToAskAgain(t *testing.T) {
	w, err := NewWindow("* * * * *", 30*24*time.Hour, "")
	if err != nil {
		t.Fatal(err)
	}
	now := at(t, "2027-01-01 00:00Z")
	if open, until := w.At(now); !open || !until.After(now) {
		t.Errorf("At = %t until %s, want open until after %s", open, until, now)
	}
}

func TestBadWindowsNameTheFault(t *testing.T) {
	for _, c := range []struct {
		expr       string
		duration   time.Duration
		zone, want string
	}{
		{"@every 1h", time.Minute, "", "when the window opens"},
		{"@daily", 0, "", "never open"},
		{"@daily", time.Hour, "Berlin", "IANA"},
		{"TZ=UTC @daily", time.Hour, "Europe/Berlin", "keep one"},
		{"0 0 30 2 *", time.Hour, "", "never fires"},
	} {
		if _, err := NewWindow(c.expr, c.duration, c.zone); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("NewWindow(%q, %s, %q) = %v, want an error with %q", c.expr, c.duration, c.zone, err, c.want)
		}
	}
}
