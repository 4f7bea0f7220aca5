package limits

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api/envd/process"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

// pairs has names and values of that many bytes together, in three pairs.
func pairs(size int) map[string]string {
	third := strings.Repeat("x", size/3-1)
	return map[string]string{"A": third, "B": third, "C": third + strings.Repeat("x", size%3)}
}

// variable takes that many bytes in a process, as NAME=value and a NUL.
func variable(size int) map[string]string {
	return map[string]string{"A": strings.Repeat("x", size-3)}
}

func TestTheSizesOfARequest(t *testing.T) {
	h := newHost(t, "", sandbox.Limits{MemoryMB: 8192})
	number := func(field string) func(int) string {
		return func(n int) string { return fmt.Sprintf(`{%q: %d}`, field, n) }
	}
	object := func(field string, of func(int) map[string]string) func(int) string {
		return func(n int) string { return fmt.Sprintf(`{%q: %s}`, field, rig.Must(json.Marshal(of(n)))(t)) }
	}
	for _, c := range []struct {
		body                func(int) string
		limit, past, status int
		text                string
	}{
		{number("cpuCount"), 8, 9, 400, "from 1 to 8"},
		{number("memoryMB"), 256, 254, 400, "from 256 to 8192"},
		{number("memoryMB"), 8192, 8194, 400, "from 256 to 8192"},
		{number("timeout"), 86_400, 86_401, 400, "max_lifetime of 24h"},
		{object("metadata", pairs), 256 << 10, 256<<10 + 1, 400, "metadata is 262145 bytes, past the limit of 256 KiB"},
		{object("envVars", pairs), 256 << 10, 256<<10 + 1, 400, "envVars is 262145 bytes, past the limit of 256 KiB"},
		{object("envVars", variable), 128 << 10, 128<<10 + 1, 400, "limit of 128 KiB for one variable"},
		{func(n int) string { return "{}" + strings.Repeat(" ", n-2) }, 4 << 20, 4<<20 + 1, 413, "limit of 4 MiB"},
	} {
		h.call("POST /v2/sandboxes", c.body(c.past)).want(c.status, c.text)
		h.call("DELETE "+h.create(c.body(c.limit)), "").want(http.StatusNoContent)
	}
}

func TestTheSizeOfCode(t *testing.T) {
	h := newHost(t, "", sandbox.Limits{})
	large := "{}" + strings.Repeat(" ", 4<<20-1)
	for _, route := range []string{"POST /mcp", "POST /paddock/v1/run"} {
		h.call(route, large).want(http.StatusRequestEntityTooLarge, "limit of 4 MiB")
	}
	handle := decode[rest.Handle](h.call("POST /v2/sandboxes", "{}").want(http.StatusCreated))
	cell, got := h.request("POST /execute", large), reply{httptest.NewRecorder(), t}
	cell.Host = "49999-" + handle.SandboxID + ".example.com"
	cell.Header.Set("X-Access-Token", handle.EnvdAccessToken)
	h.ServeHTTP(got, cell)
	got.want(http.StatusRequestEntityTooLarge, "limit of 4 MiB")
}

func TestACommandsVariablesAndItsRecordedLine(t *testing.T) {
	h := newHost(t, "", sandbox.Limits{})
	box := rig.Must(rig.Must(h.Client(h.request("GET /", "")))(t).Create(t.Context(), rest.NewSandbox{}))(t)
	guest := h.Driver.Guests()[rig.Must(h.Sandboxes.Find(t.Context(), box.SandboxID))(t).Guest]
	// The simulated guest only counts a command, so the client's error tells nothing of one that reached it.
	start := func(line string, envs map[string]string) (reached bool, err error) {
		before := guest.Commands.Load()
		_, err = box.Start(t.Context(), "", &process.StartRequest{Process: &process.ProcessConfig{Cmd: line, Envs: envs}})
		return guest.Commands.Load() > before, err
	}
	for limit, envs := range map[int]func(int) map[string]string{256: pairs, 128: variable} {
		if reached, err := start("true", envs(limit<<10)); !reached {
			t.Errorf("with %d KiB: %v", limit, err)
		}
		if reached, err := start("true", envs(limit<<10+1)); reached || !strings.Contains(fmt.Sprint(err), fmt.Sprintf("limit of %d KiB", limit)) {
			t.Errorf("past %d KiB: got %v, and it reached the guest: %t", limit, err, reached)
		}
	}
	if reached, err := start(strings.Repeat("x", 4095)+"yz", nil); !reached {
		t.Fatal(err)
	}
	if log := h.call("GET /v2/sandboxes/"+box.SandboxID+"/logs", "").Body.String(); !strings.Contains(log, "xy") || strings.Contains(log, "xxyz") {
		t.Errorf("the log does not have just the first 4 KiB of the line: %s", strings.ReplaceAll(log, "xxxxxxxx", ""))
	}
}

func TestRunningTime(t *testing.T) {
	h := newHost(t, "", sandbox.Limits{})
	path := h.create("{}")
	wantLife := func(want time.Duration) {
		t.Helper()
		row := rig.Must(h.Sandboxes.Find(t.Context(), strings.TrimPrefix(path, "/sandboxes/")))(t)
		if got := row.EndAt.Sub(row.RunningSince); got != want {
			t.Errorf("it may run for %s, want %s", got, want)
		}
	}
	wantLife(5 * time.Minute)
	h.call("POST "+path+"/timeout", `{"timeout": 86401}`).want(http.StatusBadRequest, "max_lifetime of 24h")
	h.call("POST "+path+"/timeout", `{"timeout": 86400}`).want(http.StatusNoContent) // from now, which is past 24 hours from its start
	wantLife(24 * time.Hour)
}

func TestForksAndPages(t *testing.T) {
	h := newHost(t, "", sandbox.Limits{})
	fork := "POST " + h.create("{}") + "/fork"
	h.call(fork, `{"count": 21}`).want(http.StatusBadRequest, "from 1 to 20")
	for range 5 {
		h.call(fork, `{"count": 20}`).want(http.StatusCreated)
	}
	for query, want := range map[string]int{"": 100, "?limit=1000": 101} {
		page := h.call("GET /v2/sandboxes"+query, "").want(http.StatusOK)
		if got, next := len(decode[[]rest.Sandbox](page)), page.Header().Get("X-Next-Token"); got != want || (next != "") != (want == 100) {
			t.Errorf("%q: got %d of 101 sandboxes and the token %q, want %d", query, got, next, want)
		}
	}
	h.call("GET /v2/sandboxes?limit=1001", "").want(http.StatusBadRequest, "from 1 to 1000")
}

func TestPreviewLinks(t *testing.T) {
	h := newHost(t, "", sandbox.Limits{})
	route := "POST /paddock/v1" + h.create("{}") + "/previews"
	path := func(size int) string { return `, "path": "/` + strings.Repeat("x", size-1) + `"` }
	for fields, want := range map[string]time.Duration{path(2048): time.Hour, `, "expiresIn": 86400`: 24 * time.Hour} {
		before := time.Now().Truncate(time.Second)
		link := decode[rest.Preview](h.call(route, `{"port": 8000`+fields+"}").want(http.StatusCreated))
		if made := link.ExpiresAt.Add(-want); made.Before(before) || made.After(time.Now()) {
			t.Errorf("%.30s: it expires at %s, want in %s", fields, link.ExpiresAt, want)
		}
	}
	h.call(route, `{"port": 8000`+path(2049)+"}").want(http.StatusBadRequest, "2048 bytes")
	h.call(route, `{"port": 8000, "expiresIn": 86401}`).want(http.StatusBadRequest, "from 1 to 86400")
}

func TestAReviewsMessageAndTheWaitForItsDecision(t *testing.T) {
	h := newHost(t, "", sandbox.Limits{})
	path := h.create("{}")
	review := func(length int) reply {
		return h.call("POST /paddock/v1"+path+"/review", `{"message": "`+strings.Repeat("é", length)+`"}`)
	}
	review(4001).want(http.StatusBadRequest, "limit of 4000")
	get := "GET /paddock/v1/approvals/" + decode[rest.Approval](review(4000).want(http.StatusCreated)).ApprovalID
	h.call(get+"?wait=61", "").want(http.StatusBadRequest, "from 0 to 60 seconds")
	h.call("DELETE "+path, "").want(http.StatusNoContent)
	h.call(get+"?wait=60", "").want(http.StatusOK, "withdrawn")
}
