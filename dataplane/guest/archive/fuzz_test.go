package archive_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/dataplane/guest/archive"
)

// tamed points each link at one place that the test watches, and leaves the tree such that any user can remove it.
type tamed struct {
	archive.Sink
	outside string
}

func (s tamed) Add(e archive.Entry) (bool, error) {
	e.Target, e.UID, e.GID, e.Mode, e.Rdev, e.Xattrs = s.outside, uint32(os.Getuid()), uint32(os.Getgid()), e.Mode&unix.S_IFMT|0o700, 0, nil
	return s.Sink.Add(e)
}

func FuzzUnpack(f *testing.F) {
	from, top := f.TempDir(), f.TempDir()
	outside, to := filepath.Join(top, "outside"), filepath.Join(top, "to")
	err := errors.Join(os.Mkdir(outside, 0o755), os.Mkdir(from+"/a", 0o700), os.WriteFile(from+"/a/b", []byte("content"), 0o600),
		os.Link(from+"/a/b", from+"/c"), os.Symlink("a", from+"/b"), os.MkdirAll(from+"/d/e", 0o700), unix.Mkfifo(from+"/f", 0o600))
	var before unix.Stat_t
	if err = errors.Join(err, unix.Stat(outside, &before)); err != nil {
		f.Fatal(err)
	}
	f.Add(pack(f, from))
	f.Fuzz(func(t *testing.T, packed []byte) {
		// Most inputs do not decode, and need no disk to show it.
		if archive.Read(bytes.NewReader(packed), discard{}) != nil {
			return
		}
		_ = archive.Build(to, func(sink archive.Sink) error { return archive.Read(bytes.NewReader(packed), tamed{sink, outside}) }) // any error will do
		var after unix.Stat_t
		err := errors.Join(os.RemoveAll(to), unix.Stat(outside, &after))
		if beside, _ := os.ReadDir(top); err != nil || len(beside) != 1 || after.Ctim != before.Ctim {
			t.Errorf("something outside the tree changed: got %v and %v", beside, err)
		}
	})
}

type discard struct{}

func (discard) Add(archive.Entry) (bool, error) { return true, nil }
func (discard) Content(int64, []byte) error     { return nil }
