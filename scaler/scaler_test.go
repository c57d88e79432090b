package scaler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// A rig runs a Scaler in virtual time, and notes when each subject was written.
type rig struct {
	*Scaler
	began time.Time

	mu     sync.Mutex
	writes []string
}

// A switchable is a Subject with one object.
type switchable struct {
	rig   *rig
	name  string
	facts Facts
	// stuck never stops or becomes ready, hangs never answers, and broken refuses writes.
	stuck, hangs, broken bool
	// undone takes each write and stays as it was.
	undone bool
	// failedReleases are lost on their way there, and lostReleases and lostHolds on their way back.
	failedReleases, lostReleases, lostHolds int
}

type switchableObject struct {
	*switchable
	seen Facts
}

func (s *switchable) String() string { return s.name }

func (s *switchable) Look(ctx context.Context, _ Priority) ([]Object, error) {
	if s.hangs {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return []Object{switchableObject{s, s.facts}}, nil
}

func (o switchableObject) Facts() Facts { return o.seen }

func (o switchableObject) Hold(_ context.Context, h Hold) error {
	err := o.become("hold", Facts{Marked: true, Down: true, Stopped: !o.stuck, Hold: &h})
	if o.lostHolds--; o.lostHolds >= 0 {
		return errors.New("connection reset")
	}
	return err
}

func (o switchableObject) Release(_ context.Context, override *Override) error {
	if o.failedReleases--; o.failedReleases >= 0 {
		return errors.New("connection reset")
	}
	err := o.become("release", Facts{Ready: !o.stuck, Override: override})
	if o.lostReleases--; o.lostReleases >= 0 {
		return errors.New("connection reset")
	}
	return err
}

func (o switchableObject) Forget(context.Context) error {
	return o.become("forget", Facts{Down: o.seen.Down})
}

func (s *switchable) become(verb string, facts Facts) error {
	if s.broken {
		return errors.New("refused")
	}
	if !s.undone {
		s.facts = facts
	}
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	s.rig.writes = append(s.rig.writes, fmt.Sprintf("%s %s %s", time.Since(s.rig.began), verb, s.name))
	return nil
}

// startRig runs two dependents: first goes down and up before second.
func startRig(t *testing.T, first *switchable, down config.ScaleDown, up config.ScaleUp) *rig {
	r := &rig{began: time.Now()}
	first.rig, first.name = r, "first"
	down.Level, up.Level = 1, 1
	r.Scaler = New([]Dependent{
		{Name: "second", Subject: &switchable{rig: r, name: "second"}, Down: down, Up: up},
		{Name: "first", Subject: first, Up: config.ScaleUp{Timeout: 30 * time.Second}},
	}, Options{})
	go r.Run(t.Context())
	return r
}

func (r *rig) want(want Want, lasting time.Duration) {
	r.SetIntents(map[string]Intent{"first": {Want: want}, "second": {Want: want}})
	time.Sleep(lasting)
	synctest.Wait()
}

func TestLevelsAndDelays(t *testing.T) {
	type phase struct {
		want    Want
		lasting time.Duration
	}
	outage := []phase{{Down, time.Minute}, {Up, time.Minute}}
	for name, tc := range map[string]struct {
		first  switchable
		down   config.ScaleDown
		up     config.ScaleUp
		phases []phase
		want   []string
	}{
		"in order, with no wait": {phases: outage, want: []string{"0s hold first", "0s hold second", "1m0s release first", "1m0s release second"}},
		"one that is stuck holds the next up for 1 s down and its timeout up": {
			first: switchable{stuck: true}, phases: outage,
			want: []string{"0s hold first", "1s hold second", "1m0s release first", "1m30s release second"},
		},
		"one that hangs":      {first: switchable{hangs: true}, phases: outage[:1], want: []string{"1s hold second"}},
		"one that is refused": {first: switchable{broken: true}, phases: outage, want: []string{"0s hold second", "1m0s release second"}},
		"one that its owner stopped is not waited for": {
			first: switchable{facts: Facts{Down: true}}, phases: outage, want: []string{"0s hold second", "1m0s release second"},
		},
		"a write that is undone is repeated at a walking pace": {
			first: switchable{undone: true, facts: Facts{Marked: true}}, phases: []phase{{Up, 2500 * time.Millisecond}},
			want: []string{"0s forget first", "1s forget first", "2s forget first"},
		},
		"a delay is served": {
			up: config.ScaleUp{Delay: 20 * time.Second}, phases: outage,
			want: []string{"0s hold first", "0s hold second", "1m0s release first", "1m20s release second"},
		},
		"a changed verdict cancels a delay": {
			down: config.ScaleDown{Delay: 2 * time.Minute}, phases: []phase{{Down, time.Minute}, {Up, time.Hour}},
			want: []string{"0s hold first", "1m0s release first"},
		},
		"flapping does not put maxHold off": {
			first: switchable{facts: Facts{Ignored: true}}, down: config.ScaleDown{MaxHold: config.HoldLimit(15 * time.Second)}, up: config.ScaleUp{Delay: 10 * time.Second},
			phases: []phase{{Down, 6 * time.Second}, {Up, 6 * time.Second}, {Down, time.Second}, {Up, 6 * time.Second}},
			want:   []string{"0s hold second", "15s release second"},
		},
		"while blind only maxHold releases, by default after two hours": {
			down: config.ScaleDown{MaxHold: config.Never}, phases: []phase{{Down, time.Minute}, {Keep, 30 * time.Hour}},
			want: []string{"0s hold first", "0s hold second", "2h0m0s release first"},
		},
		"maxHold lets go until there has been an Up": {
			first: switchable{facts: Facts{Ignored: true}}, down: config.ScaleDown{MaxHold: config.HoldLimit(time.Hour)},
			phases: []phase{{Down, 3 * time.Hour}, {Up, time.Hour}, {Down, time.Minute}},
			want:   []string{"0s hold second", "1h0m0s release second", "3h0m0s forget second", "4h0m0s hold second"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := startRig(t, &tc.first, tc.down, tc.up)
				for _, p := range tc.phases {
					r.want(p.want, p.lasting)
				}
				if !slices.Equal(r.writes, tc.want) {
					t.Errorf("writes = %q, want %q", r.writes, tc.want)
				}
			})
		})
	}
}

func TestAFailedReleaseKeepsItsPlaceForAMoment(t *testing.T) {
	for name, tc := range map[string]struct {
		first         switchable
		before, after time.Duration
	}{
		"a request is lost": {switchable{failedReleases: 2, stuck: true}, 29 * time.Second, 31 * time.Second},
		"a reply is lost":   {switchable{lostReleases: 1, stuck: true}, 29 * time.Second, 31 * time.Second},
		"it fails for good": {switchable{failedReleases: 1000}, time.Second, 4 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := startRig(t, &tc.first, config.ScaleDown{}, config.ScaleUp{})
				r.want(Down, time.Minute)
				if r.want(Up, tc.before); r.Status("second").State != Held {
					t.Errorf("the next level did not wait: %q", r.writes)
				}
				if r.want(Up, tc.after-tc.before); r.Status("second").State != Normal {
					t.Errorf("the next level still waits: %q", r.writes)
				}
			})
		})
	}
}

func TestAnUndoneHoldIsCountedOnceThoughTheReplyToTheNextIsLost(t *testing.T) {
	for lost := range 2 {
		synctest.Test(t, func(t *testing.T) {
			r := startRig(t, &switchable{facts: Facts{Marked: true}, lostHolds: lost}, config.ScaleDown{}, config.ScaleUp{})
			r.want(Down, time.Minute)
			if got := r.Status("first"); got.State != Held || got.Undone != 1 {
				t.Errorf("with %d replies lost, the status is %+v", lost, got)
			}
		})
	}
}

// several is one subject of many objects.
type several []*switchable

func (several) String() string { return "several" }

func (all several) Look(context.Context, Priority) (objects []Object, _ error) {
	for _, s := range all {
		objects = append(objects, switchableObject{s, s.facts})
	}
	return objects, nil
}

func TestEachObjectIsJudgedByItself(t *testing.T) {
	for _, reversed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{began: time.Now()}
			overdue := Facts{Marked: true, Down: true, Hold: &Hold{Since: time.Now().Add(-time.Hour)}}
			objects := several{{rig: r, name: "overdue", facts: overdue}, {rig: r, name: "running"}}
			if reversed {
				slices.Reverse(objects)
			}
			r.Scaler = New([]Dependent{{Name: "all", Subject: objects, Down: config.ScaleDown{MaxHold: config.HoldLimit(time.Hour)}}}, Options{})
			go r.Run(t.Context())
			r.SetIntents(map[string]Intent{"all": {Want: Down, BarsNew: Bar{Code: model.BarMaintenance, Why: "maintenance"}}})
			time.Sleep(time.Minute)
			synctest.Wait()
			if want := []string{"0s release overdue"}; !slices.Equal(r.writes, want) {
				t.Errorf("writes = %q, want %q", r.writes, want)
			}
		})
	}
}

func TestAZeroTimeoutIsNoWaitAndNoFailure(t *testing.T) {
	cfg, err := config.Parse([]byte(`{apiVersion: blackwatch.dev/v1, kind: Config, targets: [{name: prod, internal: {},
  probes: [{name: api, apiserver: {}}], dependents: [{systemdUnit: web, dependsOn: [api], scaleDown: {}, scaleUp: {timeout: 0s}}]}]}`), "config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		r, failures := &rig{began: time.Now()}, 0
		held := Facts{Marked: true, Down: true}
		r.Scaler = New([]Dependent{
			{Name: "first", Subject: &switchable{rig: r, name: "first", facts: held, stuck: true}, Up: *cfg.Targets[0].Dependents[0].ScaleUp},
			{Name: "second", Subject: &switchable{rig: r, name: "second", facts: held}, Up: config.ScaleUp{Level: 1}},
		}, Options{OnEvent: func(e Event) {
			if e.Err != nil {
				failures++
			}
		}})
		go r.Run(t.Context())
		r.want(Up, time.Minute)
		if want := []string{"0s release first", "0s release second"}; !slices.Equal(r.writes, want) || failures > 0 {
			t.Errorf("writes = %q with %d failures, want %q with none", r.writes, failures, want)
		}
	})
}
