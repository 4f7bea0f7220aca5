package rootfs

import (
	"fmt"
	"strings"
	"testing"
)

func TestLimitsOfFilesAndNames(t *testing.T) {
	for _, tree := range []*Tree{{entries: 1_999_999}, {nameBytes: 128<<20 - 1}} {
		for _, want := range []string{"<nil>", "limit of 2000000 files, or of 128 MiB of names"} {
			if err := tree.count(1); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%d files with %d bytes of names: got %v, want %s", tree.entries, tree.nameBytes, err, want)
			}
		}
	}
}
