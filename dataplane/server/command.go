package server

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api/envd/process"
	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox/mask"
)

const (
	// maxRecordedCommand and maxRecordedUser keep an event small.
	maxRecordedCommand = 4 << 10
	maxRecordedUser    = 64
)

// userOf returns the guest's user that a request names.
func userOf(r *http.Request, t target, hide mask.Mask) string {
	user, _, _ := r.BasicAuth()
	if r.URL.Path == filesPath {
		user = r.URL.Query().Get("username")
	}
	return cmp.Or(hide.Line(user, maxRecordedUser), t.Spec.User)
}

// sendCommand records a command on the host, where the guest cannot alter the record, and follows it to its end.
func (s *Server) sendCommand(t target, start *process.StartRequest) sender {
	return func(route sandbox.Route, r *http.Request) (*http.Response, error) {
		config, id := start.GetProcess(), catalog.NewID("cmd")
		if err := checkVariables("a command's envs", config.GetEnvs()); err != nil { // each is searched for in what is recorded
			return nil, err
		}
		hide := s.Sandboxes.Mask(t.Sandbox).With(slices.Collect(maps.Values(config.GetEnvs()))...)
		line := strings.TrimPrefix(strings.Join(append([]string{config.GetCmd()}, config.GetArgs()...), " "), "/bin/bash -l -c ")
		event := audit.Event{Type: "command.started", Message: "command: " + hide.Line(line, maxRecordedCommand), Detail: map[string]string{"command": id, "user": userOf(r, t, hide)}}
		if config.GetCwd() != "" {
			event.Detail["cwd"] = hide.Line(config.GetCwd(), maxShown)
		}
		if start.GetPty() != nil {
			event.Detail["terminal"] = "true"
		}
		if err := s.recordCall(r, t, event); err != nil {
			return nil, err
		}
		return route.Commands.Begin(r.Context(), id, start, t.project.Audit).Watch(route.Daemon, r)
	}
}

func (s *Server) sendSignal(t target, call *process.SendSignalRequest) sender {
	return func(route sandbox.Route, r *http.Request) (*http.Response, error) {
		name, which := "pid", strconv.Itoa(int(call.GetProcess().GetPid()))
		if tag, ok := call.GetProcess().GetSelector().(*process.ProcessSelector_Tag); ok {
			name, which = "tag", s.Sandboxes.Mask(t.Sandbox).Line(tag.Tag, maxShown)
		}
		signal := strings.TrimPrefix(call.GetSignal().String(), "SIGNAL_")
		event := audit.Event{Type: "command.signalled", Message: signal + " for the command with " + name + " " + which, Detail: map[string]string{"signal": signal, name: which}}
		if err := s.recordCall(r, t, event); err != nil {
			return nil, err
		}
		return route.Daemon.RoundTrip(r)
	}
}

func sendResize(call *process.UpdateRequest) sender {
	return func(route sandbox.Route, r *http.Request) (*http.Response, error) {
		if size := call.GetPty().GetSize(); size != nil {
			route.Commands.Resize(call.GetProcess().GetPid(), size.GetCols(), size.GetRows())
		}
		return route.Daemon.RoundTrip(r)
	}
}

// sendCounted is for calls that may come with every keystroke. Their content is not recorded.
func (s *Server) sendCounted(t target, eventType, message string) sender {
	return func(route sandbox.Route, r *http.Request) (*http.Response, error) {
		err := s.tally.record(r.Context(), tallyGroup{eventType, t.Project, t.ID}, clientHost(r)+" "+audit.ActorOf(r.Context()).Person, t.Sandbox, func() audit.Event { return audit.Event{Message: message} })
		if err != nil {
			return nil, err
		}
		return route.Daemon.RoundTrip(r)
	}
}

// recordCall records a call that is about to reach a guest. After an error it must not.
func (s *Server) recordCall(r *http.Request, t target, event audit.Event) error {
	if err := s.pace(r.Context(), t.ID, t.Sandbox); err != nil {
		return err
	}
	return s.Sandboxes.Record(r.Context(), t.Sandbox, event)
}
