package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

func TestBothRouteVersions(t *testing.T) {
	p := rig.Shared(t, options)
	for _, prefix := range []string{"", "/v2"} {
		handle := decode[rest.Handle](t, call(t, p, "POST", prefix+"/sandboxes", `{"templateID":"base","timeout":600,"envVars":{"A":"b c"},"metadata":{"k":"v"}}`), 201)
		s := p.Own(t, handle)
		s.Want(t, `echo "$A $E2B_SANDBOX_ID $(whoami)"`, "b c "+s.ID+" user")
		if again := decode[rest.Handle](t, call(t, p, "POST", prefix+"/sandboxes/"+s.ID+"/connect", `{"timeout":5}`), 200); again.EnvdAccessToken != s.EnvdAccessToken {
			t.Errorf("connect gave another token")
		}
		info := decode[rest.Sandbox](t, call(t, p, "GET", "/sandboxes/"+s.ID, ""), 200)
		if left := info.EndAt.Sub(info.StartedAt); info.State != "running" || info.Metadata["k"] != "v" || left < 600*time.Second {
			t.Errorf("got %+v, want it running with its metadata, and its time not shortened by connect", info)
		}
		if listed := decode[[]rest.Sandbox](t, call(t, p, "GET", prefix+"/sandboxes", ""), 200); len(listed) != 1 || listed[0].SandboxID != s.ID {
			t.Errorf("listed %+v", listed)
		}
		if logs := call(t, p, "GET", prefix+"/sandboxes/"+s.ID+"/logs", ""); !strings.Contains(logs.body, "whoami") {
			t.Errorf("the log lacks the command: %s", logs.body)
		}
		rig.Eventually(t, func() error {
			if metrics := decode[[]rest.Metric](t, call(t, p, "GET", "/sandboxes/"+s.ID+"/metrics", ""), 200); len(metrics) == 0 || metrics[0].MemUsed <= 0 || metrics[0].DiskTotal <= 0 {
				return fmt.Errorf("got the metrics %+v", metrics)
			}
			return nil
		})
		rig.Check(t, s.Kill(t.Context()))
		rig.WantRefusal(t, s.Kill(t.Context()), 404, "killed")
		_, err := s.Run(t.Context(), "true")
		rig.WantRefusal(t, err, 502, "The sandbox was not found")
		p.WantGuests(t)
	}
}

func TestListsFilterAndPage(t *testing.T) {
	p := rig.Shared(t, options)
	const key, value = "a b&=%", "c&d=é%20+"
	var ids []string
	for _, metadata := range []rest.Strings{{key: value}, {key: "other"}, {key: value, "n": "3"}} {
		ids = append(ids, p.New(t, rest.NewSandbox{Metadata: metadata}).ID)
	}
	rig.Check(t, client.Check(p.API.PauseSandbox(t.Context(), ids[0], rest.Pause{Memory: new(false)})))
	filter := url.Values{url.PathEscape(key): {url.PathEscape(value)}}.Encode()
	for name, test := range map[string]struct {
		params rest.ListSandboxesParams
		want   []string
	}{
		"newest first": {rest.ListSandboxesParams{}, []string{ids[2], ids[1], ids[0]}},
		"oldest first": {rest.ListSandboxesParams{Order: new(rest.ListSandboxesParamsOrderAsc)}, ids},
		"metadata":     {rest.ListSandboxesParams{Metadata: &filter}, []string{ids[2], ids[0]}},
		"two pairs":    {rest.ListSandboxesParams{Metadata: new(filter + "&n=3")}, ids[2:]},
		"paused":       {rest.ListSandboxesParams{State: []rest.State{"paused"}}, ids[:1]},
		"template":     {rest.ListSandboxesParams{Template: new("nothing")}, nil},
		"future":       {rest.ListSandboxesParams{StartedAfter: new(time.Now().Add(time.Hour))}, nil},
	} {
		var got []string
		for _, sandbox := range rig.Must(client.All[rest.Sandbox](func(token *string) (*http.Response, error) {
			test.params.Limit, test.params.NextToken = new(1), token
			return p.API.ListSandboxes(t.Context(), &test.params)
		}))(t) {
			got = append(got, sandbox.SandboxID)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestTimeout(t *testing.T) {
	p := rig.Shared(t, options)
	s := p.New(t, rest.NewSandbox{})
	rig.Check(t, client.Check(p.API.SetTimeout(t.Context(), s.ID, rest.NewTimeout{Timeout: new(1)})))
	s.AwaitStatus(t, "ended: timed out")
	p.WantGuests(t)
}

func TestIdempotency(t *testing.T) {
	p := rig.Shared(t, options)
	create := func(body string) response {
		return call(t, p, "POST", "/v2/sandboxes", body, "Idempotency-Key", "job-1")
	}
	create(`{"templateID":"missing"}`).wantError(t, 404, "missing") // a refusal does not use the key up
	s := p.Own(t, decode[rest.Handle](t, create(`{"timeout":600,"templateID":"base"}`), 201))
	p.Signal(t, "host", syscall.SIGKILL)
	if again := decode[rest.Handle](t, create(`{"templateID":"base", "timeout":600}`), 201); again.SandboxID != s.ID || again.EnvdAccessToken != s.EnvdAccessToken {
		t.Errorf("the replay gave %+v, want %+v", again, s.Handle)
	}
	other := create(`{"timeout":601}`)
	if other.wantError(t, 409, "different request"); !strings.Contains(other.body, "idempotency_request_mismatch") {
		t.Errorf("no error_code in %s", other.body)
	}
	p.WantGuests(t, s.ID)
}

func TestBadInputLeavesNothingBehind(t *testing.T) {
	p := rig.Shared(t, options)
	s := p.New(t, rest.NewSandbox{})
	own := "/sandboxes/" + s.ID
	for _, test := range []struct {
		method, path, body string
		status             int
		text               string
	}{
		{"POST", "/v2/sandboxes", `{"templateID":`, 400, "not valid JSON"},
		{"POST", "/v2/sandboxes", `[]`, 400, "an object belongs"},
		{"POST", "/v2/sandboxes", `{} {}`, 400, "goes on after"},
		{"POST", "/v2/sandboxes", `{"timeout":"5"}`, 400, `"timeout"`},
		{"POST", "/v2/sandboxes", `{"timeout":-1}`, 400, "timeout is -1"},
		{"POST", "/v2/sandboxes", `{"timeout":999999}`, 400, "max_lifetime"},
		{"POST", "/v2/sandboxes", `{"timeuot":5}`, 400, `"timeuot"`},
		{"POST", "/v2/sandboxes", `{"templateID":"../../etc/passwd"}`, 404, "was not found"},
		{"POST", "/v2/sandboxes", `{"cpuCount":9999}`, 400, "cpuCount"},
		{"POST", "/v2/sandboxes", `{"memoryMB":1}`, 400, "memoryMB"},
		{"POST", "/v2/sandboxes", `{"envVars":{"A=B":"c"}}`, 400, "envVars"},
		{"POST", "/v2/sandboxes", `{"envVars":{"A":"\u0000"}}`, 400, "NUL"},
		{"POST", "/v2/sandboxes", `{"metadata":{"A":"` + strings.Repeat("x", 257<<10) + `"}}`, 400, "256 KiB"},
		{"POST", "/v2/sandboxes", `{"metadata":{"A":"` + strings.Repeat("x", 4<<20) + `"}}`, 413, "4 MiB"},
		{"POST", "/v2/sandboxes", `{"volumeMounts":[{"name":"a","path":"/a"}]}`, 501, "volumeMounts"},
		{"POST", "/v2/sandboxes", `{"network":{"dnsServers":["203.0.113.1"]}}`, 400, "dnsServers"},
		{"POST", "/v2/sandboxes", `{"network":{"egressProxy":{"address":"203.0.113.1:1080"}}}`, 400, "egressProxy"},
		{"POST", "/v2/sandboxes", `{"network":{"denyOut":["10.0.0.0/33"]}}`, 400, "10.0.0.0/33"},
		{"POST", "/v2/sandboxes", `{"network":{"maskRequestHost":"a\r\nb"}}`, 400, "maskRequestHost"},
		{"POST", "/v2/sandboxes", `{"autoPause":true,"autoPauseMemory":false,"autoResume":{"enabled":true}}`, 400, "autoResume"},
		{"GET", "/v2/sandboxes?limit=0", "", 400, "limit"},
		{"GET", "/v2/sandboxes?limit=many", "", 400, "limit"},
		{"GET", "/v2/sandboxes?nextToken=x", "", 400, "nextToken"},
		{"GET", "/v2/sandboxes?state=asleep", "", 400, "asleep"},
		{"GET", "/sandboxes/%27%20OR%201=1--", "", 404, "was not found"},
		{"GET", "/sandboxes/a%00%ff", "", 404, "was not found"},
		{"POST", own + "/timeout", `{}`, 400, "required"},
		{"POST", own + "/fork", `{"count":21}`, 400, "count"},
		{"POST", own + "/snapshots", `{"name":"a/b"}`, 400, "not a snapshot name"},
		{"POST", own + "/snapshots", `{"name":"base"}`, 400, "built-in"},
		{"POST", own + "/resume", `{}`, 409, "already running"},
		{"POST", own + "/reset", `{"snapshot":"missing"}`, 404, "missing"},
		{"GET", "/paddock/v1" + own + "/diff?against=missing", "", 404, "missing"},
		{"DELETE", "/templates/base", "", 403, "built-in"},
		{"POST", "/volumes", `{"name":"a"}`, 501, "volumes"},
		{"POST", "/templates", `{"dockerfile":"a"}`, 501, "templates"},
		{"GET", "/nothing", "", 404, "no route"},
	} {
		t.Run(fmt.Sprintf("%s %.40s %.40s", test.method, test.path, test.body), func(t *testing.T) {
			call(t, p, test.method, test.path, test.body).wantError(t, test.status, test.text)
		})
	}
	s.Want(t, "echo alive", "alive")
	p.WantGuests(t, s.ID)
}

func TestAnAbandonedCreateLeavesNothingUnlisted(t *testing.T) {
	p := rig.Shared(t, options)
	for wait := 5 * time.Millisecond; wait < 100*time.Millisecond; wait *= 3 {
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		_, _ = p.Create(ctx, rest.NewSandbox{Timeout: new(1)}) // on a fast machine it may finish, and then it times out
		cancel()
	}
	p.WantGuests(t)
}

func TestAFullHostAsksForARetry(t *testing.T) {
	p := rig.Shared(t, options)
	first := p.New(t, rest.NewSandbox{})
	first.Fork(t, 3)
	full := call(t, p, "POST", "/v2/sandboxes", "{}")
	if full.wantError(t, 503, "limit of 4 running sandboxes"); full.header.Get("Should-Retry") != "true" || full.header.Get("Retry-After") == "" {
		t.Errorf("got the headers %v", full.header)
	}
	rig.Check(t, first.Kill(t.Context()))
	p.New(t, rest.NewSandbox{}).Want(t, "echo room", "room")
}

func TestQuota(t *testing.T) {
	p := rig.Shared(t, options).As(t, "small")
	s := p.New(t, rest.NewSandbox{})
	_, err := p.Create(t.Context(), rest.NewSandbox{})
	rig.WantRefusal(t, err, 429, "max_sandboxes = 1")
	s.Pause(t, false)
	p.New(t, rest.NewSandbox{})
	_, err = p.Connect(t.Context(), s.ID, rest.Connection{})
	rig.WantRefusal(t, err, 429, "max_sandboxes = 1")
}

func TestASandboxIsCapped(t *testing.T) {
	s := rig.Shared(t, options).New(t, rest.NewSandbox{CPUCount: new(2), MemoryMB: new(256)})
	s.Want(t, "nproc; awk '/MemTotal/ { print $2 <= 256 * 1024 }' /proc/meminfo", "2\n1")
	if output, code := s.Try(t, "fallocate -l 3G big"); code == 0 || !strings.Contains(output, "No space") {
		t.Errorf("3 GiB on a disk of 2: got %q", output)
	}
	if output, code := s.Try(t, "rm big; dd if=/dev/zero of=/dev/null bs=300M count=1"); code == 0 {
		t.Errorf("300 MiB in a memory of 256: got %q", output)
	}
	s.Want(t, "sudo whoami", "root")
}
