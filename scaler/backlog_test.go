package scaler

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
)

// A crowded subject is written through one apiserver that makes 500 writes a second.
type crowded struct {
	*switchable
	apiserver chan struct{}
}

type crowdedObject struct {
	Object
	apiserver chan struct{}
}

func (c crowded) Look(ctx context.Context, priority Priority) ([]Object, error) {
	objects, err := c.switchable.Look(ctx, priority)
	return []Object{crowdedObject{objects[0], c.apiserver}}, err
}

func (o crowdedObject) Hold(ctx context.Context, h Hold) error {
	o.apiserver <- struct{}{}
	defer func() { <-o.apiserver }()
	time.Sleep(2 * time.Millisecond)
	return o.Object.Hold(ctx, h)
}

// holdFleet asks each target to hold two dependents at level 0 and one at level 1. It returns how many of the last were
// held within 2.5 s, and how many before one of their target's others.
func holdFleet(t *testing.T, targets int, races bool) (inTime, outOfOrder int) {
	shared := queue.NewShared()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	apiserver, rigs := make(chan struct{}, 1), make([]*rig, targets)
	for i := range rigs {
		r := &rig{began: time.Now()}
		subject := func(name string) Subject { return crowded{&switchable{rig: r, name: name}, apiserver} }
		r.Scaler = New([]Dependent{
			{Name: "machines", Subject: subject("machines")},
			{Name: "autoscaler", Subject: subject("autoscaler")},
			{Name: "nodes", Subject: subject("nodes"), Down: config.ScaleDown{Level: 1, RacesGracePeriod: races}},
		}, Options{Queue: shared})
		r.SetIntents(map[string]Intent{"machines": {Want: Down}, "autoscaler": {Want: Down}, "nodes": {Want: Down}})
		running.Go(func() { r.Run(ctx) })
		rigs[i] = r
	}
	time.Sleep(20 * time.Second)
	synctest.Wait()
	for _, r := range rigs {
		if len(r.writes) != 3 {
			t.Fatalf("a target made the writes %q", r.writes)
		}
		for place, write := range r.writes {
			var at, name string
			_, _ = fmt.Sscanf(write, "%s hold %s", &at, &name)
			if late, _ := time.ParseDuration(at); name == "nodes" && late <= 2500*time.Millisecond {
				inTime++
			}
			if name == "nodes" && place < 2 {
				outOfOrder++
			}
		}
	}
	return inTime, outOfOrder
}

func TestInABacklogTheHoldThatRacesTheGracePeriodGoesBeforeOtherHolds(t *testing.T) {
	for name, test := range map[string]struct {
		targets     int
		races       bool
		least, most int
		inOrder     bool
	}{
		"with no backlog, levels keep their order":   {targets: 100, races: true, least: 100, most: 100, inOrder: true},
		"3,000 writes take 6 s, and all are in time": {targets: 1000, races: true, least: 1000, most: 1000},
		"twice that leaves as many in time":          {targets: 2000, races: true, least: 1000, most: 1250},
		"unmarked, none is":                          {targets: 1000, inOrder: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				inTime, outOfOrder := holdFleet(t, test.targets, test.races)
				if inTime < test.least || inTime > test.most || test.inOrder != (outOfOrder == 0) {
					t.Errorf("%d are in time, want %d to %d; %d went before a lower level", inTime, test.least, test.most, outOfOrder)
				}
			})
		})
	}
}

// A multitude is a subject of many objects.
type multitude []crowded

func (multitude) String() string { return "many objects" }

func (m multitude) Look(ctx context.Context, priority Priority) (objects []Object, _ error) {
	for _, member := range m {
		found, err := member.Look(ctx, priority)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func TestATargetWithManyObjectsKeepsNoOtherWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running sync.WaitGroup
		defer running.Wait()
		shared := queue.NewShared()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		r, apiserver, intents := &rig{began: time.Now()}, make(chan struct{}, 1), map[string]Intent{}
		var dependents []Dependent
		for _, name := range []string{"nodes", "machines", "pools"} {
			objects := make(multitude, 300)
			for i := range objects {
				objects[i] = crowded{&switchable{rig: r, name: name}, apiserver}
			}
			dependents, intents[name] = append(dependents, Dependent{Name: name, Subject: objects}), Intent{Want: Down}
		}
		r.Scaler = New(dependents, Options{Queue: shared})
		r.SetIntents(intents)
		running.Go(func() { r.Run(ctx) })
		synctest.Wait()
		if shared.Full(queue.Urgent) {
			t.Error("another target's read would wait")
		}
		time.Sleep(5 * time.Second)
		if synctest.Wait(); len(r.writes) != 900 {
			t.Errorf("%d of 900 objects are held", len(r.writes))
		}
	})
}
