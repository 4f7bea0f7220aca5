package output

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestLimitOfOneCommandsOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := NewStore(LimitsFor(0)).NewLog(), time.Now()
		r, _ := l.NewReader(0) // which takes nothing
		defer r.Close()
		// Output goes a block at a time, once the last 16 MiB are whole without it.
		if l.Append(Stdout, make([]byte, 16<<20+blockSize-1)); l.start != 0 || time.Since(start) != 0 {
			t.Errorf("%d bytes were dropped, after %s on a fake clock", l.start, time.Since(start))
		}
		if l.Append(Stdout, []byte{0}); l.end-l.start != 16<<20 || time.Since(start).Truncate(time.Second) != 5*time.Second {
			t.Errorf("%d bytes are kept, after %s on a fake clock", l.end-l.start, time.Since(start))
		}
	})
}

// TestOldestFinishedGoesFirst goes past a smaller one.
func TestLimitOfAllOutputFollowsTheMemory(t *testing.T) {
	for memoryMB, wantMB := range map[int64]int64{304: 20, 336: 21, 4080: 255, 4112: 256} {
		if got := LimitsFor(memoryMB << 20).Budget; got != wantMB<<20 {
			t.Errorf("with %d MiB: got %d bytes, want %d MiB", memoryMB, got, wantMB)
		}
	}
}
