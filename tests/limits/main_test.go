// Package limits goes to each limit of the API and just past it, on a simulated driver. The numbers are the manual's.
package limits

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/tests/rig"
	"github.com/paddock-sandbox/paddock/tests/simulated"
)

func TestMain(m *testing.M) { rig.Main(m) }

type host struct {
	*simulated.Host
	t *testing.T
}

func newHost(t *testing.T, project string, limits sandbox.Limits) host {
	t.Parallel()
	return host{simulated.NewHost(t, simulated.Options{Policy: "version = 1\nproject \"default\" {\n" + project + "\n}\n", Limits: limits}), t}
}

type reply struct {
	*httptest.ResponseRecorder
	t *testing.T
}

func (h host) request(route, body string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	req := httptest.NewRequestWithContext(h.t.Context(), method, "https://api.example.com"+path, strings.NewReader(body))
	req.Header.Set("X-API-Key", h.Key)
	return req
}

// call makes a request, whose route is as in "GET /sandboxes".
func (h host) call(route, body string) reply {
	recorder := httptest.NewRecorder()
	h.ServeHTTP(recorder, h.request(route, body))
	return reply{recorder, h.t}
}

func (r reply) want(status int, texts ...string) reply {
	r.t.Helper()
	for _, text := range append(texts, "") {
		if r.Code != status || !strings.Contains(r.Body.String(), text) {
			r.t.Fatalf("got %d %.300s, want %d with %q", r.Code, r.Body, status, texts)
		}
	}
	if retry := r.Header().Get("Should-Retry"); status == http.StatusServiceUnavailable && retry != "true" {
		r.t.Errorf("a 503 has the Should-Retry %q", retry)
	}
	return r
}

func decode[T any](r reply) (value T) {
	r.t.Helper()
	rig.Check(r.t, json.Unmarshal(r.Body.Bytes(), &value))
	return value
}

// create makes a sandbox, and returns its path.
func (h host) create(body string) string {
	h.t.Helper()
	return "/sandboxes/" + decode[rest.Handle](h.call("POST /v2/sandboxes", body).want(http.StatusCreated)).SandboxID
}
