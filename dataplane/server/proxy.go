package server

import (
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/fleet"
	"github.com/paddock-sandbox/paddock/dataplane/guestlink"
	"github.com/paddock-sandbox/paddock/dataplane/preview"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	daemonTokenHeader  = "X-Access-Token"
	trafficTokenHeader = "E2b-Traffic-Access-Token"
)

// The SDKs pick their errors by these words.
const (
	goneMessage   = "The sandbox was not found"
	closedMessage = "The sandbox is running but port is not open"
)

var sandboxID = regexp.MustCompile(`^[a-z0-9]{1,64}$`)

// target is the sandbox and port that a request is for.
type target struct {
	catalog.Sandbox
	project *policy.Project
	tokens  sandbox.Tokens
	port    int
	// credential is the kind that the request was let in by.
	credential string
	// preview is the ID of the link whose host name the request has, if it has one.
	preview string
}

// A sender records a request, and sends it to a guest on this host.
type sender func(sandbox.Route, *http.Request) (*http.Response, error)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (t target) badGateway(message string) error {
	return &rest.Error{Code: http.StatusBadGateway, Message: message, SandboxID: &t.ID, Port: &t.port}
}

// serveSandbox serves a request for one of a sandbox's ports.
func (s *Server) serveSandbox(w http.ResponseWriter, r *http.Request, id, port string) {
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		s.fail(w, r, refusal.Invalid.Errorf("%.100q is not a port", port))
		return
	}
	link := s.previewID(r)
	if number == guestv1.Port && link == "" && allowOrigins(w, r) {
		return
	}
	id, _, _ = strings.Cut(id, "-") // some clients append a client ID
	t, err := s.findTarget(r, id, int(number))
	if errors.Is(err, catalog.ErrUnavailable) {
		if host, _ := s.Fleet.Locate(r.Context(), fleet.Locate{SandboxID: id}); host != "" {
			t.State, t.Owner, err = catalog.Running, host, nil
		}
	}
	switch t.preview = link; {
	case err != nil:
	case t.Held() && t.Owner != s.Fleet.Self:
		err = s.passToOwner(w, r, t)
	case t.preview != "":
		err = s.servePreview(w, r, t)
	case t.port == guestv1.Port:
		err = s.serveDaemon(w, r, t)
	default:
		err = s.servePort(w, r, t)
	}
	if err != nil {
		credential := credentialToken
		if t.preview != "" {
			credential = credentialPreview
			preview.Isolate(w.Header())
		} else if t.port == guestv1.Port && r.URL.Query().Has(signatureParam) {
			credential = credentialSignature
		}
		s.recordRefusal(r, t.Sandbox, credential, err)
		s.fail(w, r, err)
	}
}

func (s *Server) findTarget(r *http.Request, id string, port int) (t target, err error) {
	if t.ID, t.port = id, port; !sandboxID.MatchString(id) {
		return t, t.badGateway(goneMessage)
	}
	row, err := s.Sandboxes.Find(r.Context(), id)
	if refusal.KindOf(err) == refusal.NotFound || row.State == catalog.Ended {
		return t, t.badGateway(goneMessage)
	} else if err != nil {
		return t, err
	}
	t.Sandbox = row
	if t.project, err = s.Sandboxes.Project(t.Project); err != nil {
		return t, refusal.Forbidden.Errorf("the sandbox's project is no longer in the policy")
	}
	if err := checkEntry(r, t.project); err != nil {
		return t, err
	}
	if t.Holds.Active() {
		return t, catalog.ErrQuarantined
	}
	t.tokens, err = s.Sandboxes.Tokens(t.Sandbox)
	return t, err
}

func sameToken(got, want string) bool {
	return want != "" && subtle.ConstantTimeCompare([]byte(got), []byte(want)) == 1
}

// forward passes an authorised request to its guest. It returns an error only if it has not answered.
func (s *Server) forward(w http.ResponseWriter, r *http.Request, t target, proxy *httputil.ReverseProxy, send sender) error {
	if t.Moving || t.State == catalog.Paused && t.Options.AutoResume {
		if err := s.Fleet.Wake(r.Context(), t.Sandbox, s.Fleet.Route(t.Sandbox)); err != nil {
			return s.unreachable(r.Context(), t, err)
		}
	}
	route, err := s.Sandboxes.Route(r.Context(), t.Project, t.ID)
	if fleet.Declined(refusal.CodeOf(err)) { // it has moved, or has begun to, since it was looked up
		return s.follow(w, r, t)
	} else if err != nil {
		return s.unreachable(r.Context(), t, err)
	}
	defer route.Done()
	if route.Holds != t.Holds { // its token was checked before that
		return catalog.ErrQuarantined
	}
	ctx := r.Context()
	if t.credential != credentialNone && t.credential != credentialPreview && t.credential != credentialConsole { // a sandbox's tokens stand for the key that created it
		ctx = audit.WithActor(ctx, audit.Actor{Key: t.Key, Client: r.RemoteAddr})
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(route.Open, cancel)()
	defer context.AfterFunc(route.Valid, cancel)()

	proxy.Transport = roundTripper(func(out *http.Request) (*http.Response, error) { return send(route, out) })
	rewrite := proxy.Rewrite
	proxy.Rewrite = func(pr *httputil.ProxyRequest) {
		stripCredentials(pr.Out.Header, t.tokens)
		rewrite(pr)
	}
	confine, reply := proxy.ModifyResponse, &relayed{ResponseWriter: w}
	proxy.ModifyResponse = func(resp *http.Response) error {
		reply.follow(resp)
		if dropOwnHeaders(resp.Header); confine != nil {
			return confine(resp)
		}
		return nil
	}
	proxy.FlushInterval, proxy.BufferPool, proxy.ErrorLog = -1, buffers, discardLog
	proxy.ErrorHandler = func(_ http.ResponseWriter, _ *http.Request, cause error) {
		if err = catalog.ErrQuarantined; route.Valid.Err() == nil {
			err = s.unreachable(r.Context(), t, cause)
		}
	}
	// Otherwise an HTTP/1 reply that starts early would cut off the request's body. HTTP/2 has no need of it.
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy.ServeHTTP(reply, r.WithContext(ctx))
	return err
}

// follow passes an authorised request to wherever its sandbox has gone.
func (s *Server) follow(w http.ResponseWriter, r *http.Request, t target) error {
	row, err := s.Sandboxes.Find(r.Context(), t.ID)
	if err == nil && !row.Held() {
		if err = s.Fleet.Wake(r.Context(), row, s.Fleet.Route(row)); err == nil {
			row, err = s.Sandboxes.Find(r.Context(), t.ID)
		}
	}
	if err != nil {
		return s.unreachable(r.Context(), t, err)
	}
	t.Sandbox = row
	return s.passToOwner(w, r, t)
}

// passToOwner leaves a request, and the check of its token, to the host that has its sandbox.
func (s *Server) passToOwner(w http.ResponseWriter, r *http.Request, t target) error {
	if t.port == guestv1.Port && r.URL.Path == filesPath {
		w = guardedWriter{w}
	}
	if s.pass(w, r, t.Owner) != nil {
		return refusal.Unavailable.Errorf("the sandbox's host cannot be reached")
	}
	return nil
}

// unreachable explains why a guest gave no reply.
func (s *Server) unreachable(ctx context.Context, t target, cause error) error {
	switch kind := refusal.KindOf(cause); {
	case errors.Is(cause, guestlink.ErrPortClosed):
		return t.badGateway(closedMessage)
	case errors.Is(cause, guestlink.ErrTooManyConnections):
		return refusal.Unavailable.Errorf("%v", guestlink.ErrTooManyConnections)
	case kind != 0 && kind != refusal.NotFound, client.StatusOf(cause) != 0 && client.StatusOf(cause) != http.StatusNotFound:
		return cause
	}
	// Connections break just before a sandbox's end or pause is on record, so wait for that.
	switch row, err := s.Sandboxes.Settled(ctx, t.ID); {
	case errors.Is(err, catalog.ErrUnavailable):
		return err
	case err != nil || row.State == catalog.Ended:
		return t.badGateway(goneMessage)
	case row.State == catalog.Paused:
		return t.badGateway(goneMessage + " running: it is paused")
	}
	s.Logger.Debug("a guest gave no reply", "sandbox", t.ID, "port", t.port)
	return t.badGateway(closedMessage + ", or the connection to it broke")
}

// discardLog takes the proxy's complaints, which quote what guests and clients sent.
var discardLog = log.New(io.Discard, "", 0)

type bufferPool struct{ sync.Pool }

var buffers = &bufferPool{}

func (p *bufferPool) Get() []byte {
	if buf, ok := p.Pool.Get().(*[]byte); ok {
		return *buf
	}
	return make([]byte, 64<<10)
}

func (p *bufferPool) Put(buf []byte) { p.Pool.Put(&buf) }
