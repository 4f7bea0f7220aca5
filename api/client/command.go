package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/envd/process"
)

const (
	// reconnectFor outlasts the restart of a broker or a host.
	reconnectFor   = time.Minute
	reconnectEvery = 250 * time.Millisecond
)

// Command is a program in a sandbox. It runs on whatever happens to this client.
type Command struct {
	PID uint32
	// Offset is how much of the combined output has been read, and Dropped how much of that was no longer kept.
	Offset, Dropped uint64

	sandbox *Sandbox
	events  events
}

// events is the stream of a Start or a Connect.
type events struct {
	next func() (*process.ProcessEvent, error)
	io.Closer
}

func eventsOf[T any, P interface {
	*T
	GetEvent() *process.ProcessEvent
}](stream *connect.ServerStreamForClient[T]) events {
	return events{Closer: stream, next: func() (*process.ProcessEvent, error) {
		if !stream.Receive() {
			return nil, cmp.Or(stream.Err(), io.ErrUnexpectedEOF)
		}
		return P(stream.Msg()).GetEvent(), nil
	}}
}

// Shell describes a command as the SDKs run it.
func Shell(command string) *process.ProcessConfig {
	return &process.ProcessConfig{Cmd: "/bin/bash", Args: []string{"-l", "-c", command}}
}

// Start starts a program as user, or as the default one if that is empty. If
// ctx has a deadline, the program is killed then. Call Wait or Close afterwards.
func (s *Sandbox) Start(ctx context.Context, user string, start *process.StartRequest) (*Command, error) {
	start.Offsets = true
	stream, err := s.Process.Start(ctx, As(user, start))
	if err != nil {
		return nil, err
	}
	c := &Command{sandbox: s, events: eventsOf(stream)}
	first, err := c.events.next()
	if err != nil {
		c.Close()
		return nil, err
	}
	c.PID = first.GetStart().GetPid()
	return c, nil
}

// Command returns a running or finished program, whose output Wait reads from offset on.
func (s *Sandbox) Command(pid uint32, offset uint64) *Command {
	return &Command{PID: pid, Offset: offset, sandbox: s}
}

// Close stops reading the output. Wait would carry on from the same place.
func (c *Command) Close() {
	if c.events.Closer != nil {
		c.events.Close()
		c.events = events{}
	}
}

// Wait copies the output, of which a terminal's goes to stdout, until the program
// ends. If the connection breaks, it connects again and misses nothing.
func (c *Command) Wait(ctx context.Context, stdout, stderr io.Writer) (*process.ProcessEvent_EndEvent, error) {
	return c.Follow(ctx, func(data *process.ProcessEvent_DataEvent) error { return copyData(data, stdout, stderr) })
}

// Follow is Wait with each piece of output, or gap, handed to a function. An error of that function's ends it.
func (c *Command) Follow(ctx context.Context, each func(*process.ProcessEvent_DataEvent) error) (*process.ProcessEvent_EndEvent, error) {
	defer c.Close()
	var brokenAt time.Time
	for {
		event, err := c.next(ctx)
		if err != nil {
			c.Close()
			if brokenAt.IsZero() {
				brokenAt = time.Now()
			}
			if ctx.Err() != nil || !Broken(err) || time.Since(brokenAt) > reconnectFor {
				return nil, err
			}
			time.Sleep(reconnectEvery)
			continue
		}
		brokenAt = time.Time{}
		if end := event.GetEnd(); end != nil {
			_, _ = c.events.next() // the end of the stream, without which HTTP/1.1 cannot use the connection again
			return end, nil
		}
		if data := event.GetData(); data != nil {
			c.Offset, c.Dropped = data.GetNextOffset(), c.Dropped+data.GetDropped()
			if err := each(data); err != nil {
				return nil, err
			}
		}
	}
}

func (c *Command) next(ctx context.Context) (*process.ProcessEvent, error) {
	if c.events.Closer == nil {
		stream, err := c.sandbox.Process.Connect(ctx, connect.NewRequest(&process.ConnectRequest{Process: c.selector(), Offset: &c.Offset}))
		if err != nil {
			return nil, err
		}
		c.events = eventsOf(stream)
	}
	return c.events.next()
}

// Broken reports whether a call to a sandbox failed on the way, rather than being answered.
func Broken(err error) bool {
	if StatusOf(err) != 0 {
		return !strings.Contains(err.Error(), "was not found")
	}
	if failed, ok := errors.AsType[*connect.Error](err); ok {
		// These two codes are what Connect makes of the host's own refusals.
		return !connect.IsWireError(err) && failed.Code() != connect.CodeUnauthenticated && failed.Code() != connect.CodePermissionDenied
	}
	return errors.Is(err, io.ErrUnexpectedEOF)
}

func copyData(data *process.ProcessEvent_DataEvent, stdout, stderr io.Writer) (err error) {
	switch output := data.GetOutput().(type) {
	case *process.ProcessEvent_DataEvent_Stdout:
		_, err = stdout.Write(output.Stdout)
	case *process.ProcessEvent_DataEvent_Pty:
		_, err = stdout.Write(output.Pty)
	case *process.ProcessEvent_DataEvent_Stderr:
		_, err = stderr.Write(output.Stderr)
	default:
		_, err = fmt.Fprintf(stderr, "[paddock: %d bytes of output were dropped]\n", data.GetDropped())
	}
	return err
}

func (c *Command) selector() *process.ProcessSelector {
	return &process.ProcessSelector{Selector: &process.ProcessSelector_Pid{Pid: c.PID}}
}

// Feed copies input to the program's terminal, or to its standard input, which it then closes.
func (c *Command) Feed(ctx context.Context, input io.Reader, terminal bool) error {
	for buf := make([]byte, 512<<10); ; {
		n, err := input.Read(buf)
		if n > 0 {
			data := &process.ProcessInput{Input: &process.ProcessInput_Stdin{Stdin: buf[:n]}}
			if terminal {
				data.Input = &process.ProcessInput_Pty{Pty: buf[:n]}
			}
			if _, err := c.sandbox.Process.SendInput(ctx, connect.NewRequest(&process.SendInputRequest{Process: c.selector(), Input: data})); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) && !terminal {
			_, err = c.sandbox.Process.CloseStdin(ctx, connect.NewRequest(&process.CloseStdinRequest{Process: c.selector()}))
			if connect.CodeOf(err) == connect.CodeNotFound { // it has ended on what it was given
				return nil
			}
			return err
		} else if err != nil {
			return err
		}
	}
}

// Resize resizes the program's terminal.
func (c *Command) Resize(ctx context.Context, terminal *process.PTY) error {
	_, err := c.sandbox.Process.Update(ctx, connect.NewRequest(&process.UpdateRequest{Process: c.selector(), Pty: terminal}))
	return err
}

// Kill ends the program and its descendants.
func (c *Command) Kill(ctx context.Context) error {
	_, err := c.sandbox.Process.SendSignal(ctx, connect.NewRequest(&process.SendSignalRequest{Process: c.selector(), Signal: process.Signal_SIGNAL_SIGKILL}))
	return err
}

// Output is what a command printed, and how it ended.
type Output struct {
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	ExitCode int    `json:"exitCode"`
}

// Output is Wait for output that fits in memory.
func (c *Command) Output(ctx context.Context) (Output, error) {
	var stdout, stderr strings.Builder
	end, err := c.Wait(ctx, &stdout, &stderr)
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: int(end.GetExitCode())}, err
}

// Run runs a shell command as the default user and waits for it. A non-zero exit is no error.
// If ctx has a deadline, the command is killed then.
func (s *Sandbox) Run(ctx context.Context, command string) (Output, error) {
	return s.RunAs(ctx, "", command)
}

// RunAs is Run as another user.
func (s *Sandbox) RunAs(ctx context.Context, user, command string) (Output, error) {
	c, err := s.Start(ctx, user, &process.StartRequest{Process: Shell(command), Stdin: new(false)})
	if err != nil {
		return Output{}, err
	}
	return c.Output(ctx)
}
