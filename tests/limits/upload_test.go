package limits

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/builder"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

func TestAnUploadsURL(t *testing.T) {
	h := newHost(t, "max_storage_mb = 1", sandbox.Limits{})
	h.Builder = builder.New(t.Context(), h.Sandboxes, nil, nil)
	h.call("POST /v3/templates", `{"name": "app"}`).want(http.StatusAccepted)
	before := time.Now().Unix()
	link := rig.Must(url.Parse(decode[rest.Upload](h.call("GET /templates/app/files/hash", "").want(http.StatusCreated)).URL))(t)
	query := link.Query()
	if made := rig.Must(strconv.ParseInt(query.Get("expires"), 10, 64))(t) - 3600; made < before || made > time.Now().Unix() {
		t.Errorf("it expires at %s, want in an hour", query.Get("expires"))
	}
	put := func(size int) reply { return h.call("PUT "+link.Path+"?"+query.Encode(), strings.Repeat("x", size)) }
	put(1<<20+1).want(http.StatusRequestEntityTooLarge, "limit of 1 MiB")
	put(1 << 20).want(http.StatusOK)

	// The same URL, as the plane would have signed it an hour and a second ago.
	query.Set("expires", strconv.FormatInt(time.Now().Unix()-1, 10))
	keys := h.Sandboxes.Catalog.Keyring()
	signature := rig.Must(keys.Derive(keys.Version(), "upload URL", fmt.Appendf(nil, "%q %q %q", query.Get("key"), "hash", query.Get("expires"))))(t)
	query.Set("signature", hex.EncodeToString(signature))
	put(1).want(http.StatusUnauthorized, "has expired")
}
