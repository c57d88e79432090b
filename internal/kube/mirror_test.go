package kube

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var configMaps = Resource{Version: "v1", Name: "configmaps"}

// keepValue keeps "name=value", and leaves out the value "hidden".
func keepValue(raw []byte) (string, bool) {
	var object corev1.ConfigMap
	err := json.Unmarshal(raw, &object)
	return object.Name + "=" + object.Data["value"], err == nil && object.Data["value"] != "hidden"
}

type mirrorRig struct {
	*harness.Cluster
	t *testing.T
}

func newMirrorRig(t *testing.T) mirrorRig {
	t.Parallel()
	return mirrorRig{harness.Shared(t), t}
}

func (r mirrorRig) connect(user *controlplane.User, server string) *Connection {
	client := user.RESTConfig()
	client.Host = server
	conn := ConnectTo(client)
	r.t.Cleanup(conn.Close)
	return conn
}

func (r mirrorRig) run(user *controlplane.User, server string) *Mirror[string] {
	m := NewMirror(r.connect(user, server), Query{Resource: configMaps, Namespace: r.Namespace, Labels: "mirrored=yes", PageSize: 1}, keepValue)
	var running sync.WaitGroup
	running.Go(func() { m.Run(r.t.Context()) })
	r.t.Cleanup(running.Wait)
	<-m.Tried()
	return m
}

// set writes a ConfigMap and returns its JSON.
func (r mirrorRig) set(name, value, mirrored string) []byte {
	r.Manifest(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {mirrored: %q}}, data: {value: %q}}`, name, mirrored, value)
	raw, err := r.Client.CoreV1().RESTClient().Get().AbsPath(configMaps.Path(r.Namespace, name)).SetHeader("Accept", "application/json").DoRaw(r.t.Context())
	harness.Must(r.t, err)
	return raw
}

func (r mirrorRig) delete(name string) {
	harness.Must(r.t, r.Client.CoreV1().ConfigMaps(r.Namespace).Delete(r.t.Context(), name, metav1.DeleteOptions{}))
}

func has(m *Mirror[string], want string) func() error {
	return func() error {
		if got := strings.Join(m.List(""), " "); got != want {
			return fmt.Errorf("the mirror has %q (%v), want %q", got, m.Err(), want) //nolint:errorlint // it may be nil
		}
		return nil
	}
}

func holds(what string, condition func() bool) func() error {
	return func() error {
		if !condition() {
			return fmt.Errorf("want %s", what)
		}
		return nil
	}
}

func TestMirrorFollowsEveryKindOfChange(t *testing.T) {
	r := newMirrorRig(t)
	for _, name := range []string{"c", "b", "a"} {
		r.set(name, "1", "yes")
	}
	m := r.run(r.User(controlplane.Everything()), r.URL)
	harness.Must(t, has(m, "a=1 b=1 c=1")())
	var here, elsewhere atomic.Int32
	unsubscribe := m.Subscribe(r.Namespace, func() { here.Add(1) })
	m.Subscribe("elsewhere", func() { elsewhere.Add(1) })

	r.set("d", "1", "yes")
	r.delete("a")
	r.set("b", "1", "no")
	r.set("c", "hidden", "yes")
	r.set("d", "2", "yes")
	harness.Eventually(t, holds("a call for each change", func() bool { return here.Load() == 5 }))
	harness.Must(t, has(m, "d=2")())

	unsubscribe()
	r.set("c", "3", "yes")
	harness.Eventually(t, has(m, "c=3 d=2"))
	if here.Load() != 5 || elsewhere.Load() != 0 {
		t.Errorf("%d calls with one subscription ended and %d for another namespace, want 5 and 0", here.Load(), elsewhere.Load())
	}
}

func TestMirrorSaysWhenItIsOutOfTouchAndCatchesUp(t *testing.T) {
	r := newMirrorRig(t)
	r.set("a", "1", "yes")
	path := r.Proxy()
	m := r.run(r.User(controlplane.Everything()), path.URL)
	var calls atomic.Int32
	m.Subscribe("", func() { calls.Add(1) })

	path.Set(controlplane.Refuse)
	harness.Eventually(t, holds("word of the loss", func() bool { return calls.Load() == 1 && !m.Usable(t.Context()) }))
	r.delete("a")
	r.set("b", "1", "yes")
	harness.Must(t, has(m, "a=1")())

	path.Set(controlplane.Pass)
	harness.Eventually(t, holds("word of the return", func() bool { return calls.Load() == 2 && m.Usable(t.Context()) }))
	harness.Must(t, has(m, "b=1")())
}

func TestMirrorTakesOurWritesAheadOfTheWatchButNeverGoesBack(t *testing.T) {
	r := newMirrorRig(t)
	r.set("a", "1", "yes")
	path := r.Proxy()
	m := r.run(r.User(controlplane.Everything()), path.URL)
	r.set("marker", "1", "yes")
	harness.Eventually(t, has(m, "a=1 marker=1"))

	path.Set(controlplane.Hang)
	second, third := r.set("a", "2", "yes"), r.set("a", "3", "yes")
	m.Put(third)
	m.Put(second)
	m.Put(r.set("new", "1", "no"))
	harness.Must(t, has(m, "a=3 marker=1")())

	var wentBack atomic.Bool
	m.Subscribe("", func() {
		if value, ok := m.Get(r.Namespace, "a"); ok && value != "a=3" {
			wentBack.Store(true)
		}
	})
	r.delete("a")
	path.Set(controlplane.Pass)
	harness.Eventually(t, has(m, "marker=1"))
	m.Put(third)
	harness.Must(t, has(m, "marker=1")())
	if wentBack.Load() {
		t.Error("a late event replaced a newer write")
	}
}

func TestMirrorListsAgainWhenItsVersionHasExpired(t *testing.T) {
	r := newMirrorRig(t)
	var expired atomic.Bool
	goOn := make(chan struct{})
	server := r.Interceptor(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if request.URL.Query().Has("watch") && !expired.Swap(true) {
			<-goOn
			fmt.Fprint(w, `{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"Expired","code":410}}`)
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	m := r.run(r.User(controlplane.Everything()), server.URL)
	r.set("a", "1", "yes")
	close(goOn)
	harness.Eventually(t, has(m, "a=1"))
	r.set("a", "2", "yes")
	harness.Eventually(t, has(m, "a=2"))
}

func TestMirrorBacksOffWhileRefusedAndRecovers(t *testing.T) {
	r := newMirrorRig(t)
	r.set("a", "1", "yes")
	user := r.User()
	began := time.Now()
	m := r.run(user, r.URL)
	if !apierrors.IsForbidden(m.Err()) {
		t.Fatalf("error = %v, want the refusal", m.Err())
	}
	harness.Eventually(t, holds("five tries", func() bool { return len(r.Audit(user, controlplane.Request.Refused)) >= 5 }))
	if took, least := time.Since(began), (250+500+1000+2000)*time.Millisecond; took < least {
		t.Errorf("five tries in %s, want %s or more", took, least)
	}
	_, err := user.Grant(t.Context(), controlplane.Everything())
	harness.Must(t, err)
	harness.Eventually(t, has(m, "a=1"))
}

func TestSharedMirrorRunsUntilItsLastUserLeaves(t *testing.T) {
	r := newMirrorRig(t)
	conn := r.connect(r.User(controlplane.Everything()), r.URL).Scoped(AllNamespaces)
	share := func(conn *Connection, namespace string) (*Mirror[string], context.CancelFunc) {
		ctx, leave := context.WithCancel(t.Context())
		return Share(ctx, conn, Query{Resource: configMaps, Namespace: namespace, Labels: "mirrored=" + r.Namespace}, keepValue, func() {}), leave
	}
	first, firstLeaves := share(conn, "elsewhere")
	second, secondLeaves := share(conn, r.Namespace)
	if unwatched, _ := share(conn.Scoped(Unwatched), r.Namespace); first != second || unwatched != nil {
		t.Fatalf("got %p, %p and %p, want one mirror for two namespaces, and none unwatched", first, second, unwatched)
	}
	firstLeaves()
	r.set("a", "1", r.Namespace)
	harness.Eventually(t, has(second, "a=1"))
	secondLeaves()
	harness.Eventually(t, holds("no watch", func() bool { return conn.Watches() == 0 }))
}

func TestOlder(t *testing.T) {
	for pair, want := range map[[2]string]bool{{"9", "10"}: true, {"10", "9"}: false, {"7", "7"}: false, {"a", "b"}: false, {"", "1"}: false} {
		if got := older(pair[0], pair[1]); got != want {
			t.Errorf("older(%q) = %t", pair, got)
		}
	}
}

func TestMirrorWatchesAnewWhenItsWatchDoesNotShowOurWrite(t *testing.T) {
	r := newMirrorRig(t)
	r.set("a", "1", "yes")
	var (
		watches atomic.Int32
		deaf    = make(chan struct{})
	)
	server := r.Interceptor(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if request.URL.Query().Has("watch") && watches.Add(1) == 1 {
			_ = http.NewResponseController(w).Flush()
			close(deaf)
			<-request.Context().Done()
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	m := r.run(r.User(controlplane.Everything()), server.URL)
	<-deaf
	m.Put(r.set("a", "2", "yes"))
	r.set("a", "3", "yes")
	harness.Eventually(t, has(m, "a=3"))

	m.Put(r.set("a", "4", "yes"))
	time.Sleep(echoPatience + time.Second)
	if watches.Load() != 2 {
		t.Errorf("%d watches, want the one that works to be kept", watches.Load())
	}
}

func TestMirrorResumesAnEndedWatchWithoutListingAgain(t *testing.T) {
	r := newMirrorRig(t)
	r.set("a", "1", "yes")
	var (
		lists atomic.Int32
		// Watches wait for allWritten, so that each has a next event at once and ends within a second.
		allWritten = make(chan struct{})
	)
	server := r.Interceptor(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if !request.URL.Query().Has("watch") {
			lists.Add(1)
			apiserver.ServeHTTP(w, request)
			return
		}
		select {
		case <-allWritten:
			r.relayFirstEvent(w, request)
		case <-request.Context().Done():
		}
	})
	m := r.run(r.User(controlplane.Everything()), server.URL)
	r.set("b", "1", "yes")
	r.delete("a")
	r.set("c", "1", "yes")
	r.set("b", "2", "yes")
	close(allWritten)

	harness.Eventually(t, has(m, "b=2 c=1"))
	if lists.Load() != 1 {
		t.Errorf("listed %d times, want 1", lists.Load())
	}
}

// relayFirstEvent answers a watch with the first event that the apiserver has for it.
func (r mirrorRig) relayFirstEvent(w http.ResponseWriter, watch *http.Request) {
	stream, err := r.Client.CoreV1().RESTClient().Get().RequestURI(watch.URL.RequestURI()).SetHeader("Accept", "application/json").Stream(watch.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = stream.Close() }()
	event, _ := bufio.NewReader(stream).ReadBytes('\n') // there is none if the test ends first
	_, _ = w.Write(event)
}

func TestMirrorOutlivesAPanic(t *testing.T) {
	r := newMirrorRig(t)
	r.set("a", "fatal", "yes")
	query := Query{Resource: configMaps, Namespace: r.Namespace, Labels: "mirrored=yes"}
	m := Share(t.Context(), r.connect(r.User(controlplane.Everything()), r.URL), query, func(raw []byte) (string, bool) {
		value, keep := keepValue(raw)
		if value == "a=fatal" {
			panic("a bug")
		}
		return value, keep
	}, func() {})
	if <-m.Tried(); m.Usable(t.Context()) {
		t.Error("the mirror claims to be up to date")
	}
	r.set("a", "1", "yes")
	harness.Eventually(t, has(m, "a=1"))
}
