package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/envd/filesystem"
	"github.com/paddock-sandbox/paddock/api/envd/filesystem/filesystemconnect"
	"github.com/paddock-sandbox/paddock/api/interpreter"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/internal/inprocess"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

func wantRefusal(t *testing.T, err error, kind refusal.Kind, text string) {
	t.Helper()
	if refusal.KindOf(err) != kind || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %v, want a refusal of kind %v with %q", err, kind, text)
	}
}

func TestLimitsOfARun(t *testing.T) {
	r, files := httptest.NewRequest(http.MethodPost, "/", nil), make([]rest.RunInput, 257)
	for i := range files {
		files[i].Path = strconv.Itoa(i)
	}
	for want, run := range map[time.Duration]rest.NewRun{time.Minute: {Code: "1"}, 900 * time.Second: {Code: "1", Timeout: new(900), Files: files[:256]}} {
		if got, err := checkRun(r, run); got != want || err != nil {
			t.Errorf("got a timeout of %s and %v, want %s", got, err, want)
		}
	}
	for want, run := range map[string]rest.NewRun{"from 1 to 900 seconds": {Code: "1", Timeout: new(901)}, "limit of 256": {Code: "1", Files: files}} {
		_, err := checkRun(r, run)
		wantRefusal(t, err, refusal.Invalid, want)
	}
}

func TestLimitOfADecisionsComment(t *testing.T) {
	_, err := new(Server).decide(nil, "id", "admin", rest.Decision{Approve: new(true), Comment: new(strings.Repeat("é", 4001))})
	wantRefusal(t, err, refusal.Invalid, "comment has 4001 characters, past the limit of 4000")
}

func TestLimitOfAnExportsFiles(t *testing.T) {
	var row catalog.Sandbox
	if row.Spec.Resources.DiskMB = 10 << 10; maxChangedBytes(row) != 40<<30 {
		t.Errorf("got %d bytes for a disk of 10 GiB, want four times that", maxChangedBytes(row))
	}
}

func TestLimitOfASignInLink(t *testing.T) {
	watcher, err := policy.Watch(t.Context(), func(context.Context) (*policy.Policy, error) { return policy.Default(), nil }, time.Hour, nil)
	if err != nil {
		t.Fatal(err)
	}
	s, w := &Server{Config: Config{Sandboxes: &sandbox.Manager{Config: sandbox.Config{Policy: watcher}}}}, httptest.NewRecorder()
	s.CreateConsoleLink(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(fmt.Sprintf(`{"seconds": %d}`, 30*86_400+1))))
	if w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), "from 1 to 2592000") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

// homeGuest has files of these sizes in the interpreter's home.
type homeGuest struct {
	filesystemconnect.UnimplementedFilesystemHandler
	sizes []int64
}

func (g homeGuest) ListDir(context.Context, *connect.Request[filesystem.ListDirRequest]) (*connect.Response[filesystem.ListDirResponse], error) {
	list := &filesystem.ListDirResponse{}
	for i, size := range g.sizes {
		list.Entries = append(list.Entries, &filesystem.EntryInfo{Path: fmt.Sprintf("%s/%03d", interpreter.Home, i), Type: filesystem.FileType_FILE_TYPE_FILE, Size: size})
	}
	return connect.NewResponse(list), nil
}

func TestLimitsOfTheFilesThatARunReturns(t *testing.T) {
	returned := func(sizes ...int64) ([]rest.RunOutput, error) {
		mux := http.NewServeMux()
		mux.Handle(filesystemconnect.NewFilesystemHandler(homeGuest{sizes: sizes}))
		mux.HandleFunc("/files", func(w http.ResponseWriter, r *http.Request) {
			i, _ := strconv.Atoi(path.Base(r.FormValue("path")))
			_, _ = w.Write(make([]byte, sizes[i]))
		})
		plane, err := client.New(client.Config{Domain: "example.com", Transport: inprocess.Transport{Handler: mux}})
		if err != nil {
			t.Fatal(err)
		}
		return newFiles(t.Context(), plane.Sandbox(rest.Handle{SandboxID: "s", Domain: "example.com"}), nil)
	}
	for count, want := range map[int]string{256: "<nil>", 257: "limit of 256"} {
		if files, err := returned(make([]int64, count)...); len(files) != 256 || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("of %d files: got %d and %v, want %s", count, len(files), err, want)
		}
	}
	files, err := returned(16<<20-1, 1, 1)
	if err != nil || len(files) != 3 {
		t.Fatalf("got %d files and %v", len(files), err)
	}
	if last := files[2]; len(files[1].Content) != 1 || last.Content != nil || last.Size != 1 || !strings.Contains(or(last.Omitted, ""), "limit of 16 MiB") {
		t.Errorf("the last two are %+v", files[1:])
	}
}

// pipeWriter is a reply that has the deadlines of its connection, as the HTTP server's has.
type pipeWriter struct {
	net.Conn
	http.ResponseWriter
}

func (w pipeWriter) Write(p []byte) (int, error) { return w.Conn.Write(p) }

func TestLimitOfATransferWithoutProgress(t *testing.T) {
	const steps, pause = 100, 2*time.Minute - time.Millisecond
	// transfer has a client move a byte after each pause, and then fall silent.
	transfer := func(step func(net.Conn, []byte) (int, error), serve func(pipeWriter)) {
		synctest.Test(t, func(t *testing.T) {
			client, server := net.Pipe()
			go func() {
				for range steps {
					time.Sleep(pause)
					_, _ = step(client, []byte("x"))
				}
			}()
			start := time.Now()
			serve(pipeWriter{Conn: server})
			if silent := time.Since(start) - steps*pause; silent != 2*time.Minute {
				t.Errorf("it was cut after %s of silence on a fake clock", silent)
			}
		})
	}
	transfer(net.Conn.Write, func(w pipeWriter) {
		_, err := readBody(w, &http.Request{Body: w.Conn})
		wantRefusal(t, err, refusal.Invalid, "no progress for 2m0s")
	})
	transfer(net.Conn.Read, func(w pipeWriter) {
		var err error
		for err == nil {
			_, err = guardedWriter{w}.Write([]byte("x"))
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a download got %v", err)
		}
	})
}

func TestLimitOfCallsASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := &Server{tally: tally{journal: &memoryJournal{}}}, time.Now()
		// The burst passes at once. At 200 a second, 2,000 more can wait for 10 s or less.
		const burst, waiting = 5000, 2000
		results := make(chan error, burst+waiting+1)
		for range cap(results) {
			go func() { results <- s.pace(t.Context(), "busy", catalog.Sandbox{}) }()
		}
		if synctest.Wait(); len(results) != burst+1 {
			t.Errorf("%d calls were answered at once, want the burst and one refusal", len(results))
		}
		refused := 0
		for range cap(results) {
			// The last to wait is due just as its wait ends, so it may get either answer.
			if err := <-results; err != nil && time.Since(start) < 10*time.Second {
				refused++
				wantRefusal(t, err, refusal.OverQuota, "limit of 200 a second")
			}
		}
		if refused != 1 || time.Since(start) != 10*time.Second {
			t.Errorf("%d were refused, and the last waited %s on a fake clock", refused, time.Since(start))
		}
	})
}

func TestLimitOfKindsOfACountedEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := &memoryJournal{}
		counter := &tally{journal: j}
		record := func(kind int, want ...string) {
			t.Helper()
			before := len(j.all())
			err := counter.record(t.Context(), tallyGroup{"auth.refused", "p", ""}, strconv.Itoa(kind), catalog.Sandbox{}, func() audit.Event { return audit.Event{} })
			var got []string
			for _, event := range j.all()[before:] {
				got = append(got, event.Type+event.Detail["limit"])
			}
			if err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("kind %d: got %v and %v, want %v", kind, got, err, want)
			}
		}
		for kind := range 60 {
			record(kind, "auth.refused")
		}
		time.Sleep(time.Minute - time.Millisecond)
		record(60, "audit.throttled60")
		time.Sleep(2 * time.Millisecond)
		record(60, "auth.refused")
	})
}
