package limits

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-sandbox/paddock/api/envd/filesystem"
	"github.com/paddock-sandbox/paddock/api/envd/filesystem/filesystemconnect"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/console"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

// browser is an operator's, signed in to a host's console.
type browser struct {
	host
	session string
}

func newBrowser(t *testing.T) browser {
	h := newHost(t, "", sandbox.Limits{})
	h.Console = console.New(console.Config{Server: h.Server, Client: &http.Client{}})
	_, secret, err := h.Sandboxes.Catalog.AddPass(t.Context(), catalog.Pass{Kind: catalog.Session, Holder: catalog.Holder{Name: "tester", Role: policy.Operator}}, time.Hour)
	rig.Check(t, err)
	return browser{h, secret}
}

// send makes a request of the project's part of the console.
func (b browser) send(w http.ResponseWriter, route, body string, header http.Header) {
	const origin = "https://console.example.com"
	method, path, _ := strings.Cut(route, " ")
	req := httptest.NewRequestWithContext(b.t.Context(), method, origin+"/api/projects/default"+path, strings.NewReader(body))
	req.Header = header
	req.Header.Set("Origin", origin)
	req.AddCookie(&http.Cookie{Name: "__Host-paddock-session", Value: b.session})
	b.ServeHTTP(w, req)
}

func (b browser) ask(route, body string) reply {
	recorder := httptest.NewRecorder()
	b.send(recorder, route, body, http.Header{})
	return reply{recorder, b.t}
}

func TestTheConsolesLinksAndDenials(t *testing.T) {
	b := newBrowser(t)
	const week = 7 * 86_400
	share := "POST " + b.create("{}") + "/shares"
	b.ask(share, fmt.Sprintf(`{"seconds": %d}`, week+1)).want(http.StatusBadRequest, "from 1 to 604800")
	for range 100 {
		b.ask(share, fmt.Sprintf(`{"seconds": %d}`, week)).want(http.StatusCreated)
	}
	b.ask(share, "{}").want(http.StatusTooManyRequests, "100 links, which is the limit")

	b.ask("GET /denied?hours=168", "").want(http.StatusOK)
	b.ask("GET /denied?hours=169", "").want(http.StatusBadRequest, "from 1 to 168")
}

func TestTheConsolesTree(t *testing.T) {
	b := newBrowser(t)
	path, rows := b.create("{}"), b.Sandboxes.Catalog
	parent := rig.Must(b.Sandboxes.Find(t.Context(), strings.TrimPrefix(path, "/sandboxes/")))(t)
	for nodes := 2; nodes <= 301; nodes++ {
		fork := catalog.Sandbox{ID: catalog.NewID(""), Project: parent.Project, State: catalog.Paused, Spec: parent.Spec, StartedAt: catalog.Now()}
		rig.Check(t, rows.SetParent(t.Context(), rig.Must(rows.SaveSandbox(t.Context(), fork, nil))(t).ID, parent.ID))
		if nodes >= 300 {
			tree := decode[struct {
				Nodes     []struct{}
				Truncated bool
			}](b.ask("GET "+path+"/tree", "").want(http.StatusOK))
			if len(tree.Nodes) != 300 || tree.Truncated != (nodes > 300) {
				t.Errorf("of %d nodes: got %d, and it is cut: %t", nodes, len(tree.Nodes), tree.Truncated)
			}
		}
	}
}

// heldWriter stops a handler as it begins its reply, until the test ends.
type heldWriter struct {
	reply
	status chan int
}

func (w heldWriter) WriteHeader(status int) {
	w.status <- status
	<-w.t.Context().Done()
}

func TestTheConsolesTerminals(t *testing.T) {
	b := newBrowser(t)
	route := "GET " + b.create("{}") + "/terminal"
	var held sync.WaitGroup
	t.Cleanup(held.Wait)
	// A terminal counts from before its handshake, which these never finish.
	for i := range 256 {
		w := heldWriter{reply{httptest.NewRecorder(), t}, make(chan int)}
		held.Go(func() { b.send(w, route, "", http.Header{"Upgrade": {"websocket"}}) })
		if status := <-w.status; status != http.StatusUpgradeRequired {
			t.Fatalf("terminal %d got %d", i+1, status)
		}
	}
	last := reply{httptest.NewRecorder(), t}
	b.send(last, route, "", http.Header{"Upgrade": {"websocket"}})
	last.want(http.StatusServiceUnavailable, "256 terminals open, which is the limit")
}

// paddedDirectory is a guest's file system, whose every path is a directory with a listing of the given size.
type paddedDirectory struct {
	filesystemconnect.UnimplementedFilesystemHandler
	size atomic.Int32
}

func (*paddedDirectory) Stat(_ context.Context, req *connect.Request[filesystem.StatRequest]) (*connect.Response[filesystem.StatResponse], error) {
	return connect.NewResponse(&filesystem.StatResponse{Entry: &filesystem.EntryInfo{Path: req.Msg.GetPath(), Type: filesystem.FileType_FILE_TYPE_DIRECTORY}}), nil
}

func (d *paddedDirectory) ListDir(context.Context, *connect.Request[filesystem.ListDirRequest]) (*connect.Response[filesystem.ListDirResponse], error) {
	size := int(d.size.Load())
	entry := &filesystem.EntryInfo{Name: "the entry", Group: strings.Repeat("x", size)}
	list := &filesystem.ListDirResponse{Entries: []*filesystem.EntryInfo{entry}}
	entry.Group = entry.GetGroup()[proto.Size(list)-size:]
	return connect.NewResponse(list), nil
}

func TestTheSizeOfAListing(t *testing.T) {
	b, dir := newBrowser(t), &paddedDirectory{}
	list := "GET " + b.create("{}") + "/files?path=/tmp"
	for _, guest := range b.Driver.Guests() {
		guest.Mux.Handle(filesystemconnect.NewFilesystemHandler(dir))
	}
	dir.size.Store(16 << 20)
	b.ask(list, "").want(http.StatusOK, "the entry")
	dir.size.Add(1)
	b.ask(list, "").want(http.StatusRequestEntityTooLarge, "16 MiB for a directory")
}
