package fleet

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox/sandboxtest"
)

func TestLimitOfSilence(t *testing.T) {
	for silent, want := range map[time.Duration]string{5 * time.Second: "a", 5*time.Second + 1: "self"} {
		if got := fleetOf(host("a", 0, func(h *catalog.Host) { h.Silent = silent })).Place(Want{}); got[0] != want {
			t.Errorf("after %s: a create goes to %v", silent, got)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The kernel keeps this limit, on a clock that cannot be faked.
func TestLimitOfAPeersSilenceIsSetOnItsSocket(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	f, milliseconds := fleetOf(host("a", 0, nil)), 0
	f.Dial = func(ctx context.Context, dialer *net.Dialer, _ string) (net.Conn, error) {
		conn, err := dialTCP(ctx, dialer, listener.Addr().String())
		check(t, err)
		defer conn.Close()
		socket, err := conn.(*net.TCPConn).SyscallConn()
		check(t, err)
		check(t, socket.Control(func(fd uintptr) {
			milliseconds, err = unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT)
		}))
		return nil, errors.Join(err, net.ErrClosed)
	}
	if _, err := f.dial(t.Context(), "a"); milliseconds != 30_000 {
		t.Errorf("got %d ms and %v", milliseconds, err)
	}
}

// fullHost has a catalog and a log, and room for no sandbox.
func fullHost(t *testing.T) *sandbox.Manager {
	m := &sandbox.Manager{Config: sandbox.Config{HostID: "self", TransitionTimeout: time.Minute, Logger: hclog.NewNullLogger()}}
	m.Catalog, m.Events, m.Policy = sandboxtest.Parts(t)
	return m
}

func TestLimitOfTheWaitBetweenHosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, m := fleetOf(host("self", 10, nil)), fullHost(t)
		f.Sandboxes, f.Logger = m, m.Logger
		row, err := m.Catalog.SaveSandbox(t.Context(), catalog.Sandbox{ID: catalog.NewID(""), Project: "default", State: catalog.Running, Owner: "self", Guest: "g"}, nil)
		check(t, err)
		row.Moving = true
		_, err = m.Catalog.SaveSandbox(t.Context(), row, nil)
		check(t, err)
		go f.sweepLoop(t.Context())
		time.Sleep(sweepEvery) // until it is noticed
		for _, step := range []struct {
			wait time.Duration
			want catalog.State
		}{{2 * time.Minute, catalog.Running}, {sweepEvery, catalog.Paused}} {
			time.Sleep(step.wait)
			synctest.Wait()
			if row, err = m.Find(t.Context(), row.ID); err != nil || row.State != step.want || row.Moving != (step.want == catalog.Running) {
				t.Errorf("after another %s: it is %s, moving: %t, with %v; want %s", step.wait, row.State, row.Moving, err, step.want)
			}
		}
	})
}
