package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/envd/filesystem/filesystemconnect"
	"github.com/paddock-sandbox/paddock/api/envd/process/processconnect"
	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/api/rest"
)

// Sandbox calls one sandbox's daemon.
type Sandbox struct {
	rest.Handle
	Process processconnect.ProcessClient
	Files   filesystemconnect.FilesystemClient

	client *Client
	daemon string
}

// Create creates a sandbox.
func (c *Client) Create(ctx context.Context, spec rest.NewSandbox) (*Sandbox, error) {
	return c.sandbox(Result[rest.Handle](c.API.CreateSandbox(ctx, spec)))
}

// Connect returns a sandbox, resumed if it was paused.
func (c *Client) Connect(ctx context.Context, id string, connection rest.Connection) (*Sandbox, error) {
	return c.sandbox(Result[rest.Handle](c.API.ConnectSandbox(ctx, id, connection)))
}

func (c *Client) sandbox(handle rest.Handle, err error) (*Sandbox, error) {
	if err != nil {
		return nil, err
	}
	return c.Sandbox(handle), nil
}

// Sandbox returns the sandbox of a handle, without connecting.
func (c *Client) Sandbox(handle rest.Handle) *Sandbox {
	s := &Sandbox{Handle: handle, client: c}
	s.daemon = strings.TrimSuffix(cmp.Or(c.config.SandboxURL, "https://"+s.Host(guestv1.Port)), "/")
	options := connect.WithClientOptions(connect.WithAcceptCompression("gzip", nil, nil), connect.WithReadMaxBytes(cmp.Or(c.config.MaxMessage, 16<<20)))
	s.Process, s.Files = processconnect.NewProcessClient(s, s.daemon, options), filesystemconnect.NewFilesystemClient(s, s.daemon, options)
	return s
}

// Host is the host name, with the plane's port, of one of the sandbox's ports.
func (s *Sandbox) Host(port int) string { return fmt.Sprintf("%d-%s.%s", port, s.SandboxID, s.Domain) }

// Do sends a request to the sandbox's daemon, with its token.
func (s *Sandbox) Do(req *http.Request) (*http.Response, error) {
	req.Header.Set("E2b-Sandbox-Id", s.SandboxID)
	req.Header.Set("E2b-Sandbox-Port", strconv.Itoa(guestv1.Port))
	req.Header.Set("X-Access-Token", s.EnvdAccessToken)
	resp, err := s.client.HTTP.Do(req)
	if err == nil && isHostsRefusal(req, resp.StatusCode) {
		_, err = Stream(resp, nil)
		return nil, err
	}
	return resp, err
}

// isHostsRefusal reports whether a reply has the host's words, which Connect would drop. A guest begins every stream with a 200.
func isHostsRefusal(req *http.Request, status int) bool {
	streams := strings.HasPrefix(req.Header.Get("Content-Type"), "application/connect+")
	return status == http.StatusBadGateway || streams && (status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge)
}

// As makes a request of Process or Files for a user, or for the default one if that is empty.
func As[T any](user string, message *T) *connect.Request[T] {
	req := connect.NewRequest(message)
	if user != "" {
		(&http.Request{Header: req.Header()}).SetBasicAuth(user, "")
	}
	return req
}

// Kill ends the sandbox.
func (s *Sandbox) Kill(ctx context.Context) error {
	return Check(s.client.API.KillSandbox(ctx, s.SandboxID))
}

// Write streams content into a file, and makes its directories. An empty user is the default one.
func (s *Sandbox) Write(ctx context.Context, path, user string, content io.Reader) error {
	return Check(s.file(ctx, http.MethodPost, path, user, content, http.Header{}))
}

// Replace gives a file of at most 4 MiB new content and keeps its owner. If it no longer holds old, the error has status 412.
func (s *Sandbox) Replace(ctx context.Context, path string, old, content []byte) error {
	return Check(s.file(ctx, http.MethodPost, path, "", bytes.NewReader(content), http.Header{"If-Match": {fmt.Sprintf(`"%x"`, sha256.Sum256(old))}}))
}

// Read streams a file. The caller closes it.
func (s *Sandbox) Read(ctx context.Context, path, user string) (io.ReadCloser, error) {
	return Stream(s.file(ctx, http.MethodGet, path, user, nil, http.Header{}))
}

// ReadFrom is Read from a byte offset, as the default user. An offset at or past the end gives nothing.
func (s *Sandbox) ReadFrom(ctx context.Context, path string, offset int64) (io.ReadCloser, error) {
	resp, err := s.file(ctx, http.MethodGet, path, "", nil, http.Header{"Range": {fmt.Sprintf("bytes=%d-", offset)}})
	body, err := Stream(resp, err)
	if StatusOf(err) == http.StatusRequestedRangeNotSatisfiable {
		return http.NoBody, nil
	} else if err != nil || resp.StatusCode == http.StatusPartialContent {
		return body, err
	}
	// A file of unknown size, as in /proc, comes whole.
	if _, err := io.CopyN(io.Discard, body, offset); err != nil && !errors.Is(err, io.EOF) {
		body.Close()
		return nil, err
	}
	return body, nil
}

func (s *Sandbox) file(ctx context.Context, method, path, user string, body io.Reader, header http.Header) (*http.Response, error) {
	query := url.Values{"path": {path}}
	if user != "" {
		query.Set("username", user)
	}
	req, err := http.NewRequestWithContext(ctx, method, s.daemon+"/files?"+query.Encode(), body)
	if err != nil {
		return nil, err
	}
	if req.Header = header; body != nil {
		req.Header.Set("Content-Type", "application/octet-stream")
	}
	return s.Do(req)
}
