package guest_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-sandbox/paddock/api/envd/process"
	"github.com/paddock-sandbox/paddock/dataplane/guest"
)

func TestLimitOfAMessage(t *testing.T) {
	d := serve(t, guest.Config{})
	nobody := &job{pid: 1 << 30}
	overhead := proto.Size(&process.SendInputRequest{Process: nobody.selector(), Input: stdin(strings.Repeat("x", 8<<20))}) - 8<<20
	wantError(t, d.send(nobody, stdin(strings.Repeat("x", 16<<20-overhead))), connect.CodeNotFound, "")
	wantError(t, d.send(nobody, stdin(strings.Repeat("x", 16<<20-overhead+1))), connect.CodeResourceExhausted, "16777216")
}

func TestLimitOfAConditionalUpload(t *testing.T) {
	d := serve(t, guest.Config{})
	d.upload("file", "old").want(t, http.StatusOK, "")
	headers := []string{"Content-Type", "application/octet-stream", "If-Match", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte("old")))}
	d.upload("file", strings.Repeat("x", 4<<20+1), headers...).want(t, http.StatusBadRequest, "at most 4 MiB")
	d.upload("file", strings.Repeat("x", 4<<20), headers...).want(t, http.StatusOK, "")
}
