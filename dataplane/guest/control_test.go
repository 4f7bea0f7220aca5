package guest_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/guest"
)

func (d *daemon) dial() *net.TCPConn {
	conn, err := net.Dial("tcp", d.addr)
	must(d, err)
	d.Cleanup(func() { conn.Close() })
	must(d, conn.SetDeadline(time.Now().Add(patience)))
	return conn.(*net.TCPConn)
}

// readStatus reads a reply's head, and nothing after it.
func readStatus(tb testing.TB, conn net.Conn) int {
	tb.Helper()
	var head []byte
	for b := make([]byte, 1); !strings.HasSuffix(string(head), "\r\n\r\n"); head = append(head, b...) {
		_, err := io.ReadFull(conn, b)
		must(tb, err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(strings.NewReader(string(head))), nil)
	must(tb, err)
	resp.Body.Close()
	return resp.StatusCode
}

// port asks for a port, and sends early without waiting for the answer.
func (d *daemon) port(port any, early string) (*net.TCPConn, int) {
	conn := d.dial()
	_, err := fmt.Fprintf(conn, "GET %s%v HTTP/1.1\r\nHost: guest\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n%s", guestv1.PortsPath, port, guestv1.PortUpgrade, early)
	must(d, err)
	return conn, readStatus(d, conn)
}

func TestPorts(t *testing.T) {
	for _, addr := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(addr, func(t *testing.T) {
			d := serve(t, guest.Config{})
			l, err := net.Listen("tcp", addr)
			if err != nil {
				t.Skip("skipped: this machine lacks the address:", err)
			}
			defer l.Close()
			conn, status := d.port(l.Addr().(*net.TCPAddr).Port, "early ")
			equal(t, "status", status, http.StatusSwitchingProtocols)
			server, err := l.Accept()
			must(t, err)

			_, err = io.WriteString(conn, "late")
			must(t, err)
			must(t, conn.CloseWrite())
			request, err := io.ReadAll(server)
			must(t, err)
			equal(t, "request", string(request), "early late")
			_, err = io.WriteString(server, "after the half-close")
			must(t, err)
			server.Close()
			reply, err := io.ReadAll(conn)
			must(t, err)
			equal(t, "reply", string(reply), "after the half-close")
		})
	}
}

func TestBadPorts(t *testing.T) {
	d := serve(t, guest.Config{})
	// The near end of a connection is a port of this test's on which nothing listens.
	closed := d.dial().LocalAddr().(*net.TCPAddr).Port
	for port, want := range map[any]int{
		closed: http.StatusBadGateway, netip.MustParseAddrPort(d.addr).Port(): http.StatusForbidden,
		0: http.StatusBadRequest, 65536: http.StatusBadRequest, "http": http.StatusBadRequest,
	} {
		_, status := d.port(port, "")
		equal(t, fmt.Sprint("status for port ", port), status, want)
	}
	d.do(http.MethodGet, fmt.Sprint(guestv1.PortsPath, closed), nil).want(t, http.StatusBadRequest, "Upgrade")
}

func TestInitClosesConnectionsAndKeepsProcesses(t *testing.T) {
	d := serve(t, guest.Config{})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	tunnel, _ := d.port(l.Addr().(*net.TCPAddr).Port, "")
	server, err := l.Accept()
	must(t, err)
	defer server.Close()
	must(t, server.SetDeadline(time.Now().Add(patience)))
	idle := d.dial()
	j := d.start(shell("echo before; read; echo after")).until("before")

	_, err = d.control.SetClock(t.Context(), connect.NewRequest(&guestv1.SetClockRequest{UnixNanos: time.Now().UnixNano()}))
	must(t, err)
	_, err = io.WriteString(tunnel, "x")
	must(t, err)
	_, err = server.Read(make([]byte, 1))
	must(t, err)

	must(t, d.init(&guestv1.InitRequest{}))
	for name, conn := range map[string]net.Conn{"tunnel": tunnel, "tunnel's server": server, "idle connection": idle} {
		if _, err := conn.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
			t.Errorf("the %s is still open: %v", name, err)
		}
	}
	equal(t, "the stream broke", j.step() != nil, true)
	must(t, d.send(j, stdin("\n")))
	equal(t, "stdout", d.connect(j, nil).wait().stdout.String(), "before\nafter\n")
}

func TestInitFiles(t *testing.T) {
	d := serve(t, guest.Config{})
	list := func() (found []string) {
		must(t, filepath.Walk(d.filesDir, func(path string, info os.FileInfo, err error) error {
			if path != d.filesDir && err == nil {
				content, _ := os.ReadFile(path) // nothing, for a directory
				found = append(found, fmt.Sprintf("%s %o %s", path[len(d.filesDir):], info.Mode().Perm(), content))
			}
			return err
		}))
		return found
	}
	must(t, d.init(&guestv1.InitRequest{Files: []*guestv1.File{
		{Path: "/run/paddock/ca/root.pem", Content: []byte("one")},
		{Path: "/run/paddock/key", Content: []byte("two"), Mode: 0o600},
	}}))
	equal(t, "files", fmt.Sprint(list()), "[/ca 755  /ca/root.pem 644 one /key 600 two]")
	key := d.filesDir + "/key"
	for _, spoil := range []func() error{
		func() error { return nil },
		func() error { return os.WriteFile(key, []byte("spoilt"), 0) },
		func() error { return os.Remove(key) },
	} {
		must(t, spoil())
		must(t, d.init(&guestv1.InitRequest{SandboxId: "kept", Files: []*guestv1.File{{Path: "/run/paddock/key", Content: []byte("new")}}}))
		equal(t, "files", fmt.Sprint(list()), "[/key 644 new]")
	}

	for _, path := range []string{d.home + "/file", "/run/paddock", "/run/paddock/../file", "/run/paddock-etc/hosts", "file"} {
		wantError(t, d.init(&guestv1.InitRequest{Files: []*guestv1.File{{Path: path}}}), connect.CodeInvalidArgument, "under /run/paddock")
	}
	wantError(t, d.init(&guestv1.InitRequest{SandboxId: "two\nlines"}), connect.CodeInvalidArgument, "host name")
	_, err := d.control.Init(t.Context(), connect.NewRequest(&guestv1.InitRequest{UnixNanos: 1}))
	wantError(t, err, connect.CodeInvalidArgument, "entropy")
	equal(t, "files after refusals", fmt.Sprint(list()), "[/key 644 new]")
	d.do(http.MethodGet, "/envs", nil).want(t, http.StatusOK, `"E2B_SANDBOX_ID":"kept"`)
}

func TestLocalPeersOnlyRead(t *testing.T) {
	d := serve(t, guest.Config{Host: netip.MustParseAddr("127.0.0.2")})
	d.do(http.MethodGet, "/health", nil).want(t, http.StatusNoContent, "")
	d.do(http.MethodGet, "/envs", nil).want(t, http.StatusOK, "{}")
	for _, target := range []string{fileURL(d.home), guestv1.ChangesPath, guestv1.PortsPath + "0"} {
		d.do(http.MethodGet, target, nil, "X-Forwarded-For", "127.0.0.2").want(t, http.StatusForbidden, "host")
	}
	wantError(t, d.init(&guestv1.InitRequest{}), connect.CodePermissionDenied, "")
	_, err := d.tryStart(t.Context(), connect.NewRequest(shell("true")))
	wantError(t, err, connect.CodePermissionDenied, "")

	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	host := newClient(t, &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}}, d.url)
	must(t, host.init(&guestv1.InitRequest{}))
	equal(t, "the host's command", host.run("echo ok"), "ok")
}

func TestMetrics(t *testing.T) {
	resp, err := serve(t, guest.Config{}).control.Metrics(t.Context(), connect.NewRequest(&guestv1.MetricsRequest{}))
	must(t, err)
	m := resp.Msg
	if m.GetCpuCount() == 0 || m.GetCpuUsedPct() > 100 || m.GetMemUsed() <= 0 || m.GetMemUsed() >= m.GetMemTotal() ||
		m.GetMemCache() <= 0 || m.GetDiskUsed() <= 0 || m.GetDiskUsed() > m.GetDiskTotal() {
		t.Errorf("implausible metrics: %v", m)
	}
}
