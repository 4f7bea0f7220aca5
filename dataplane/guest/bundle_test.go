package guest

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/api/guestv1"
)

func TestCABundleIsTheImagesRootsAndTheExtraOnes(t *testing.T) {
	dir := t.TempDir()
	missing, pipe, roots := filepath.Join(dir, "missing"), filepath.Join(dir, "pipe"), filepath.Join(dir, "roots")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(roots, []byte("roots"), 0o600); err != nil {
		t.Fatal(err)
	}
	bundle := caBundle{sources: []string{missing, pipe, roots}}
	for _, step := range []struct {
		change      func() error
		extra, want string
	}{
		{func() error { return nil }, "extra", "roots\nextra"},
		{func() error { return nil }, "other", "roots\nother"},
		{func() error { return os.WriteFile(roots, []byte("more roots"), 0o600) }, "other", "more roots\nother"},
		{func() error { return os.WriteFile(missing, []byte("first"), 0o600) }, "other", "first\nother"},
		{func() error { return os.RemoveAll(dir) }, "other", "\nother"},
	} {
		if err := step.change(); err != nil {
			t.Fatal(err)
		}
		files := bundle.addTo([]*guestv1.File{{Path: guestv1.ExtraCAsFile, Content: []byte(step.extra)}})
		if got := files[len(files)-1]; got.GetPath() != guestv1.CABundleFile || string(got.GetContent()) != step.want {
			t.Errorf("got %s with %q, want %q", got.GetPath(), got.GetContent(), step.want)
		}
	}
	if got := bundle.addTo(nil); got != nil {
		t.Errorf("without extra CAs: got %v, want no file", got)
	}
}
