package snapshot

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestLimitOfFiles(t *testing.T) {
	r := newRig(t, Options{})
	for extra, want := range []string{"<nil>", "a snapshot has 1 to 64"} {
		files := state{}
		for i := range 64 + extra {
			files[fmt.Sprint("f", i)] = nil
		}
		if _, err := r.Put(t.Context(), fmt.Sprint("s", extra), r.stage(files), "", Meta{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d files: got %v, want %s", len(files), err, want)
		}
	}
}

func TestLimitOfData(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped under -short: it encodes manifests of 256 MiB")
	}
	gibibyte := &file{chunks: make([]chunk, 1<<30/chunkBytes)}
	for size, want := range map[int]string{260: "<nil>", 265: "limit of 256 MiB"} {
		m := manifest{Files: slices.Repeat([]*file{gibibyte}, size)}
		if _, err := m.encode(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d GiB: got %v, want %s", size, err, want)
		}
	}
}
