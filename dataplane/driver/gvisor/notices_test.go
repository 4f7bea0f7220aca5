package gvisor

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/paddock-sandbox/paddock/api/guestv1"
)

func FuzzNotices(f *testing.F) {
	f.Add(guestv1.NoticeKilled + "\n" + guestv1.NoticeKilled + "\nI1231 Unsupported syscall io_uring_setup(0x1)\nUnsupported syscall rseq(\n")
	aboutCall := regexp.MustCompile(`^a program made the system call \w{1,40} in a way that gVisor does not support$`)
	known := slices.Collect(maps.Values(keeperNotices))
	f.Fuzz(func(t *testing.T, lines string) {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		_, _ = w.WriteString(lines[:min(len(lines), 4<<10)]) // any pipe holds that much
		w.Close()
		synctest.Test(t, func(t *testing.T) { // so that the pause between lines takes no time
			n, said := &notices{fifo: r, out: make(chan string, maxNotices)}, map[string]bool{}
			n.follow()
			for text := range n.out {
				if said[text] || !aboutCall.MatchString(text) && !slices.Contains(known, text) {
					t.Errorf("got %q, which is a repeat or has the guest's own words", text)
				}
				said[text] = true
			}
		})
	})
}
