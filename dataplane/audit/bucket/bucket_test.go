package bucket

import (
	"crypto/x509"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fsouza/fake-gcs-server/fakestorage"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/buckets"
	"github.com/paddock-sandbox/paddock/internal/pki"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// standIns starts a server with a versioned bucket for each cloud. It counts S3's requests that could change an object.
func standIns(t *testing.T) (locations map[string]string, changes *atomic.Int32) {
	backend, changes := s3mem.New(), new(atomic.Int32)
	check(t, backend.CreateBucket("plane"))
	check(t, backend.SetVersioningConfiguration("plane", gofakes3.VersioningConfiguration{Status: gofakes3.VersioningEnabled}))
	fake := gofakes3.New(backend).Server()
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && (r.Method != http.MethodPut || r.Header.Get("If-None-Match") != "*") {
			changes.Add(1)
		}
		fake.ServeHTTP(w, r)
	}))
	t.Cleanup(s3.Close)
	gcs, err := fakestorage.NewServerWithOptions(fakestorage.Options{Scheme: "http", Host: "127.0.0.1", PublicHost: "127.0.0.1"})
	check(t, err)
	t.Cleanup(gcs.Stop)
	var turn sync.Mutex // its reads of a versioned object race with each other
	inTurn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		turn.Lock()
		defer turn.Unlock()
		gcs.HTTPHandler().ServeHTTP(w, r)
	}))
	t.Cleanup(inTurn.Close)
	gcs.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: "plane", VersioningEnabled: true})
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL": s3.URL,
		"AWS_PROFILE": "", "HOME": t.TempDir(), "STORAGE_EMULATOR_HOST": inTurn.Listener.Addr().String(), "GCE_METADATA_HOST": s3.Listener.Addr().String(),
	} {
		t.Setenv(name, value)
	}
	return map[string]string{"S3": "s3://plane/a/prefix/?use_path_style=true", "GCS": "gs://plane/a/prefix"}, changes
}

func TestFirstVersionsOutlastOverwritesAndDeletes(t *testing.T) {
	locations, changes := standIns(t)
	for name, location := range locations {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			changes.Store(0)
			anchor, err := Open(ctx, location)
			check(t, err)
			key, err := pki.NewKey()
			check(t, err)
			root, err := pki.NewRoot(key, []string{"example.com"})
			check(t, err)
			// Each start has a new directory, so the second of host a goes on from the bucket.
			for _, host := range []string{"a", "b", "a"} {
				issuer, err := pki.NewIssuer(root, key, host)
				check(t, err)
				log, err := audit.Start(ctx, audit.Config{Dir: t.TempDir(), Host: host, Bucket: anchor, Certify: issuer.IssueAudit})
				check(t, err)
				check(t, log.RecordWith(ctx, audit.Event{Type: "test.note", Message: "on " + host}, "text/plain", []byte("output")))
				check(t, errors.Join(log.Flush(ctx), log.Close()))
			}
			if err := anchor.Create(ctx, "a/000000000001.tar.gz", []byte("again")); !errors.Is(err, fs.ErrExist) || changes.Load() > 0 {
				t.Fatalf("got %v and %d requests that could change an object", err, changes.Load())
			}

			plain, err := buckets.Open(ctx, location)
			check(t, err)
			defer plain.Close()
			check(t, errors.Join(
				plain.WriteAll(ctx, "a/000000000001.tar.gz", []byte("forged"), nil), plain.Delete(ctx, "a/000000000004.tar.gz"),
				plain.Delete(ctx, "b/000000000001.tar.gz"), plain.Delete(ctx, "b/000000000002.tar.gz"),
			))
			dir := t.TempDir()
			check(t, audit.UnpackFrom(dir, func(w io.Writer) error { return audit.Export(ctx, anchor, w, time.Time{}) }))
			report, err := audit.Verify(dir, []*x509.Certificate{root})
			if check(t, err); len(report.Hosts) != 2 || !report.Hosts[0].Closed || report.Hosts[0].Records != 6 || !report.Hosts[1].Closed {
				t.Errorf("got %+v", report)
			}
			var got []string
			for event, err := range audit.Search(ctx, anchor, audit.Filter{Type: "test"}) {
				check(t, err)
				got = append(got, event.Message)
			}
			if want := []string{"on a", "on b", "on a"}; !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestBadLocations(t *testing.T) {
	for _, location := range []string{t.TempDir() + "/missing", "file:///tmp", "s3://", "s3://key:hunter2@bucket", "s3://key:hunter2@%"} {
		if _, err := Open(t.Context(), location); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", location, err)
		}
	}
}
