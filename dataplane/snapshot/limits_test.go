package snapshot

import (
	"fmt"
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
