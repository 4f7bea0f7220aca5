package create

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

func TestAResumeSaysThatTheGuestDaemonFailed(t *testing.T) {
	h := newHost(t, "", sandbox.Limits{})
	row := h.create("default", "base")
	rig.Check(t, h.Sandboxes.Pause(t.Context(), row.Project, row.ID, true))
	rig.Must(h.Driver.Prepare())(t).Broken.Store(true)

	_, _, err := h.Sandboxes.Connect(t.Context(), row.Project, row.ID, 0, true)
	if refusal.CodeOf(err) != "guest_unresponsive" || !strings.Contains(err.Error(), "memory=false") {
		t.Fatalf("got %v, want a refusal that offers the disk", err)
	}
	if guests := h.Driver.Guests(); len(guests) != 0 {
		t.Errorf("these guests are left: %v", guests)
	}
	if _, resumed, err := h.Sandboxes.Connect(t.Context(), row.Project, row.ID, 0, false); err != nil || !resumed {
		t.Errorf("booting its disk: resumed is %t, with the error %v", resumed, err)
	}
}
