package firecracker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/firecracker-microvm/firecracker-go-sdk/client"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	ops "github.com/firecracker-microvm/firecracker-go-sdk/client/operations"
	"github.com/go-openapi/runtime"
	openapi "github.com/go-openapi/runtime/client"
	"github.com/go-openapi/strfmt"

	"github.com/paddock-sandbox/paddock/dataplane/driver/microvm"
)

const (
	// maxReplies bounds all that is read from one connection. A real reply has a few hundred bytes.
	maxReplies = 16 << 10
	// apiTimeout allows for writing a large guest's memory. The VMM serves one call at a time, so any call may wait for that.
	apiTimeout = 10 * time.Minute
)

// api is the SDK's generated client. The SDK's wrapper of it gives up on a call
// after half a second, reads replies of any size, and cannot reach a socket with a long path.
type api struct {
	*ops.Client
	transport *openapi.Runtime
}

// withAPI lets use call a guest's VMM, with the context that it is given.
func withAPI(ctx context.Context, m *microvm.Machine, use func(context.Context, api) error) error {
	return converse(ctx, func(ctx context.Context) (net.Conn, error) {
		return m.DialSocket(ctx, filepath.Join(jailLink, apiSocket))
	}, use)
}

func converse(ctx context.Context, dial func(context.Context) (net.Conn, error), use func(context.Context, api) error) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	var cut atomic.Bool
	transport := &http.Transport{
		DisableCompression: true,
		MaxConnsPerHost:    1,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			conn, err := dial(ctx) // the transport's own context would outlast a cancelled call
			if err != nil {
				return nil, err
			}
			return &boundedConn{Conn: conn, replies: io.LimitedReader{R: conn, N: maxReplies}, cut: &cut}, nil
		},
	}
	defer transport.CloseIdleConnections()
	calls := openapi.NewWithClient(client.DefaultHost, client.DefaultBasePath, client.DefaultSchemes, &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return errors.New("the VMM sent a redirect") },
	})
	calls.Debug = false // else a DEBUG variable in the environment prints every call
	err := use(ctx, api{ops.New(calls, strfmt.Default), calls})
	if err != nil && cut.Load() { // a reader may have complained of the part that it got
		return errLongReply
	}
	return err
}

var errLongReply = fmt.Errorf("the VMM's reply is over %d bytes", maxReplies)

type boundedConn struct {
	net.Conn
	replies io.LimitedReader
	cut     *atomic.Bool
}

func (c *boundedConn) Read(p []byte) (int, error) {
	if c.replies.N == 0 {
		c.cut.Store(true)
		return 0, errLongReply
	}
	return c.replies.Read(p)
}

// setState pauses or resumes the guest. Either is idempotent.
func (a api) setState(ctx context.Context, state string) error {
	_, err := a.PatchVM(ops.NewPatchVMParamsWithContext(ctx).WithBody(&models.VM{State: &state}))
	return err
}

// addBalloon adds a device through which the guest reports its free pages, and which is never inflated. The SDK's model lacks that field.
func (a api) addBalloon(ctx context.Context) error {
	_, err := a.transport.Submit(&runtime.ClientOperation{
		ID: "putBalloon", Method: http.MethodPut, PathPattern: "/balloon", Reader: &ops.PutBalloonReader{}, Context: ctx,
		Params: runtime.ClientRequestWriterFunc(func(request runtime.ClientRequest, _ strfmt.Registry) error {
			return request.SetBodyParam(map[string]any{"amount_mib": 0, "deflate_on_oom": false, "free_page_reporting": true})
		}),
	})
	return err
}
