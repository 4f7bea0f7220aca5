package api

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"mime/multipart"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/envd/filesystem"
	"github.com/paddock-sandbox/paddock/api/envd/process"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

const (
	inVPC = "127.0.0.1:9443"

	// The values that no event and no attachment may hold.
	ownValue      = "value-of-the-sandbox"
	callValue     = "value-of-one-command"
	storedValue   = "value-in-the-store"
	declaredValue = "value-in-the-policy"
)

const auditedPolicy = `version = 1
project "default" {
  public_ports = true
  egress {
    allow = ["echo.example.com:7"]
  }
}
project "kept" {
  public_ports = true
  audit {
    changed_paths  = true
    command_output = true
    terminals      = true
    max_output_kb  = 8
  }
  secret "token" {
    from   = "file://%s"
    env    = "TOKEN"
    header = "Authorization"
    hosts  = ["example.com"]
  }
}
project "inside" {
  vpc_only     = true
  public_ports = true
}`

// audited is a plane whose log is on a small disk of its own, and a sandbox of which all is kept.
type audited struct {
	*rig.Plane
	s *rig.Sandbox
}

func TestAudit(t *testing.T) {
	rig.Outside(t) // the mount below belongs in the tests' own namespace
	dir, secret := t.TempDir(), filepath.Join(t.TempDir(), "secret")
	events := filepath.Join(dir, "host/events")
	rig.Check(t, errors.Join(os.MkdirAll(events, 0o700), unix.Mount("tmpfs", events, "tmpfs", 0, "size=8m"), os.WriteFile(secret, []byte(declaredValue), 0o600)))
	t.Cleanup(func() { rig.Check(t, unix.Unmount(events, unix.MNT_DETACH)) })
	p := rig.Start(t, rig.Options{Dir: dir, Policy: fmt.Sprintf(auditedPolicy, secret), HostFlags: []string{"--listen", inVPC}})
	a := audited{Plane: p.As(t, "kept")}
	a.s = a.New(t, rest.NewSandbox{EnvVars: rest.Strings{"OWN": ownValue}})

	t.Run("Commands", a.commands)
	t.Run("Output", a.output)
	t.Run("Files", a.files)
	t.Run("PortsAndRefusals", a.portsAndRefusals)
	t.Run("Follow", a.follow)
	t.Run("EndsOutlastAPauseAndACrash", a.endsOutlastAPauseAndACrash)
	t.Run("TheEnd", a.theEnd)
	t.Run("VPCOnly", func(t *testing.T) { vpcOnly(t, p) })
	t.Run("Quarantine", func(t *testing.T) { quarantine(t, p) })
	t.Run("AFullLog", func(t *testing.T) { aFullLog(t, p) })
}

func wantDetail(t *testing.T, event audit.Event, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := event.Detail[pairs[i]]; got != pairs[i+1] {
			t.Errorf("got %s=%q, want %q, in %+v", pairs[i], got, pairs[i+1], event)
		}
	}
}

// daemon makes a request of a sandbox's daemon, as the SDKs do.
func daemon(t *testing.T, p *rig.Plane, s *rig.Sandbox, path, contentType, body string) response {
	t.Helper()
	return send(t, p.HTTP, "POST", "https://"+s.Host(49983)+path, body, "X-Access-Token", s.EnvdAccessToken, "Content-Type", contentType)
}

func signedURL(s *rig.Sandbox, path string) string {
	sum := sha256.Sum256([]byte(path + ":read::" + s.EnvdAccessToken))
	return "https://" + s.Host(49983) + "/files?" + url.Values{"path": {path}, "signature": {"v1_" + base64.RawStdEncoding.EncodeToString(sum[:])}}.Encode()
}

// detach starts a command, and leaves it without a client.
func detach(t *testing.T, s *rig.Sandbox, command string) *client.Command {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	return rig.Must(s.Start(ctx, "", &process.StartRequest{Process: client.Shell(command)}))(t)
}

func (a audited) commands(t *testing.T) {
	s := a.s
	s.Try(t, "exit 3")
	created, ended := a.AwaitEvent(t, s.ID, "sandbox.created", ""), a.AwaitEnd(t, s.ID, "exit 3")
	wantDetail(t, ended, "outcome", "exited", "exit_code", "3")
	if ended.Project != "kept" || ended.Key != created.Key || !strings.HasPrefix(ended.Key, "key") || !strings.HasPrefix(ended.Client, "127.0.0.1:") {
		t.Errorf("got %+v, want the project, the client and the key of %+v", ended, created)
	}

	const start = `{"process":{"cmd":"/bin/sh","args":["-c","exit 4"]}}`
	daemon(t, a.Plane, s, "/process.Process/Start", "application/connect+json", "\x00\x00\x00\x00"+string(rune(len(start)))+start)
	wantDetail(t, a.AwaitEnd(t, s.ID, "exit 4"), "exit_code", "4")

	if _, err := s.Start(t.Context(), "", &process.StartRequest{Process: &process.ProcessConfig{Cmd: "/missing"}}); err == nil {
		t.Error("a missing program started")
	}
	wantDetail(t, a.AwaitEnd(t, s.ID, "/missing"), "outcome", "not_started")

	rig.Check(t, detach(t, s, "sleep 1000").Kill(t.Context()))
	wantDetail(t, a.AwaitEvent(t, s.ID, "command.signalled", ""), "signal", "SIGKILL")
	wantDetail(t, a.AwaitEnd(t, s.ID, "sleep 1000"), "outcome", "exited", "exit_code", "-1")
}

func (a audited) output(t *testing.T) {
	s := a.s
	rig.Check(t, client.Check(a.API.CreateSecret(t.Context(), rest.NewSecret{Name: "stored", Value: storedValue})))
	// The sandbox's value is cut in two by a write to the other stream.
	config := client.Shell(`printf %s "${OWN:0:9}"; sleep 0.3; echo between >&2; sleep 0.3; echo "${OWN:9} $CALL" ` + storedValue + " " + declaredValue + " " + a.Env["E2B_API_KEY"])
	config.Envs = map[string]string{"CALL": callValue}
	rig.Must(rig.Must(s.Start(t.Context(), "", &process.StartRequest{Process: config}))(t).Output(t.Context()))(t)
	s.Sh(t, "yes | head -c 100000")

	terminal := rig.Must(s.Start(t.Context(), "", &process.StartRequest{
		Process: client.Shell(`read -r line; echo "got $line $OWN"`), Pty: &process.PTY{Size: &process.PTY_Size{Cols: 90, Rows: 30}},
	}))(t)
	rig.Check(t, terminal.Resize(t.Context(), &process.PTY{Size: &process.PTY_Size{Cols: 100, Rows: 40}}))
	_ = terminal.Feed(t.Context(), strings.NewReader("typed\n"), true) // it ends with the input's end
	rig.Must(terminal.Output(t.Context()))(t)
	a.AwaitEvent(t, s.ID, "command.input", "")

	export := a.Export(t)
	of := func(line string) audit.Event {
		return a.AwaitEvent(t, s.ID, "command.output,command.recording", a.AwaitEvent(t, s.ID, "command.started", line).Detail["command"])
	}
	if got, want := rig.Attachment(t, export, of("between")), "***between\n *** *** *** ***\n"; got != want {
		t.Errorf("got the output %q, want %q", got, want)
	}
	long := of("yes | head")
	if wantDetail(t, long, "truncated", "true"); long.Attachment.Size > 8<<10 || !strings.HasPrefix(rig.Attachment(t, export, long), strings.Repeat("y\n", 3000)) {
		t.Errorf("got %+v, want the output's first 8 KiB", long.Attachment)
	}
	// A terminal writes a line and its end apart, so they may be read apart too.
	cast := regexp.MustCompile(`"\]\n\[[\d.]+,"o","\\r`).ReplaceAllString(rig.Attachment(t, export, of("read -r")), `\r`)
	for _, want := range []string{`{"version":2,"width":90,"height":30,`, `,"r","100x40"]`, `got typed ***\r\n`} {
		if !strings.Contains(cast, want) {
			t.Errorf("the recording lacks %s:\n%s", want, cast)
		}
	}
}

func (a audited) files(t *testing.T) {
	s := a.s
	s.Put(t, "/tmp/"+ownValue, "12345")
	wrote := a.AwaitEvent(t, s.ID, "file.write", "/tmp/***")
	wantDetail(t, a.AwaitEvent(t, s.ID, "file.result", wrote.Detail["call"]), "status", "200", "bytes", "5")

	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	for _, name := range []string{"/tmp/one", "/tmp/two"} {
		fmt.Fprint(rig.Must(parts.CreateFormFile("file", name))(t), "in "+name)
	}
	rig.Check(t, parts.Close())
	daemon(t, a.Plane, s, "/files", parts.FormDataContentType(), form.String()[:form.Len()-20]).wantError(t, 400, "unexpected EOF")
	if got := decode[[]json.RawMessage](t, daemon(t, a.Plane, s, "/files", parts.FormDataContentType(), form.String()), 200); len(got) != 2 {
		t.Errorf("a batch of two gave %s", got)
	}
	if got := send(t, a.HTTP, "GET", signedURL(s, "/tmp/two"), ""); got.body != "in /tmp/two" {
		t.Errorf("got %+v", got)
	}
	read := a.AwaitEvent(t, s.ID, "file.read", "/tmp/two")
	wantDetail(t, read, "credential", "signature")
	wantDetail(t, a.AwaitEvent(t, s.ID, "file.result", read.Detail["call"]), "bytes", "11", "cut", "")

	const service = "/filesystem.Filesystem/"
	rig.Must(s.Files.MakeDir(t.Context(), connect.NewRequest(&filesystem.MakeDirRequest{Path: "/tmp/proto"})))(t)
	rig.Must(s.Files.Move(t.Context(), connect.NewRequest(&filesystem.MoveRequest{Source: "/tmp/proto", Destination: "/tmp/moved"})))(t)
	rig.Must(s.Files.Remove(t.Context(), connect.NewRequest(&filesystem.RemoveRequest{Path: "/tmp/moved"})))(t)
	daemon(t, a.Plane, s, service+"MakeDir", "application/json", `{"path":"/tmp/json"}`)
	daemon(t, a.Plane, s, service+"Move", "application/json", `{"source":"/tmp/missing","destination":"/tmp/x"}`)
	daemon(t, a.Plane, s, service+"Remove", "application/json; charset=utf-8", `{"path":"/tmp/json"}`)
	daemon(t, a.Plane, s, service+"Remove", "application/grpc-web+proto", "\x00\x00\x00\x00\x0a\x0a\x08/tmp/one").wantError(t, 400, "application/json or application/proto")
	var got []string
	for _, event := range a.Events(t, s.ID, "file.write,file.mkdir,file.move,file.remove") {
		got = append(got, event.Message)
	}
	if want := []string{
		"write: /tmp/one", "write: /tmp/two", "mkdir: /tmp/proto", "move: /tmp/proto to /tmp/moved", "remove: /tmp/moved",
		"mkdir: /tmp/json", "move: /tmp/missing to /tmp/x", "remove: /tmp/json",
	}; len(got) < len(want) || !slices.Equal(got[len(got)-len(want):], want) {
		t.Errorf("got %q, want it to end with %q", got, want)
	}
	wantDetail(t, a.AwaitEvent(t, s.ID, "file.result", a.AwaitEvent(t, s.ID, "file.move", "/tmp/missing").Detail["call"]), "status", "404")

	isFile := func(entry rest.LogEntry) bool { return entry.Fields["event"] == "file.write" }
	debug := rig.Must(client.Result[rest.Logs](a.API.GetLogs(t.Context(), s.ID, &rest.GetLogsParams{Level: new(rest.LogLevelDebug)})))(t)
	if slices.ContainsFunc(s.Logs(t), isFile) || !slices.ContainsFunc(debug.Logs, isFile) {
		t.Error("a sandbox's log must have its files at the level debug alone")
	}
}

func (a audited) portsAndRefusals(t *testing.T) {
	s, before := a.s, len(a.Events(t, "", "auth.refused"))
	for range 20 {
		send(t, a.HTTP, "GET", "https://"+s.Host(8000)+"/page?password=hunter2", "")
		send(t, a.HTTP, "GET", "https://"+s.Host(49983)+"/envs", "", "X-Access-Token", "hunter2").wantError(t, 401, "token")
		call(t, a.Plane, "GET", "/sandboxes/hunter2", "", "X-API-Key", "hunter2").wantError(t, 401, "API key")
	}
	if ports := a.Events(t, s.ID, "port"); len(ports) != 1 || ports[0].Message != "port 8000: GET /page" || ports[0].Key != "" || ports[0].Detail["credential"] != "none" {
		t.Errorf("got %+v, want one event of no key's", ports)
	}
	refused := a.Events(t, "", "auth.refused")[before:]
	if len(refused) != 2 || refused[0].Sandbox != s.ID || refused[1].Client == "" || refused[1].Detail["route"] != "GET /sandboxes/{id}" {
		t.Errorf("got %+v, want one event for the token and one for the key", refused)
	}
	call(t, a.Plane, "GET", "/paddock/v1/audit/events", "").wantError(t, 401, "admin key")
	call(t, a.Plane, "GET", "/paddock/v1/audit/export", "").wantError(t, 401, "admin key")
}

func (a audited) follow(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience())
	defer cancel()
	body := rig.Must(client.Stream(a.API.SearchAudit(ctx, &rest.SearchAuditParams{Type: new("key.revoked"), Follow: new(true)})))(t)
	defer body.Close()
	key := rig.Must(client.Result[rest.Key](a.API.CreateKey(ctx, rest.NewKey{Project: "default"})))(t)
	rig.Check(t, client.Check(a.API.RevokeKey(ctx, key.KeyID)))
	var event audit.Event
	if rig.Check(t, json.NewDecoder(body).Decode(&event)); event.Key != "admin" || event.Detail["key"] != key.KeyID {
		t.Errorf("got %+v", event)
	}
}

func (a audited) endsOutlastAPauseAndACrash(t *testing.T) {
	s := a.s
	detach(t, s, "echo before; until [ -e /tmp/go ]; do sleep 0.5; done; echo after; exit 7")
	s.Pause(t, true)
	s.Resume(t)
	s.Put(t, "/tmp/acknowledged", "")
	a.Signal(t, "host", syscall.SIGKILL)
	a.AwaitEvent(t, s.ID, "file.write", "/tmp/acknowledged")
	s.Put(t, "/tmp/go", "")
	ended := a.AwaitEnd(t, s.ID, "exit 7")
	wantDetail(t, ended, "exit_code", "7")
	output, export := "", a.Export(t)
	for _, part := range a.Events(t, s.ID, "command.output") {
		if part.Detail["command"] == ended.Detail["command"] {
			output += rig.Attachment(t, export, part)
		}
	}
	if output != "before\nafter\n" {
		t.Errorf("the parts of its output add up to %q", output)
	}
}

func (a audited) theEnd(t *testing.T) {
	s := a.s
	detach(t, s, "sleep 2000")
	s.Sh(t, "echo new >/tmp/last; sudo rm /etc/issue")
	rig.Check(t, s.Kill(t.Context()))
	a.Signal(t, "host", syscall.SIGKILL)
	wantDetail(t, a.AwaitEvent(t, s.ID, "sandbox.ended", ""), "reason", "killed")
	wantDetail(t, a.AwaitEnd(t, s.ID, "sleep 2000"), "outcome", "cut")
	if started, ended := a.Events(t, s.ID, "command.started"), a.Events(t, s.ID, "command.ended"); len(started) != len(ended) {
		t.Errorf("%d commands started and %d ended", len(started), len(ended))
	}
	export, listed := a.Export(t), a.AwaitEvent(t, s.ID, "changes.listed", "")
	wantDetail(t, listed, "incomplete", "")
	for _, want := range []string{`{"change":"added","path":"/tmp/last"}`, `{"change":"deleted","path":"/etc/issue"}`, `"/tmp/***"`} {
		if got := rig.Attachment(t, export, listed); !strings.Contains(got, want) {
			t.Errorf("the changed paths lack %s:\n%s", want, got)
		}
	}
	if files := rig.FilesHolding(t, export, ownValue, callValue, storedValue, declaredValue, "hunter2", a.Env["E2B_API_KEY"], s.EnvdAccessToken); len(files) > 0 {
		t.Errorf("a value or a credential is in %v", files)
	}
}

func aFullLog(t *testing.T, p *rig.Plane) {
	s := p.New(t, rest.NewSandbox{})
	// Shipping would free some of the disk.
	shipped := p.Path("host/audit")
	rig.Check(t, errors.Join(unix.Mount(shipped, shipped, "", unix.MS_BIND, ""), unix.Mount("", shipped, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")))
	reopen := sync.OnceFunc(func() { rig.Check(t, unix.Unmount(shipped, unix.MNT_DETACH)) })
	defer reopen()
	// So would removing the segments that have been shipped, which the first refusal sets off, if they had no other link.
	for i, segment := range rig.Must(filepath.Glob(p.Path("host/events/*.jsonl")))(t) {
		rig.Check(t, os.Link(segment, p.Path(fmt.Sprint("host/events/filler-", i))))
	}
	filler := rig.Must(os.Create(p.Path("host/events/filler")))(t)
	defer filler.Close()
	fill := func() {
		for block := make([]byte, 4<<10); ; {
			if _, err := filler.Write(block); err != nil {
				return
			}
		}
	}
	fill()
	const refused = "cannot write its audit log"
	// The log still has the rest of its last page, but each of these events is longer than a page.
	long := strings.Repeat("/x", 2040)
	daemon(t, p, s, "/filesystem.Filesystem/MakeDir", "application/json", `{"path":"/tmp/unrecorded`+long+`"}`).wantError(t, 503, refused)
	if _, err := s.Run(t.Context(), "touch /tmp/unrecorded # "+long); err == nil {
		t.Error("a command ran")
	}
	rig.Check(t, filler.Truncate(0))
	s.Want(t, "ls /tmp | grep -c unrecorded || true", "0")

	// Short events are refused too once they have used up the page.
	keys := len(rig.Must(client.Result[[]rest.Key](p.API.ListKeys(t.Context(), nil)))(t))
	rig.Eventually(t, func() error {
		fill()
		err := client.Check(p.API.CreateKey(t.Context(), rest.NewKey{Project: "default"}))
		if err == nil {
			keys++
			return errors.New("the log is not full")
		}
		rig.WantRefusal(t, err, 503, refused)
		return nil
	})
	_, err := p.Create(t.Context(), rest.NewSandbox{})
	rig.WantRefusal(t, err, 503, refused)
	rig.WantRefusal(t, client.Check(p.API.SetTimeout(t.Context(), s.ID, rest.NewTimeout{Timeout: new(600)})), 503, refused)
	rig.WantRefusal(t, s.Kill(t.Context()), 503, "has been done")
	if got := s.Status(t); got != "ended: killed" || len(rig.Must(client.Result[[]rest.Sandbox](p.API.ListSandboxesV1(t.Context(), nil)))(t)) > 0 {
		t.Errorf("it is %s, and no other may be running", got)
	}
	reopen()
	rig.Check(t, errors.Join(filler.Truncate(0), os.Remove(filler.Name())))
	if ended := p.AwaitEvent(t, s.ID, "sandbox.ended", "killed"); ended.Detail["happened_at"] == "" || ended.Key == "" {
		t.Errorf("got %+v, want the time and the key of the kill", ended)
	}
	if got := len(rig.Must(client.Result[[]rest.Key](p.API.ListKeys(t.Context(), nil)))(t)); got != keys {
		t.Errorf("got %d keys, want the %d that were recorded", got, keys)
	}
	p.Export(t)
}
