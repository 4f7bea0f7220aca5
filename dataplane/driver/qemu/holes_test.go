package qemu

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/dataplane/netns"
)

func TestForbidHoles(t *testing.T) {
	path, full := t.TempDir()+"/file", bytes.Repeat([]byte{1}, 2*pageSize)
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	_, err = file.Write(full)
	var punching, allocating error
	err = errors.Join(err, netns.OnSpareThread(func() error {
		if err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), forbidHoles()); err != nil { // the first stands in for root
			return err
		}
		punching = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, pageSize)
		allocating = unix.Fallocate(int(file.Fd()), 0, 0, pageSize)
		return nil
	}))
	if err != nil || punching != nil || !errors.Is(allocating, unix.EOPNOTSUPP) {
		t.Errorf("punching gave %v and allocating %v (%v), want success and EOPNOTSUPP", punching, allocating, err)
	}
	if got, err := os.ReadFile(path); !bytes.Equal(got, full) {
		t.Errorf("the file has changed (%v)", err)
	}
}
