package api

import (
	"io"
	"testing"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/envd/process"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

func TestAProgramMayEndBeforeItsInputDoes(t *testing.T) {
	s := rig.Shared(t, options).New(t, rest.NewSandbox{})
	command := rig.Must(s.Start(t.Context(), "", &process.StartRequest{Process: client.Shell("head -n 1")}))(t)
	input, typed := io.Pipe()
	fed := make(chan error, 1)
	go func() { fed <- command.Feed(t.Context(), input, false) }()
	rig.Must(io.WriteString(typed, "only line\n"))(t)
	if got := rig.Must(command.Output(t.Context()))(t); got.Stdout != "only line\n" {
		t.Errorf("got %+v, want the line back", got)
	}
	typed.Close()
	rig.Check(t, <-fed)
}
