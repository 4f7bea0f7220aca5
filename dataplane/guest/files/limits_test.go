package files

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/envd/filesystem"
	"github.com/paddock-sandbox/paddock/dataplane/guest/identity"
)

// Where a count would be slow to reach, these tests begin one short of it.

func wantOutcome(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestLimitOfMetadata(t *testing.T) {
	for extra, want := range []string{"<nil>", "larger than 4096 bytes"} {
		_, err := parseMetadata(http.Header{"X-Metadata-A": {strings.Repeat("x", 4096-len(metadataXattr+"a")+extra)}})
		wantOutcome(t, err, want)
	}
}

func TestLimitOfAListing(t *testing.T) {
	dir := t.TempDir()
	for i, want := range []string{"<nil>", "more than 50000 entries"} {
		wantOutcome(t, os.Mkdir(filepath.Join(dir, strconv.Itoa(i)), 0o700), "<nil>")
		l := listing{describer: newDescriber(), entries: make([]*filesystem.EntryInfo, 49_999)}
		wantOutcome(t, l.add(t.Context(), dir, 1), want)
	}
}

func TestLimitsOfPolledWatchers(t *testing.T) {
	s, dir := NewService(&identity.Store{}, 0), t.TempDir()
	for i := range 127 {
		s.pollers[strconv.Itoa(i)] = &poller{}
	}
	request := connect.NewRequest(&filesystem.CreateWatcherRequest{Path: dir})
	created, err := s.CreateWatcher(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	_, err = s.CreateWatcher(t.Context(), request)
	wantOutcome(t, err, "has 128 watchers already")

	p := s.pollers[created.Msg.GetWatcherId()]
	defer p.stop()
	p.mu.Lock()
	p.pending = make([]*filesystem.FilesystemEvent, 16_383)
	p.mu.Unlock()
	for i, want := range []string{"16384 <nil>", "more than 16384 waited"} {
		wantOutcome(t, os.Mkdir(filepath.Join(dir, strconv.Itoa(i)), 0o700), "<nil>")
		got := ""
		for start := time.Now(); !strings.Contains(got, want); time.Sleep(time.Millisecond) {
			if time.Since(start) > time.Minute {
				t.Fatalf("got %s, want %s", got, want)
			}
			p.mu.Lock()
			got = fmt.Sprint(len(p.pending), " ", p.err)
			p.mu.Unlock()
		}
	}
}

// TestOnlyAStallTimesOut goes past a shorter one.
func TestLimitOfAStallByDefault(t *testing.T) {
	if got := NewService(nil, 0).stall; got != 2*time.Minute {
		t.Errorf("got %s", got)
	}
}
