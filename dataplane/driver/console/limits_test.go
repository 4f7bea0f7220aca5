package console

import (
	"os"
	"strings"
	"testing"
)

func TestLimitOfWhatIsKept(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	kept, c := strings.Repeat("x", 8<<10), &Console{fifo: r}
	_, err = w.WriteString("y" + kept)
	w.Close()
	if c.LastWords(); err != nil || string(c.tail) != kept {
		t.Errorf("got %d bytes, from %.3q on, and %v", len(c.tail), c.tail, err)
	}
}
