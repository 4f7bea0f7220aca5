package commands

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/envd/process"
	"github.com/paddock-sandbox/paddock/api/envd/process/processconnect"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// abandon begins commands whose clients leave at once.
func (r *rig) abandon(count int, rules policy.Audit) {
	for range count {
		pid := len(r.open) + 1
		c := r.Begin(context.Background(), strconv.Itoa(pid), &process.StartRequest{}, rules)
		c.PID = uint32(pid)
		c.leave()
	}
}

func TestLimitOfCommandsWithoutAClient(t *testing.T) {
	r := newRig(t)
	if r.abandon(1024, policy.Audit{}); len(r.events) != 0 {
		t.Fatalf("within the limit, got %+v", r.events[0])
	}
	if r.abandon(1, policy.Audit{}); len(r.events) != 1 || r.events[0].Detail["outcome"] != "unknown" || !strings.Contains(r.events[0].Message, "too many") {
		t.Errorf("past it, got %+v", r.events)
	}
}

// busyGuest runs 17 commands that print nothing and never end.
type busyGuest struct {
	processconnect.ProcessClient
	read atomic.Int32
}

func (*busyGuest) List(context.Context, *connect.Request[process.ListRequest]) (*connect.Response[process.ListResponse], error) {
	list := &process.ListResponse{}
	for pid := range uint32(17) {
		list.Processes = append(list.Processes, &process.ProcessInfo{Pid: pid + 1})
	}
	return connect.NewResponse(list), nil
}

func (g *busyGuest) Connect(ctx context.Context, _ *connect.Request[process.ConnectRequest]) (*connect.ServerStreamForClient[process.ConnectResponse], error) {
	g.read.Add(1)
	<-ctx.Done()
	return nil, http.ErrServerClosed
}

func TestLimitOfCommandsReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, guest := newRig(t), &busyGuest{}
		r.guest = guest
		r.abandon(17, keepAll)
		r.Poll(t.Context())
		if synctest.Wait(); guest.read.Load() != 16 {
			t.Errorf("%d are being read, want 16", guest.read.Load())
		}
	})
}

func TestLimitOfHeldOutput(t *testing.T) {
	r, rules := newRig(t), policy.Audit{CommandOutput: true, MaxOutputKB: 16 << 10, MaxKeptMB: 256}
	var last *Command
	for i := range 8 {
		last = r.Begin(t.Context(), strconv.Itoa(i), &process.StartRequest{}, rules)
		last.add(stdout, make([]byte, 8<<20-pieceCost))
	}
	if last.output.truncated {
		t.Error("it was cut within the limit")
	}
	if last.add(stdout, []byte("x")); !last.output.truncated || r.held != 64<<20 {
		t.Errorf("past it: %d bytes are held, and it was cut: %t", r.held, last.output.truncated)
	}
}

func TestLimitOfTheVariablesThatMaskOutput(t *testing.T) {
	for size, want := range map[int]string{4 << 20: "shown", 4<<20 + 1: ""} {
		r := newRig(t)
		r.values = size - len("private") - pieceCost // those of other open commands
		r.run(t, &process.StartRequest{Process: &process.ProcessConfig{Envs: map[string]string{"A": "private"}}}, keepAll, frames(out("shown")))
		if got := strings.Join(r.contents, ""); got != want {
			t.Errorf("with %d bytes of them: kept %q, want %q", size, got, want)
		}
	}
}
