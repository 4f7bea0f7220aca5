package guest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/api/guestv1"
)

// runFiles is the set of files that the host keeps in the guest's memory.
type runFiles struct {
	root    *os.Root // no link that the workload plants can lead out of it to the disk
	written map[string]runFile
	bundle  caBundle
}

// runFile is a file as it was asked for, and as it was left.
type runFile struct {
	*guestv1.File
	stamp stamp
}

// A stamp changes whenever its file does. It is zero for one that is missing.
type stamp struct {
	device, inode uint64
	size          int64
	changed       syscall.Timespec
}

func stampOf(info fs.FileInfo, err error) stamp {
	if err != nil {
		return stamp{}
	}
	st := info.Sys().(*syscall.Stat_t)
	return stamp{st.Dev, st.Ino, st.Size, st.Ctim}
}

func openRunFiles(dir string) (*runFiles, error) {
	root, err := os.OpenRoot(dir)
	return &runFiles{root: root, written: map[string]runFile{}, bundle: caBundle{sources: systemBundles}}, err
}

func runFileName(f *guestv1.File) (string, bool) {
	name, ok := strings.CutPrefix(f.GetPath(), guestv1.FilesDir+"/")
	return name, ok && name != "." && fs.ValidPath(name)
}

func checkRunFiles(files []*guestv1.File) error {
	for _, f := range files {
		if _, ok := runFileName(f); !ok {
			return fmt.Errorf("file %q is not a clean path under %s", f.GetPath(), guestv1.FilesDir)
		}
		if f.GetMode() > uint32(fs.ModePerm) {
			return fmt.Errorf("mode %#o of file %q has more than permission bits", f.GetMode(), f.GetPath())
		}
	}
	return nil
}

// replace takes files that have passed checkRunFiles. It leaves alone those that are right already, as most of a template's are.
func (r *runFiles) replace(files []*guestv1.File) error {
	wanted := map[string]*guestv1.File{}
	for _, f := range files {
		name, _ := runFileName(f)
		wanted[name] = f
	}
	for name := range r.written {
		if wanted[name] != nil {
			continue
		}
		if err := r.root.RemoveAll(name); err != nil {
			return err
		}
		delete(r.written, name)
		for dir := path.Dir(name); dir != "." && r.root.Remove(dir) == nil; dir = path.Dir(dir) {
		}
	}
	for name, f := range wanted {
		old := r.written[name]
		if old.stamp != (stamp{}) && old.GetMode() == f.GetMode() && bytes.Equal(old.GetContent(), f.GetContent()) && old.stamp == stampOf(r.root.Lstat(name)) {
			continue
		}
		r.written[name] = runFile{}
		if err := r.write(name, f); err != nil {
			return err
		}
		r.written[name] = runFile{f, stampOf(r.root.Lstat(name))}
	}
	return nil
}

// write renames the file into place, so that a running process never sees half of it.
func (r *runFiles) write(name string, f *guestv1.File) error {
	const staged = ".staged"
	if err := r.root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	err := r.root.WriteFile(staged, f.GetContent(), 0o600)
	if err == nil {
		err = r.root.Chmod(staged, fs.FileMode(cmp.Or(f.GetMode(), 0o644)))
	}
	if err == nil {
		err = r.root.Rename(staged, name)
	}
	if err != nil {
		return errors.Join(err, r.root.RemoveAll(staged))
	}
	return nil
}
