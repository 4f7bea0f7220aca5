package simulated

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect"
	"github.com/vishvananda/netlink"

	"github.com/paddock-sandbox/paddock/api/envd/process"
	"github.com/paddock-sandbox/paddock/api/envd/process/processconnect"
	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/api/guestv1/guestv1connect"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/netns"
)

// Guest implements driver.Guest, and remembers what it was told.
type Guest struct {
	Spec driver.Spec
	// Broken has it refuse every Init.
	Broken atomic.Bool
	// Hung has it answer no Init.
	Hung atomic.Bool
	// Commands counts those that it was asked to run.
	Commands atomic.Int32
	// Mux is its daemon's, to which a test may add a service.
	Mux *http.ServeMux

	driver    *Driver
	ns        *netns.Namespace
	server    *http.Server
	done      chan struct{}
	end, stop sync.Once

	mu    sync.Mutex
	inits []*guestv1.InitRequest
}

func newGuest(d *Driver) (*Guest, error) {
	ns, err := netns.New()
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	g := &Guest{Mux: mux, driver: d, ns: ns, server: &http.Server{Handler: mux}, done: make(chan struct{})}
	mux.Handle(guestv1connect.NewControlHandler(agreeable{guest: g}))
	mux.Handle(processconnect.NewProcessHandler(agreeable{guest: g}))
	return g, ns.Do(func() error {
		loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}
		err := netlink.LinkSetUp(loopback)
		for _, addr := range []string{guestv1.HostAddr, guestv1.GuestAddr} {
			err = errors.Join(err, netlink.AddrAdd(loopback, &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(addr))}))
		}
		listener, listenErr := net.Listen("tcp4", net.JoinHostPort(guestv1.GuestAddr, strconv.Itoa(guestv1.Port)))
		if listenErr == nil {
			go func() { _ = g.server.Serve(listener) }() // it ends with the guest
		}
		return errors.Join(err, listenErr)
	})
}

// Net implements driver.Guest.
func (g *Guest) Net() *netns.Namespace { return g.ns }

// Continue implements driver.Guest.
func (*Guest) Continue(context.Context) error { return nil }

// Done implements driver.Guest.
func (g *Guest) Done() <-chan struct{} { return g.done }

// Exit implements driver.Guest.
func (*Guest) Exit() *driver.Exit { return &driver.Exit{Cause: driver.Crashed} }

// Save implements driver.Guest.
func (*Guest) Save(_ context.Context, dir string, _ bool) error {
	return os.WriteFile(filepath.Join(dir, driver.DiskFile), []byte("disk"), 0o600)
}

// Crash ends the guest, and leaves it to be stopped.
func (g *Guest) Crash() {
	g.end.Do(func() {
		g.server.Close()
		close(g.done)
	})
}

// Stop implements driver.Guest.
func (g *Guest) Stop() (err error) {
	g.stop.Do(func() {
		g.Crash()
		err = g.ns.Close()
		g.driver.mu.Lock()
		defer g.driver.mu.Unlock()
		delete(g.driver.guests, g.Spec.ID)
	})
	return err
}

// Inits returns each identity that the guest has taken.
func (g *Guest) Inits() []*guestv1.InitRequest {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.inits)
}

type agreeable struct {
	guestv1connect.UnimplementedControlHandler
	processconnect.UnimplementedProcessHandler
	guest *Guest
}

func (a agreeable) Init(_ context.Context, req *connect.Request[guestv1.InitRequest]) (*connect.Response[guestv1.InitResponse], error) {
	if a.guest.Hung.Load() {
		<-a.guest.done
	}
	if a.guest.Broken.Load() {
		return nil, errors.New("the guest is broken")
	}
	a.guest.mu.Lock()
	defer a.guest.mu.Unlock()
	a.guest.inits = append(a.guest.inits, req.Msg)
	return connect.NewResponse(&guestv1.InitResponse{ProtocolVersion: guestv1.ProtocolVersion}), nil
}

func (agreeable) Sync(context.Context, *connect.Request[guestv1.SyncRequest]) (*connect.Response[guestv1.SyncResponse], error) {
	return connect.NewResponse(&guestv1.SyncResponse{}), nil
}

func (agreeable) SetClock(context.Context, *connect.Request[guestv1.SetClockRequest]) (*connect.Response[guestv1.SetClockResponse], error) {
	return connect.NewResponse(&guestv1.SetClockResponse{}), nil
}

func (a agreeable) Start(_ context.Context, _ *connect.Request[process.StartRequest], stream *connect.ServerStream[process.StartResponse]) error {
	a.guest.Commands.Add(1)
	return stream.Send(&process.StartResponse{Event: &process.ProcessEvent{Event: &process.ProcessEvent_End{End: &process.ProcessEvent_EndEvent{Exited: true}}}})
}
