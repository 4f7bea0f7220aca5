package guest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"strconv"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/envd/filesystem/filesystemconnect"
	"github.com/paddock-sandbox/paddock/api/envd/process"
	"github.com/paddock-sandbox/paddock/api/envd/process/processconnect"
	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/api/guestv1/guestv1connect"
	"github.com/paddock-sandbox/paddock/dataplane/guest"
	"github.com/paddock-sandbox/paddock/dataplane/guest/output"
)

// patience is how long a test waits for what should happen at once.
const patience = time.Minute

// client calls a daemon, in this process or in a virtual machine.
type client struct {
	testing.TB
	url     string
	http    *http.Client
	process processconnect.ProcessClient
	files   filesystemconnect.FilesystemClient
	control guestv1connect.ControlClient
}

func newClient(tb testing.TB, h *http.Client, url string, options ...connect.ClientOption) *client {
	return &client{
		TB: tb, url: url, http: h,
		process: processconnect.NewProcessClient(h, url, options...),
		files:   filesystemconnect.NewFilesystemClient(h, url, options...),
		control: guestv1connect.NewControlClient(h, url, options...),
	}
}

// daemon is a daemon in this process. Its default user, "user", lives in home.
type daemon struct {
	*client
	addr, home, filesDir string
	uid                  int
}

func serve(tb testing.TB, config guest.Config, options ...connect.ClientOption) *daemon {
	tb.Helper()
	// Unlike tb.TempDir, this can be entered by another user.
	home, err := os.MkdirTemp("", "paddock-home-")
	must(tb, err)
	tb.Cleanup(func() { os.RemoveAll(home) })
	d := &daemon{home: home, filesDir: tb.TempDir(), uid: os.Geteuid()}
	gid := os.Getegid()
	if d.uid == 0 {
		d.uid, gid = 54321, 54321
	}
	must(tb, os.Chown(home, d.uid, gid))
	config.LookupUser = func(name string) (*user.User, error) {
		if name != "user" {
			return user.Lookup(name)
		}
		return &user.User{Username: name, Uid: strconv.Itoa(d.uid), Gid: strconv.Itoa(gid), HomeDir: home}, nil
	}
	config.FilesDir = d.filesDir
	if config.Output == (output.Limits{}) {
		config.Output = output.LimitsFor(0)
	}
	server, err := guest.New(config)
	must(tb, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	served := make(chan error)
	go func() { served <- server.Serve(listener) }()
	tb.Cleanup(func() { must(tb, errors.Join(server.Close(), <-served)) })

	d.addr = listener.Addr().String()
	d.client = newClient(tb, &http.Client{Transport: &http.Transport{DisableCompression: true}}, "http://"+d.addr, options...)
	if !config.Host.IsValid() {
		must(tb, d.init(&guestv1.InitRequest{}))
	}
	return d
}

// inBothCodecs runs test against a new daemon in each of Connect's encodings.
func inBothCodecs(t *testing.T, test func(t *testing.T, d *daemon)) {
	t.Parallel()
	t.Run("json", func(t *testing.T) { test(t, serve(t, guest.Config{}, connect.WithProtoJSON())) })
	t.Run("proto", func(t *testing.T) { test(t, serve(t, guest.Config{})) })
}

func (c *client) init(req *guestv1.InitRequest) error {
	req.UnixNanos, req.Entropy, req.DefaultUser = time.Now().UnixNano(), []byte(rand.Text()), "user"
	_, err := c.control.Init(c.Context(), connect.NewRequest(req))
	c.http.CloseIdleConnections()
	return err
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func wantError(tb testing.TB, err error, code connect.Code, cause string) {
	tb.Helper()
	if err == nil || connect.CodeOf(err) != code || !strings.Contains(err.Error(), cause) {
		tb.Errorf("got error %v, want %v naming %q", err, code, cause)
	}
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited in vain until %s", what)
		}
	}
}

func shell(script string) *process.StartRequest {
	return &process.StartRequest{Process: &process.ProcessConfig{Cmd: "/bin/bash", Args: []string{"-c", script}}}
}

// job is a client's view of a command, built from the events read so far.
type job struct {
	tb         testing.TB
	next       func() (*process.ProcessEvent, error)
	disconnect func()

	pid                 uint32
	stdout, stderr, pty strings.Builder
	offset, dropped     uint64
	keepalives          int
	end                 *process.ProcessEvent_EndEvent
}

func follow[T any](tb testing.TB, stream *connect.ServerStreamForClient[T], cancel func(), event func(*T) *process.ProcessEvent) (*job, error) {
	j := &job{tb: tb, disconnect: func() { cancel(); stream.Close() }}
	tb.Cleanup(j.disconnect)
	j.next = func() (*process.ProcessEvent, error) {
		// A wait in vain then fails with what was read, and not at the package's timeout.
		defer time.AfterFunc(5*patience, cancel).Stop()
		if !stream.Receive() {
			return nil, errors.Join(stream.Err(), io.EOF)
		}
		return event(stream.Msg()), nil
	}
	first, err := j.next()
	j.pid = first.GetStart().GetPid()
	return j, err
}

func (c *client) tryStart(ctx context.Context, req *connect.Request[process.StartRequest]) (*job, error) {
	ctx, cancel := context.WithCancel(ctx)
	stream, err := c.process.Start(ctx, req)
	must(c, err)
	return follow(c, stream, cancel, (*process.StartResponse).GetEvent)
}

func (c *client) start(req *process.StartRequest) *job {
	c.Helper()
	j, err := c.tryStart(c.Context(), connect.NewRequest(req))
	must(c, err)
	return j
}

func (c *client) tryConnect(selector *process.ProcessSelector, offset *uint64) (*job, error) {
	ctx, cancel := context.WithCancel(c.Context())
	stream, err := c.process.Connect(ctx, connect.NewRequest(&process.ConnectRequest{Process: selector, Offset: offset}))
	must(c, err)
	return follow(c, stream, cancel, (*process.ConnectResponse).GetEvent)
}

func (c *client) connect(to *job, offset *uint64) *job {
	c.Helper()
	j, err := c.tryConnect(to.selector(), offset)
	must(c, err)
	return j
}

// run returns the trimmed output of a script that must succeed.
func (c *client) run(script string) string {
	c.Helper()
	j := c.start(shell(script)).wait()
	if j.end.GetExitCode() != 0 {
		c.Fatalf("%s: %s: %s", script, j.end.GetStatus(), j.stderr.String())
	}
	return strings.TrimSpace(j.stdout.String())
}

func (c *client) signal(j *job, signal process.Signal) error {
	_, err := c.process.SendSignal(c.Context(), connect.NewRequest(&process.SendSignalRequest{Process: j.selector(), Signal: signal}))
	return err
}

func (c *client) send(j *job, input *process.ProcessInput) error {
	_, err := c.process.SendInput(c.Context(), connect.NewRequest(&process.SendInputRequest{Process: j.selector(), Input: input}))
	return err
}

func stdin(text string) *process.ProcessInput {
	return &process.ProcessInput{Input: &process.ProcessInput_Stdin{Stdin: []byte(text)}}
}

func keys(text string) *process.ProcessInput {
	return &process.ProcessInput{Input: &process.ProcessInput_Pty{Pty: []byte(text)}}
}

func (c *client) running() []*process.ProcessInfo {
	c.Helper()
	list, err := c.process.List(c.Context(), connect.NewRequest(&process.ListRequest{}))
	must(c, err)
	return list.Msg.GetProcesses()
}

func (j *job) selector() *process.ProcessSelector {
	return &process.ProcessSelector{Selector: &process.ProcessSelector_Pid{Pid: j.pid}}
}

func (j *job) step() error {
	event, err := j.next()
	data := event.GetData()
	j.stdout.Write(data.GetStdout())
	j.stderr.Write(data.GetStderr())
	j.pty.Write(data.GetPty())
	j.offset, j.dropped = max(j.offset, data.GetNextOffset()), j.dropped+data.GetDropped()
	if event.GetKeepalive() != nil {
		j.keepalives++
	}
	if event.GetEnd() != nil {
		j.end = event.GetEnd()
	}
	return err
}

// until reads until the output holds text.
func (j *job) until(text string) *job {
	j.tb.Helper()
	for !strings.Contains(j.stdout.String()+j.pty.String(), text) {
		if err := j.step(); err != nil {
			j.tb.Fatalf("waiting for %q after %q: %v", text, j.stdout.String()+j.stderr.String()+j.pty.String(), err)
		}
	}
	return j
}

func (j *job) wait() *job {
	j.tb.Helper()
	for j.end == nil {
		must(j.tb, j.step())
	}
	_, _ = j.next() // reading the stream's end frees its connection
	return j
}

// answer is the reply to a plain HTTP request.
type answer struct {
	status int
	header http.Header
	body   string
}

// do takes headers as pairs of name and value.
func (c *client) do(method, target string, body io.Reader, headers ...string) answer {
	c.Helper()
	req, err := http.NewRequestWithContext(c.Context(), method, c.url+target, body)
	must(c, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := c.http.Do(req)
	must(c, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(c, err)
	return answer{resp.StatusCode, resp.Header, string(text)}
}

func fileURL(path string) string { return "/files?path=" + url.QueryEscape(path) }

func (c *client) upload(path, content string, headers ...string) answer {
	c.Helper()
	return c.do(http.MethodPost, fileURL(path), strings.NewReader(content), headers...)
}

func (c *client) download(path string, headers ...string) answer {
	c.Helper()
	return c.do(http.MethodGet, fileURL(path), nil, headers...)
}

func (a answer) want(tb testing.TB, status int, text string) {
	tb.Helper()
	if a.status != status || !strings.Contains(a.body, text) {
		tb.Errorf("got %d %.200q, want %d with %.200q", a.status, a.body, status, text)
	}
}
