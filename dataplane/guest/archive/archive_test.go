package archive_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/dataplane/guest/archive"
)

func pack(t testing.TB, dir string) []byte {
	var packed bytes.Buffer
	if err := errors.Join(archive.WriteHeader(&packed, 1), archive.Pack(&packed, dir, 1<<30)); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func unpack(packed []byte, dir string) error {
	return archive.Build(dir, func(sink archive.Sink) error { return archive.Read(bytes.NewReader(packed), sink) })
}

func TestContentSurvivesAndZerosCostNothing(t *testing.T) {
	const page, piece = 4 << 10, 256 << 10
	for _, size := range []int{0, 1, page, page + 1, piece - 1, piece, 3*piece + 5} {
		for _, marks := range [][]int{nil, {0}, {size - 1}, {page - 1, page, 3 * page, piece - 1, piece, 2*piece + page}} {
			want, from, to := make([]byte, size), t.TempDir(), filepath.Join(t.TempDir(), "to")
			for _, at := range marks {
				if at >= 0 && at < size {
					want[at] = 1
				}
			}
			if err := os.WriteFile(from+"/file", want, 0o600); err != nil {
				t.Fatal(err)
			}
			packed := pack(t, from)
			err := unpack(packed, to)
			if got, _ := os.ReadFile(to + "/file"); err != nil || !bytes.Equal(got, want) || len(packed) > (len(marks)+1)*page {
				t.Errorf("%d bytes, marked at %v: packed into %d, and %d came back (%v)", size, marks, len(packed), len(got), err)
			}
		}
	}
}

func TestACutArchiveIsAnError(t *testing.T) {
	from := t.TempDir()
	if err := os.WriteFile(from+"/file", []byte("content"), 0o600); err != nil {
		t.Fatal(err)
	}
	packed := pack(t, from)
	for length := range len(packed) {
		if unpack(packed[:length], filepath.Join(t.TempDir(), "to")) == nil {
			t.Errorf("%d of %d bytes passed for an archive", length, len(packed))
		}
	}
	packed[11]++
	if err := unpack(packed, filepath.Join(t.TempDir(), "to")); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a later version: got %v", err)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAFileThatDodgesTheWalkFailsIt(t *testing.T) {
	dir := t.TempDir()
	err := errors.Join(os.Mkdir(dir+"/a", 0o700), os.WriteFile(dir+"/m", bytes.Repeat([]byte{1}, 1<<20), 0o600), os.Mkdir(dir+"/z", 0o700), os.WriteFile(dir+"/z/file", nil, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	err = archive.Pack(writerFunc(func(p []byte) (int, error) {
		_ = os.Rename(dir+"/z/file", dir+"/a/file") // it works the first time, which is while m is read
		return io.Discard.Write(p)
	}), dir, 1<<30)
	if !errors.Is(err, archive.ErrChanged) {
		t.Errorf("got %v, want %v", err, archive.ErrChanged)
	}
}

func TestNoEntryLeadsOut(t *testing.T) {
	outside := t.TempDir()
	entry := func(depth int, name string, mode uint32) archive.Entry {
		return archive.Entry{Depth: depth, Name: name, Mode: mode | 0o700, UID: uint32(os.Getuid()), GID: uint32(os.Getgid()), Target: outside}
	}
	link := entry(1, "link", unix.S_IFLNK)
	for name, entries := range map[string][]archive.Entry{
		"a path":           {link, entry(1, "link/file", unix.S_IFREG)},
		"the parent":       {entry(1, "..", unix.S_IFDIR)},
		"below a link":     {link, entry(2, "file", unix.S_IFREG)},
		"over a link":      {link, entry(1, "link", unix.S_IFDIR), entry(2, "file", unix.S_IFREG)},
		"a skipped parent": {entry(2, "file", unix.S_IFREG)},
		"a second root":    {entry(0, "", unix.S_IFDIR)},
	} {
		err := archive.Build(filepath.Join(t.TempDir(), "to"), func(sink archive.Sink) error {
			_, err := sink.Add(entry(0, "", unix.S_IFDIR))
			for i := 0; err == nil && i < len(entries); i++ {
				_, err = sink.Add(entries[i])
			}
			return err
		})
		if escaped, _ := os.ReadDir(outside); err == nil || len(escaped) > 0 {
			t.Errorf("%s: got %v, and %v outside", name, err, escaped)
		}
	}
}
