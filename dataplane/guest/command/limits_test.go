package command

import (
	"testing"

	"github.com/paddock-sandbox/paddock/dataplane/guest/output"
)

func TestLimitOfKeptExitCodes(t *testing.T) {
	s, store := &Service{}, output.NewStore(output.LimitsFor(0))
	var all []*command
	for i := range 2049 {
		all = append(all, &command{log: store.NewLog()})
		if s.retire(all[i]); s.finished[0] != all[i/2048] || s.finished[len(s.finished)-1] != all[i] {
			t.Fatalf("after %d commands, %d are kept", i+1, len(s.finished))
		}
	}
}
