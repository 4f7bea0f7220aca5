package archive_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/dataplane/guest/archive"
)

func TestLimitsOfPacking(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	for _, c := range []struct {
		depth, size int
		want        string
	}{{1, 4096, "<nil>"}, {1, 4097, "too large to read"}, {2048, 0, "<nil>"}, {2049, 0, "nest more than 2048 deep"}} {
		if err := errors.Join(root.MkdirAll(strings.Repeat("d/", c.depth), 0o700), root.WriteFile("file", make([]byte, c.size), 0o600)); err != nil {
			t.Fatal(err)
		}
		if err := archive.Pack(io.Discard, dir, 4096); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %.200v", c, err)
		}
	}
}
