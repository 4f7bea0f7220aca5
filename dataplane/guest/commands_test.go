package guest_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"

	apiclient "github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/envd/process"
	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/guest"
)

func TestRun(t *testing.T) {
	inBothCodecs(t, func(t *testing.T, d *daemon) {
		j := d.start(shell(`echo out >/dev/stdout; printf 'err\377' >/dev/stderr; exit 3`)).wait()
		equal(t, "stdout", j.stdout.String(), "out\n")
		equal(t, "stderr", j.stderr.String(), "err\xff")
		equal(t, "exit code", j.end.GetExitCode(), 3)
		equal(t, "exited", j.end.GetExited(), true)
		equal(t, "error", j.end.GetError(), "exit status 3")
		equal(t, "offset that was not asked for", j.offset, 0)
		equal(t, "identity", d.run(`echo $(id -u) $USER $HOME $PWD`), fmt.Sprint(d.uid, " user ", d.home, " ", d.home))
		equal(t, "late output of a child", d.run(`(sleep 0.1; echo late) &`), "late")
	})
}

func TestEnvironment(t *testing.T) {
	d := serve(t, guest.Config{})
	d.run("mkdir work other")
	must(t, d.init(&guestv1.InitRequest{SandboxId: "one", TemplateId: "base", DefaultWorkdir: "work", Envs: map[string]string{"A": "sandbox", "B": "sandbox"}}))
	req := shell(`echo "$A $B $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID ${PWD##*/}"`)
	req.Process.Cmd, req.Process.Envs = "bash", map[string]string{"B": "$(call)"}
	equal(t, "output", d.start(req).wait().stdout.String(), "sandbox $(call) true one base work\n")

	must(t, d.init(&guestv1.InitRequest{SandboxId: "two", TemplateId: "base"}))
	req.Process.Cwd, req.Process.Envs = new("~/other"), nil
	equal(t, "output after another Init", d.start(req).wait().stdout.String(), "  true two base other\n")
}

func TestBadStart(t *testing.T) {
	d := serve(t, guest.Config{})
	for cause, config := range map[string]*process.ProcessConfig{
		"no cmd":          {},
		"not in the PATH": {Cmd: "no-such-program"},
		"no such file":    {Cmd: "/no/such/program"},
		"/no/such/dir":    {Cmd: "true", Cwd: new("/no/such/dir")},
		"NUL":             {Cmd: "true", Args: []string{"a\x00b"}},
		"equals sign":     {Cmd: "true", Envs: map[string]string{"A=B": ""}},
		"too long":        {Cmd: "true", Args: []string{strings.Repeat("x", 1<<20)}},
	} {
		_, err := d.tryStart(t.Context(), connect.NewRequest(&process.StartRequest{Process: config}))
		wantError(t, err, connect.CodeInvalidArgument, cause)
	}
	req := connect.NewRequest(shell("true"))
	(&http.Request{Header: req.Header()}).SetBasicAuth("no-such-user", "")
	_, err := d.tryStart(t.Context(), req)
	wantError(t, err, connect.CodeUnauthenticated, "no-such-user")
	equal(t, "running commands", len(d.running()), 0)
}

func TestManyCommandsKeepTheirOwnStatus(t *testing.T) {
	d := serve(t, guest.Config{})
	var wg sync.WaitGroup
	for code := range int32(50) {
		wg.Go(func() {
			equal(t, "exit code", d.start(shell(fmt.Sprint("exit ", code))).wait().end.GetExitCode(), code)
		})
	}
	wg.Wait()
}

func TestStdin(t *testing.T) {
	inBothCodecs(t, func(t *testing.T, d *daemon) {
		j := d.start(shell("cat"))
		big := strings.Repeat("x", 1<<20)
		must(t, d.send(j, stdin(big)))
		must(t, d.send(j, stdin("")))
		wantError(t, d.send(j, keys("x")), connect.CodeInvalidArgument, "no terminal")

		stream := d.process.StreamInput(t.Context())
		must(t, stream.Send(&process.StreamInputRequest{Event: &process.StreamInputRequest_Start{Start: &process.StreamInputRequest_StartEvent{Process: j.selector()}}}))
		for _, text := range []string{"a", "b"} {
			must(t, stream.Send(&process.StreamInputRequest{Event: &process.StreamInputRequest_Data{Data: &process.StreamInputRequest_DataEvent{Input: stdin(text)}}}))
		}
		_, err := stream.CloseAndReceive()
		must(t, err)
		_, err = d.process.CloseStdin(t.Context(), connect.NewRequest(&process.CloseStdinRequest{Process: j.selector()}))
		must(t, err)
		equal(t, "input was echoed", j.wait().stdout.String() == big+"ab", true)
		wantError(t, d.send(j, stdin("x")), connect.CodeNotFound, "ended")

		req := shell("cat; echo closed; sleep 100")
		req.Stdin = new(false)
		wantError(t, d.send(d.start(req).until("closed"), stdin("x")), connect.CodeFailedPrecondition, "without stdin")
	})
}

func TestBlockedInputGivesUpWithItsCaller(t *testing.T) {
	t.Parallel()
	d := serve(t, guest.Config{})
	j := d.start(shell("until [ -e go ]; do sleep 0.02; done; tr -d x"))
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := d.process.SendInput(ctx, connect.NewRequest(&process.SendInputRequest{Process: j.selector(), Input: stdin(strings.Repeat("x", 1<<20))}))
	wantError(t, err, connect.CodeDeadlineExceeded, "")
	d.run("touch go")
	must(t, d.send(j, stdin("later")))
	_, err = d.process.CloseStdin(t.Context(), connect.NewRequest(&process.CloseStdinRequest{Process: j.selector()}))
	must(t, err)
	equal(t, "stdout", j.wait().stdout.String(), "later")
}

// family prints the IDs of a child, a child in a new session and an orphan.
const family = `sleep 100 & echo $!; setsid sleep 100 & echo $!; (sleep 100 & echo $!); echo ready; wait`

func alive(pid any) bool {
	stat, err := os.ReadFile(fmt.Sprint("/proc/", pid, "/stat"))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func wantFamilyGone(t *testing.T, j *job) {
	t.Helper()
	for _, pid := range append(strings.Fields(j.stdout.String())[:3], fmt.Sprint(j.pid)) {
		eventually(t, "process "+pid+" is gone", func() bool { return !alive(pid) })
	}
}

func TestTimeoutEndsTheTree(t *testing.T) {
	t.Parallel()
	for _, disconnect := range []bool{false, true} {
		d := serve(t, guest.Config{})
		// Only the header carries the timeout, so that it is the daemon that ends the stream.
		req := connect.NewRequest(shell(family))
		req.Header().Set("Connect-Timeout-Ms", "2000")
		j, err := d.tryStart(t.Context(), req)
		must(t, err)
		if j.until("ready"); disconnect {
			j.disconnect()
		} else {
			wantError(t, j.step(), connect.CodeDeadlineExceeded, "reached its timeout")
		}
		wantFamilyGone(t, j)
		equal(t, "status", d.connect(j, nil).wait().end.GetStatus(), "signal: killed")
	}
}

func TestSignals(t *testing.T) {
	inBothCodecs(t, func(t *testing.T, d *daemon) {
		j := d.start(shell(family)).until("ready")
		wantError(t, d.signal(j, process.Signal_SIGNAL_UNSPECIFIED), connect.CodeInvalidArgument, "SIGNAL_UNSPECIFIED")
		must(t, d.signal(j, process.Signal_SIGNAL_SIGKILL))
		equal(t, "alive when the kill returns", alive(j.pid), false)
		wantFamilyGone(t, j)
		equal(t, "exit code", j.wait().end.GetExitCode(), -1)
		equal(t, "error", j.end.GetError(), "signal: killed")
		wantError(t, d.signal(j, process.Signal_SIGNAL_SIGKILL), connect.CodeNotFound, "ended")
		wantError(t, d.signal(&job{pid: 1}, process.Signal_SIGNAL_SIGTERM), connect.CodeNotFound, "pid 1")

		j = d.start(shell(`trap 'exit 7' TERM; (echo ready; exec sleep 100)`)).until("ready")
		must(t, d.signal(j, process.Signal_SIGNAL_SIGTERM))
		equal(t, "exit code after SIGTERM", j.wait().end.GetExitCode(), 7)
	})
}

func TestDaemonisedChildOutlivesTheTimeout(t *testing.T) {
	t.Parallel()
	d := serve(t, guest.Config{})
	req := connect.NewRequest(shell(`setsid bash -c 'sleep 2.5; touch lived' >/dev/null 2>&1 &`))
	req.Header().Set("Connect-Timeout-Ms", "2000")
	j, err := d.tryStart(t.Context(), req)
	must(t, err)
	equal(t, "exit code", j.wait().end.GetExitCode(), 0)
	eventually(t, "the child has done its work", func() bool { return d.download("lived").status == http.StatusOK })
}

func TestListAndTags(t *testing.T) {
	inBothCodecs(t, func(t *testing.T, d *daemon) {
		d.run("true")
		req := shell("read line; echo $line")
		req.Tag = new("server")
		j := d.start(req)
		j.disconnect()
		list := d.running()
		if len(list) != 1 || list[0].GetPid() != j.pid || list[0].GetTag() != "server" || list[0].GetConfig().GetCmd() != "/bin/bash" {
			t.Fatalf("got %v, want only the tagged command", list)
		}
		again, err := d.tryConnect(&process.ProcessSelector{Selector: &process.ProcessSelector_Tag{Tag: "server"}}, nil)
		must(t, err)
		must(t, d.send(again, stdin("survived\n")))
		equal(t, "stdout", again.wait().stdout.String(), "survived\n")
		equal(t, "running commands", len(d.running()), 0)
		_, err = d.tryConnect(nil, nil)
		wantError(t, err, connect.CodeInvalidArgument, "pid or a tag")
	})
}

func TestTerminal(t *testing.T) {
	inBothCodecs(t, func(t *testing.T, d *daemon) {
		first := d.start(&process.StartRequest{
			Process: &process.ProcessConfig{Cmd: "/bin/bash", Args: []string{"--norc", "-i"}},
			Pty:     &process.PTY{Size: &process.PTY_Size{Cols: 91, Rows: 31}},
		})
		// The resize must find the shell in `read`: on its way to a prompt it reads the size and writes it back.
		must(t, d.send(first, keys("PS1='status $?'; stty size </dev/tty >$(tty); read; stty size; sed -u s/i/o/\n")))
		first.until("31 91").disconnect()

		live := d.connect(first, nil)
		_, err := d.process.Update(t.Context(), connect.NewRequest(&process.UpdateRequest{Process: first.selector(), Pty: &process.PTY{Size: &process.PTY_Size{Cols: 120, Rows: 40}}}))
		must(t, err)
		must(t, d.send(live, keys("\n")))
		live.until("40 120")
		// The interrupt must find sed running: a shell on its way to exec can swallow it.
		must(t, d.send(live, keys("ping\n")))
		live.until("pong")
		must(t, d.send(live, keys("\x03")))
		live.until("status 130")
		// The job keeps the terminal open, but the session is over.
		must(t, d.send(live, keys("(sleep 100 & echo $! >job); echo bye$((1+1)); exit 4\n")))
		equal(t, "exit code", live.until("bye2").wait().end.GetExitCode(), 4)
		d.run("kill $(cat job)")
		equal(t, "a live attach replays", strings.Contains(live.pty.String(), "31 91"), false)
		d.connect(first, nil).until("31 91")
	})
}

func TestKeepalive(t *testing.T) {
	t.Parallel()
	d := serve(t, guest.Config{})
	req := connect.NewRequest(shell("sleep 100"))
	req.Header().Set("Keepalive-Ping-Interval", "1")
	j, err := d.tryStart(t.Context(), req)
	must(t, err)
	must(t, j.step())
	equal(t, "keepalives", j.keepalives, 1)
}

func TestGoClientKeepsItsConnectionBetweenCommands(t *testing.T) {
	d := serve(t, guest.Config{})
	var dials atomic.Int32
	transport := &http.Transport{DialTLSContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, d.addr)
	}}
	defer transport.CloseIdleConnections()
	c, err := apiclient.New(apiclient.Config{APIURL: "https://" + d.addr, SandboxURL: "https://" + d.addr, Transport: transport})
	must(t, err)
	for range 5 {
		got, err := c.Sandbox(rest.Handle{}).Run(t.Context(), "echo hi")
		must(t, err)
		equal(t, "output", got.Stdout, "hi\n")
	}
	equal(t, "connections", dials.Load(), 1)
}
