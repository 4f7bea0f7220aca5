package guest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"sync"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/guest/identity"
	"github.com/paddock-sandbox/paddock/dataplane/guest/usage"
)

const (
	// minEntropy is the least that makes two forks' generators independent.
	minEntropy = 16

	// maxHostname is the length of a DNS label.
	maxHostname = 63
)

var errNoTime = errors.New("unix_nanos is not a time after 1970")

// control implements guestv1connect.ControlHandler.
type control struct {
	kernel   Kernel
	identity *identity.Store
	peers    *peers
	cpu      usage.CPU
	memory   func() (usage.Memory, error)

	mu    sync.Mutex // serialises Init
	files *runFiles
}

func (c *control) Init(ctx context.Context, req *connect.Request[guestv1.InitRequest]) (*connect.Response[guestv1.InitResponse], error) {
	if err := checkInit(req.Msg); err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// An Init that a later one has cut off must not undo it.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := c.initKernel(req.Msg); err != nil {
		return nil, connect.NewError(connect.CodeInternal, err)
	}
	c.peers.dropHosts(peerOf(ctx))
	if err := c.files.replace(c.files.bundle.addTo(req.Msg.GetFiles())); err != nil {
		return nil, connect.NewError(connect.CodeInternal, fmt.Errorf("writing the host's files: %w", err))
	}

	envs := make(map[string]string, len(req.Msg.GetEnvs())+3)
	maps.Copy(envs, req.Msg.GetEnvs())
	envs["E2B_SANDBOX"] = "true"
	envs["E2B_SANDBOX_ID"] = req.Msg.GetSandboxId()
	envs["E2B_TEMPLATE_ID"] = req.Msg.GetTemplateId()
	c.identity.Set(identity.Sandbox{Envs: envs, DefaultUser: req.Msg.GetDefaultUser(), DefaultWorkdir: req.Msg.GetDefaultWorkdir()})
	return connect.NewResponse(&guestv1.InitResponse{ProtocolVersion: guestv1.ProtocolVersion}), nil
}

func checkInit(req *guestv1.InitRequest) error {
	if req.GetUnixNanos() <= 0 {
		return errNoTime
	}
	if len(req.GetEntropy()) < minEntropy {
		return fmt.Errorf("entropy has %d bytes, and needs %d", len(req.GetEntropy()), minEntropy)
	}
	if id := req.GetSandboxId(); len(id) > maxHostname || strings.ContainsFunc(id, notInHostname) {
		return fmt.Errorf("sandbox_id %q cannot be a host name", id)
	}
	return errors.Join(identity.CheckEnvs(req.GetEnvs()), checkRunFiles(req.GetFiles()))
}

func notInHostname(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.", r)
}

func (c *control) initKernel(req *guestv1.InitRequest) error {
	if c.kernel == nil {
		return nil
	}
	if err := c.kernel.Reseed(req.GetEntropy()); err != nil {
		return fmt.Errorf("reseeding: %w", err)
	}
	if err := c.kernel.SetClock(req.GetUnixNanos()); err != nil {
		return fmt.Errorf("setting the clock: %w", err)
	}
	if req.GetSandboxId() == "" {
		return nil
	}
	if err := c.kernel.SetHostname(req.GetSandboxId()); err != nil {
		return fmt.Errorf("setting the host name: %w", err)
	}
	return nil
}

func (c *control) SetClock(_ context.Context, req *connect.Request[guestv1.SetClockRequest]) (*connect.Response[guestv1.SetClockResponse], error) {
	if req.Msg.GetUnixNanos() <= 0 {
		return nil, connect.NewError(connect.CodeInvalidArgument, errNoTime)
	}
	if c.kernel != nil {
		if err := c.kernel.SetClock(req.Msg.GetUnixNanos()); err != nil {
			return nil, connect.NewError(connect.CodeInternal, fmt.Errorf("setting the clock: %w", err))
		}
	}
	return connect.NewResponse(&guestv1.SetClockResponse{}), nil
}

func (c *control) Metrics(context.Context, *connect.Request[guestv1.MetricsRequest]) (*connect.Response[guestv1.MetricsResponse], error) {
	cpu, cpuErr := c.cpu.Sample()
	memory, memoryErr := c.memory()
	diskUsed, diskTotal, diskErr := usage.ReadDisk()
	if err := errors.Join(cpuErr, memoryErr, diskErr); err != nil {
		return nil, connect.NewError(connect.CodeInternal, err)
	}
	return connect.NewResponse(&guestv1.MetricsResponse{
		CpuCount:   uint32(runtime.NumCPU()),
		CpuUsedPct: cpu,
		MemUsed:    memory.Total - memory.Available,
		MemTotal:   memory.Total,
		MemCache:   memory.Cache,
		DiskUsed:   diskUsed,
		DiskTotal:  diskTotal,
	}), nil
}

func (c *control) Sync(context.Context, *connect.Request[guestv1.SyncRequest]) (*connect.Response[guestv1.SyncResponse], error) {
	if c.kernel != nil {
		if err := c.kernel.Sync(); err != nil {
			return nil, connect.NewError(connect.CodeInternal, fmt.Errorf("flushing the disk: %w", err))
		}
	}
	// A save follows, and what came before it is not the load of a sandbox that starts from it. Metrics reports any error.
	_, _ = c.cpu.Sample()
	return connect.NewResponse(&guestv1.SyncResponse{}), nil
}
