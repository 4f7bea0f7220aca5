package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/envd/process"
	"github.com/paddock-sandbox/paddock/dataplane/guest/output"
)

// A feed sends one command's events to one client.
type feed struct {
	command *command
	reader  *output.Reader
	offsets bool // the client understands Paddock's fields
	starter bool // the command's timeout is this call's
	idle    time.Duration
	send    func(*process.ProcessEvent) error
}

func (f feed) run(ctx context.Context) error {
	err := f.events(ctx)
	if f.starter && errors.Is(err, context.DeadlineExceeded) {
		return connect.NewError(connect.CodeDeadlineExceeded, fmt.Errorf("process %d reached its timeout", f.command.pid))
	}
	return err
}

func (f feed) events(ctx context.Context) error {
	start := &process.ProcessEvent_StartEvent{Pid: uint32(f.command.pid)}
	if err := f.send(&process.ProcessEvent{Event: &process.ProcessEvent_Start{Start: start}}); err != nil {
		return err
	}
	idle := time.NewTimer(f.idle)
	defer idle.Stop()
	for held := true; ctx.Err() == nil; {
		chunk, err := f.reader.Next()
		switch {
		case err != nil && f.starter && f.command.timedOut.Load():
			return context.DeadlineExceeded
		case err != nil:
			return f.send(&process.ProcessEvent{Event: &process.ProcessEvent_End{End: f.command.endEvent()}})
		case chunk != nil:
			err = f.send(&process.ProcessEvent{Event: &process.ProcessEvent_Data{Data: f.data(chunk)}})
			held = true
		case held:
			f.reader.Busy()
			err, held = flush(ctx), false
		default:
			idle.Reset(f.idle)
			select {
			case <-ctx.Done():
			case <-f.reader.Ready():
			case <-idle.C:
				f.reader.Busy()
				err = f.send(&process.ProcessEvent{Event: &process.ProcessEvent_Keepalive{Keepalive: &process.ProcessEvent_KeepAlive{}}})
				held = true
			}
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (f feed) data(chunk *output.Chunk) *process.ProcessEvent_DataEvent {
	event := &process.ProcessEvent_DataEvent{}
	stream, data := chunk.Stream, chunk.Data
	if f.offsets {
		event.NextOffset, event.Dropped = &chunk.Next, chunk.Dropped
	}
	if chunk.Dropped > 0 {
		if f.offsets {
			return event
		}
		newline := "\n"
		stream = output.Stderr
		if f.command.stdio.terminal {
			stream, newline = output.Terminal, "\r\n"
		}
		data = fmt.Appendf(nil, "%s[paddock: %d bytes of output were dropped]%[1]s", newline, chunk.Dropped)
	}
	switch stream {
	case output.Stdout:
		event.Output = &process.ProcessEvent_DataEvent_Stdout{Stdout: data}
	case output.Stderr:
		event.Output = &process.ProcessEvent_DataEvent_Stderr{Stderr: data}
	case output.Terminal:
		event.Output = &process.ProcessEvent_DataEvent_Pty{Pty: data}
	}
	return event
}
