package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

func TestAMirrorListsAgainOnlyIfItsWatchBringsNoBookmarks(t *testing.T) {
	const bookmark = `{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"1"}}}`
	for bookmarks, wantLists := range map[bool]int32{true: 1, false: 4} {
		synctest.Test(t, func(t *testing.T) {
			var (
				lists, calls atomic.Int32
				running      sync.WaitGroup
			)
			conn := ConnectTo(&rest.Config{Host: "https://localhost", Transport: transportFunc(func(req *http.Request) (*http.Response, error) {
				if !req.URL.Query().Has("watch") {
					lists.Add(1)
					reply := httptest.NewRecorder()
					fmt.Fprint(reply, `{"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"a","resourceVersion":"1"}}]}`)
					return reply.Result(), nil
				}
				body, events := io.Pipe()
				running.Go(func() {
					for loop.Sleep(req.Context(), 62*time.Second) {
						if bookmarks {
							fmt.Fprintln(events, bookmark)
						}
					}
					events.CloseWithError(req.Context().Err())
				})
				return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
			})})
			m := NewMirror(conn, Query{Resource: configMaps}, keepValue)
			m.Subscribe("", func() { calls.Add(1) })
			ctx, stop := context.WithCancel(t.Context())
			running.Go(func() { m.Run(ctx) })

			time.Sleep(4 * time.Minute)
			if lists.Load() != wantLists || calls.Load() != 1 || m.Err() != nil {
				t.Errorf("with bookmarks %t: %d lists, %d calls, error %v; want %d lists and one call", bookmarks, lists.Load(), calls.Load(), m.Err(), wantLists)
			}
			stop()
			running.Wait()
		})
	}
}

func TestAShortWatchIsResumedAfterAPauseIfItsVersionAdvanced(t *testing.T) {
	const shortWatches = 3 // the next one stays open
	for name, test := range map[string]struct {
		increment int
		wantLists int32
	}{
		"each brings a new version":    {increment: 1, wantLists: 1},
		"each brings the same version": {increment: 0, wantLists: 1 + shortWatches},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var (
					lists, watches atomic.Int32
					running        sync.WaitGroup
				)
				conn := ConnectTo(&rest.Config{Host: "https://localhost", Transport: transportFunc(func(req *http.Request) (*http.Response, error) {
					reply := httptest.NewRecorder()
					switch query := req.URL.Query(); {
					case !query.Has("watch"):
						lists.Add(1)
						fmt.Fprint(reply, `{"metadata":{"resourceVersion":"1"},"items":[]}`)
					case watches.Add(1) <= shortWatches:
						from, _ := strconv.Atoi(query.Get("resourceVersion"))
						fmt.Fprintf(reply, `{"type":"MODIFIED","object":{"metadata":{"name":"a","resourceVersion":"%d"}}}`, from+test.increment)
					default:
						<-req.Context().Done()
						return nil, req.Context().Err()
					}
					return reply.Result(), nil
				})})
				m := NewMirror(conn, Query{Resource: configMaps}, keepValue)
				ctx, stop := context.WithCancel(t.Context())
				running.Go(func() { m.Run(ctx) })

				if time.Sleep(firstRetry / 2); watches.Load() != 1 {
					t.Errorf("%d watches were opened without a pause", watches.Load())
				}
				time.Sleep(10 * time.Second)
				if lists.Load() != test.wantLists || watches.Load() != shortWatches+1 || m.Err() != nil {
					t.Errorf("%d lists, %d watches, error %v; want %d lists and %d watches", lists.Load(), watches.Load(), m.Err(), test.wantLists, shortWatches+1)
				}
				stop()
				running.Wait()
			})
		})
	}
}
