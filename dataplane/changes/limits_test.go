package changes

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/dataplane/refusal"
)

func TestLimitOfPaths(t *testing.T) {
	one, _ := io.ReadAll(stream(t, item{name: "new/a", change: "added"}))
	thousand := strings.Repeat(string(one[:len(one)-1024]), 1000) // without the mark of an archive's end
	var parts []io.Reader
	for range 501 {
		parts = append(parts, strings.NewReader(thousand))
	}
	paths := 0
	for _, err := range entries(io.MultiReader(parts...)) {
		if paths++; err != nil && (refusal.KindOf(err) != refusal.TooLarge || !strings.Contains(err.Error(), "limit of 500000 paths")) {
			t.Error(err)
		}
	}
	if paths != 500_001 {
		t.Errorf("it stopped at path %d", paths)
	}
}

func TestLimitsOfText(t *testing.T) {
	file := func(size int) item { return item{name: "new/a", change: "added", content: strings.Repeat("x", size)} }
	diffs := func(items ...item) []Change {
		list, err := List(stream(t, append(items, end)...), true)
		if err != nil {
			t.Fatal(err)
		}
		return list
	}
	large := diffs(file(1<<20), file(1<<20+1))
	if len(large[0].Diff) < 1<<20 || large[1].Diff != "/a is over 1 MiB\n" {
		t.Errorf("got %.80q and %.80q", large[0].Diff, large[1].Diff)
	}
	full := 2<<20 - len(large[0].Diff) // a file whose diff takes 1 MiB
	for extra, want := range []string{"+x\n", "left out: the diff has reached its limit of 16 MiB"} {
		list := diffs(append(slices.Repeat([]item{file(full)}, 15), file(full-1+extra), file(1))...)
		if got := fmt.Sprint(list[16]); !strings.Contains(got, want) {
			t.Errorf("after %d bytes: got %q, want %q", 16<<20-1+extra, got, want)
		}
	}
}
