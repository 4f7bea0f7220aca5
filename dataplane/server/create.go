package server

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
)

const (
	// maxPairsBytes bounds a sandbox's variables, and its metadata.
	maxPairsBytes = 256 << 10
	// maxVariableBytes is the longest NAME=value with which Linux starts a process.
	maxVariableBytes = 128<<10 - 1
)

// CreateSandboxV1 implements the API.
func (s *Server) CreateSandboxV1(w http.ResponseWriter, r *http.Request) { s.CreateSandbox(w, r) }

// CreateSandbox implements the API.
func (s *Server) CreateSandbox(w http.ResponseWriter, r *http.Request) {
	var body rest.NewSandbox
	if !s.decode(w, r, &body) {
		return
	}
	req, err := s.newRequest(project(r), body)
	var row catalog.Sandbox
	if err == nil {
		row, err = s.Sandboxes.Create(r.Context(), req)
	}
	s.respondHandle(w, r, http.StatusCreated, row, err)
}

func (s *Server) newRequest(project string, body rest.NewSandbox) (sandbox.Request, error) {
	if body.Mcp != nil {
		return sandbox.Request{}, refusal.Unsupported.Errorf("the mcp option, E2B's MCP gateway, is not supported: this plane has an MCP server of its own at /mcp on its API, and `paddock mcp` on stdio (see docs/mcp.md)")
	}
	network := or(body.Network, rest.Network{})
	req := sandbox.Request{
		Project: project, Template: cmp.Or(or(body.TemplateID, ""), "base"), CPUs: or(body.CPUCount, 0), MemoryMB: or(body.MemoryMB, 0),
		Metadata: body.Metadata, Envs: body.EnvVars,
		Options: catalog.Options{
			AutoPause: or(body.AutoPause, false), AutoPauseMemory: or(body.AutoPauseMemory, true), AutoResume: or(body.AutoResume, rest.AutoResume{}).Enabled,
			PublicPorts: or(network.AllowPublicTraffic, true), MaskRequestHost: or(network.MaskRequestHost, ""), HTTPSPorts: network.HTTPSPorts,
		},
	}
	var timeoutErr, egressErr error
	req.Timeout, timeoutErr = seconds("timeout", body.Timeout, 1)
	req.Egress, egressErr = egressSettings(rest.NetworkUpdate{
		AllowInternetAccess: body.AllowInternetAccess, AllowOut: network.AllowOut, DenyOut: network.DenyOut,
		Rules: network.Rules, DNSServers: network.DNSServers, EgressProxy: network.EgressProxy,
	})
	req.Egress.Secrets = chosenSecrets(body.Metadata)
	unsupported := refuseFields(refusal.Unsupported, map[string]any{
		"volumeMounts": body.VolumeMounts, "iam": body.Iam, "pausedRetentionSeconds": body.PausedRetentionSeconds, "nodeID": body.NodeID, "secrets": body.Secrets,
	})
	if req.Options.AutoResume && req.Options.AutoPause && !req.Options.AutoPauseMemory {
		return req, refusal.Invalid.Errorf("autoResume needs autoPauseMemory: a sandbox that boots from its disk has no server to take the traffic")
	}
	return req, errors.Join(unsupported, timeoutErr, egressErr, checkEnvs(body.EnvVars), checkPairs("metadata", body.Metadata), s.checkIngress(project, network))
}

func checkPairs(field string, pairs map[string]string) error {
	size := 0
	for key, value := range pairs {
		if size += len(key) + len(value); strings.ContainsRune(key, 0) || strings.ContainsRune(value, 0) {
			return refusal.Invalid.Errorf("%s has a NUL character in %.100q", field, key)
		}
	}
	if size > maxPairsBytes {
		return refusal.Invalid.Errorf("%s is %d bytes, past the limit of %d KiB", field, size, maxPairsBytes>>10)
	}
	return nil
}

func checkEnvs(envs map[string]string) error {
	for name := range envs {
		if name == "" || strings.Contains(name, "=") {
			before, _, _ := strings.Cut(name, "=") // what follows may be a value
			return refusal.Invalid.Errorf("envVars has a name that is empty or holds \"=\", starting %.100q", before)
		}
	}
	return checkVariables("envVars", envs)
}

// checkVariables is checkPairs for variables that a process will start with.
func checkVariables(field string, envs map[string]string) error {
	if err := checkPairs(field, envs); err != nil {
		return err
	}
	for name, value := range envs {
		if len(name)+1+len(value) > maxVariableBytes {
			return refusal.Invalid.Errorf("%s has %.100q, which is past Linux's limit of 128 KiB for one variable", field, name)
		}
	}
	return nil
}

func (s *Server) checkIngress(project string, network rest.Network) error {
	ceiling, err := s.Sandboxes.Project(project)
	switch {
	case err != nil:
		return err
	case or(network.AllowPublicTraffic, false) && !ceiling.PublicPorts:
		return refusal.Forbidden.Errorf("allowPublicTraffic needs public_ports = true in the policy of project %q", project)
	case !or(network.ExposeLocalhostPorts, true):
		return refusal.Unsupported.Errorf("exposeLocalhostPorts=false is not supported: use allowPublicTraffic=false to put all ports behind a token")
	case !httpguts.ValidHostHeader(maskedHost(or(network.MaskRequestHost, ""), 1)):
		return refusal.Invalid.Errorf("maskRequestHost %.100q is not a host name with an optional port", *network.MaskRequestHost)
	}
	for _, port := range network.HTTPSPorts {
		if port < 1 || port > 65535 || port == guestv1.Port {
			return refusal.Invalid.Errorf("httpsPorts has %d, which is not a port that a sandbox can serve", port)
		}
	}
	return nil
}

func (s *Server) handle(r *http.Request, row catalog.Sandbox) (*rest.Handle, error) {
	tokens, err := s.Sandboxes.Tokens(row)
	return &rest.Handle{
		SandboxID: row.ID, TemplateID: row.TemplateID, Alias: optional(row.Alias), EnvdVersion: guestv1.EnvdVersion,
		EnvdAccessToken: tokens.Daemon, TrafficAccessToken: tokens.Traffic, Domain: s.domain(r),
	}, err
}

func (s *Server) respondHandle(w http.ResponseWriter, r *http.Request, status int, row catalog.Sandbox, err error) {
	var handle *rest.Handle
	if err == nil {
		handle, err = s.handle(r, row)
	}
	s.respond(w, r, status, handle, err)
}
