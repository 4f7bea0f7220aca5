// Package guest is the daemon inside a sandbox. It serves the E2B process and
// filesystem protocols to clients, and package guestv1's protocol to the host.
//
// It holds no credentials. The host checks tokens and signatures, so in a
// sandbox the daemon tells callers apart only by their address.
package guest

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/netip"
	"os/user"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/envd/filesystem/filesystemconnect"
	"github.com/paddock-sandbox/paddock/api/envd/process/processconnect"
	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/api/guestv1/guestv1connect"
	"github.com/paddock-sandbox/paddock/dataplane/guest/cgroup"
	"github.com/paddock-sandbox/paddock/dataplane/guest/changes"
	"github.com/paddock-sandbox/paddock/dataplane/guest/command"
	"github.com/paddock-sandbox/paddock/dataplane/guest/files"
	"github.com/paddock-sandbox/paddock/dataplane/guest/identity"
	"github.com/paddock-sandbox/paddock/dataplane/guest/output"
	"github.com/paddock-sandbox/paddock/dataplane/guest/reply"
	"github.com/paddock-sandbox/paddock/dataplane/guest/usage"
)

const (
	// maxMessage bounds one RPC message. It is above the host's limit on a JSON
	// body, and leaves Init room for its files.
	maxMessage = 16 << 20

	// maxHeader is room for a long path in a URL and a file's metadata.
	maxHeader = 64 << 10

	// localTimeout is the whole life of a local process's connection.
	localTimeout = 30 * time.Second
)

// Kernel is what the daemon may do only to a machine of its own.
type Kernel interface {
	SetClock(unixNanos int64) error
	// Reseed makes all later random numbers depend on entropy.
	Reseed(entropy []byte) error
	// SetHostname also makes the name resolve, and writes nothing to the disk.
	SetHostname(name string) error
	// Sync returns once all dirty data is on the writable disk.
	Sync() error
	// MountCopies opens the disks whose changes the host wants.
	MountCopies(against bool) (layers changes.Layers, unmount func(), err error)
}

// Config describes the daemon's surroundings. Only FilesDir and Output are
// required; with nothing else set, the daemon leaves the machine alone.
type Config struct {
	// FilesDir is the directory that stands for guestv1.FilesDir.
	FilesDir string
	// Output bounds the kept output of commands.
	Output output.Limits

	// Host is the only peer that may do more than read /health, /envs and its
	// cloud credentials. If it is unset, every peer is the host.
	Host netip.Addr
	// Kernel is nil on a machine that the daemon shares.
	Kernel Kernel
	// Workload confines commands.
	Workload *cgroup.Workload
	// CPUAccounting is usage.CPU's Accounting. It is set only under gVisor, whose memory is read differently too.
	CPUAccounting string
	// ReapOrphans is for PID 1.
	ReapOrphans bool
	// LookupUser replaces the machine's accounts.
	LookupUser func(name string) (*user.User, error)
	// TransferStall replaces files.DefaultStall.
	TransferStall time.Duration
}

// Server is the daemon.
type Server struct {
	kernel   Kernel
	identity *identity.Store
	peers    *peers
	control  *control
	commands *command.Service
	files    *files.Service
	http     *http.Server
}

// New returns a daemon that is ready to Serve.
func New(config Config) (*Server, error) {
	runFiles, err := openRunFiles(config.FilesDir)
	if err != nil {
		return nil, fmt.Errorf("opening the directory for the host's files: %w", err)
	}
	s := &Server{kernel: config.Kernel, identity: &identity.Store{Lookup: config.LookupUser}, peers: newPeers(config.Host)}
	s.control = &control{kernel: s.kernel, identity: s.identity, peers: s.peers, files: runFiles}
	s.control.memory = usage.ReadMemory
	if config.CPUAccounting != "" {
		s.control.cpu.Accounting, s.control.memory = config.CPUAccounting, usage.ReadHostedMemory
	}
	s.files = files.NewService(s.identity, config.TransferStall)
	s.commands = command.NewService(command.Config{
		Identity:    s.identity,
		Output:      output.NewStore(config.Output),
		Workload:    config.Workload,
		ReapOrphans: config.ReapOrphans,
	})
	s.http = &http.Server{
		Handler:        s.routes(),
		MaxHeaderBytes: maxHeader,
		ConnContext:    s.peers.admit,
		ConnState:      s.peers.track,
	}
	return s, nil
}

func (s *Server) routes() http.Handler {
	local, host := http.NewServeMux(), http.NewServeMux()
	for _, mux := range []*http.ServeMux{local, host} {
		mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
		mux.HandleFunc("GET /envs", s.serveEnvs)
	}
	local.Handle("GET "+guestv1.AWSCredentialsPath, toHost(netip.AddrPortFrom(s.peers.host, 80)))
	local.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		reply.Error(w, http.StatusForbidden, errors.New("only the sandbox's host may call this route"))
	})

	// The link to the host is memory, so compressing a reply would only cost time.
	options := connect.WithHandlerOptions(connect.WithReadMaxBytes(maxMessage), connect.WithCompressMinBytes(math.MaxInt))
	path, commands := processconnect.NewProcessHandler(s.commands, options, connect.WithCodec(command.JSONCodec{}))
	host.Handle(path, command.Batching(commands))
	host.Handle(filesystemconnect.NewFilesystemHandler(s.files, options))
	host.Handle(guestv1connect.NewControlHandler(s.control, options))
	host.HandleFunc("GET /files", s.files.Download)
	host.HandleFunc("POST /files", s.files.Upload)
	host.HandleFunc("GET "+guestv1.PortsPath+"{port}", s.servePort)
	host.HandleFunc("GET "+guestv1.ChangesPath, s.serveChanges)
	host.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		reply.Error(w, http.StatusNotImplemented, fmt.Errorf("the sandbox does not serve %s %s", r.Method, r.URL.Path))
	})

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if peerOf(r.Context()).isHost {
			host.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Connection", "close")
		local.ServeHTTP(w, r)
	})
}

func (s *Server) serveEnvs(w http.ResponseWriter, _ *http.Request) {
	envs := s.identity.Get().Envs
	if envs == nil {
		envs = map[string]string{}
	}
	reply.JSON(w, http.StatusOK, envs)
}

// Serve serves HTTP/1.1 on a TCP listener. It returns nil after Close.
func (s *Server) Serve(l net.Listener) error {
	if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close stops serving and kills the commands that are running. Call it once.
func (s *Server) Close() error {
	err := s.http.Close()
	s.peers.dropHosts(nil)
	s.commands.Close()
	s.files.Close()
	return errors.Join(err, s.control.files.root.Close())
}
