package console

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Package tests/consoleapi tests the routes, through a real plane.

func TestOnlyReadingIsOpenToViewers(t *testing.T) {
	c := &Console{}
	for _, route := range append(c.routes(), c.restRoutes()...) {
		if !strings.HasPrefix(route.pattern, "GET ") && route.role < policy.Operator {
			t.Errorf("a viewer may %s", route.pattern)
		} else if route.shared && (route.role != policy.Viewer || !strings.Contains(route.pattern, "/sandboxes/{id}")) {
			t.Errorf("a link opens %s", route.pattern)
		}
	}
}

func TestClaims(t *testing.T) {
	settings := policy.Console{ClientID: "paddock", NameClaim: "email", GroupsClaim: "groups"}
	for _, c := range []struct {
		claims    claims
		audiences int
		want      string
	}{
		{claims{"email": "a@example.com", "groups": []any{"x", 7, "y"}}, 1, "a@example.com [x y]"},
		{claims{"email": "a@example.com", "groups": "x", "email_verified": "true"}, 1, "a@example.com [x]"},
		{claims{"email": "a@example.com", "azp": "paddock"}, 2, "a@example.com []"},
		{claims{"email": "a@example.com"}, 2, "another client"},
		{claims{"email": "a@example.com", "azp": []any{"paddock"}}, 1, "another client"},
		{claims{"email": "a@example.com", "email_verified": "false"}, 1, "has not verified"},
		{claims{"email": "a\u202e@example.com"}, 1, "no printable name"},
		{claims{"email": 7}, 1, "no printable name"},
		{claims{"email": "admin"}, 1, "admin key"},
		{claims{"email": "link:x"}, 1, "for links"},
	} {
		holder, err := c.claims.holder(settings, c.audiences)
		got := fmt.Sprint(holder.Name, " ", holder.Groups)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || err != nil && strings.Contains(c.want, "@") {
			t.Errorf("%v: got %q, want %q", c.claims, got, c.want)
		}
	}
}

func TestAProviderIsNotCalledInTheClear(t *testing.T) {
	for endpoint, allowed := range map[string]bool{
		"https://login.example.com/token": true, "http://127.0.0.1:8000/token": true, "http://login.example.com/token": false, "javascript:alert(1)": false, "": false,
	} {
		if err := checkEndpoint(endpoint); (err == nil) != allowed {
			t.Errorf("%q: got %v", endpoint, err)
		}
	}
}

func TestAHostCannotAddToThePolicyOfAPage(t *testing.T) {
	if err := checkHost("console.example.com:1;script-src"); err == nil {
		t.Error("it was taken")
	}
	if got := pagePolicyFor("console.example.com:8443"); !strings.Contains(got, " wss://console.example.com:8443; frame-src https://*.example.com:8443;") {
		t.Errorf("got %s", got)
	}
}

func TestAGuestCannotEndASignIn(t *testing.T) {
	for _, err := range []error{&rest.Error{Code: http.StatusUnauthorized, ErrorCode: new("session_expired")}, connect.NewError(connect.CodeUnauthenticated, errors.New("sign in"))} {
		if got := guestError(err); refusal.KindOf(got) != refusal.Unavailable || refusal.CodeOf(got) != "" {
			t.Errorf("%v became %#v", err, got)
		}
	}
}

func TestAFloodOfDenialsKeepsTheLatest(t *testing.T) {
	denials, truncated, err := sumDenials(func(yield func(audit.Event, error) bool) {
		for i := range 5 * maxDenials {
			for name, verdict := range map[string]string{fmt.Sprint(i, ".example.com"): "denied", "again.example.com": "denied", "down.example.com": "failed"} {
				yield(audit.Event{Time: time.Unix(int64(i), 0), Sandbox: fmt.Sprint(i), Detail: map[string]string{"name": name, "port": "22", "verdict": verdict}}, nil)
			}
		}
	})
	if err != nil || !truncated || len(denials) != maxDenials {
		t.Fatalf("got %d, %t, %v", len(denials), truncated, err)
	}
	if d := denials[1]; denials[0].Name != "2499.example.com" || d.Name != "again.example.com" || d.Count != 5*maxDenials || d.Port != 22 || len(d.Sandboxes) != maxDeniedExamples {
		t.Errorf("the first two are %+v and %+v", denials[0], d)
	}
}

func TestAProjectListsFewDirectoriesAtOnce(t *testing.T) {
	var l listings
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	var read func(depth int) error
	read = func(depth int) error {
		if depth < maxListings {
			return l.inTurn(t.Context(), "busy", func() error { return read(depth + 1) })
		} else if err := l.inTurn(t.Context(), "other", func() error { return nil }); err != nil {
			t.Errorf("another project: %v", err)
		}
		return l.inTurn(brief, "busy", func() error { return errors.New("it had a turn") })
	}
	for range 2 { // the first time must give its slots back
		if err := read(0); refusal.KindOf(err) != refusal.Unavailable {
			t.Errorf("past the limit: got %v", err)
		}
	}
}

const socketTable = `  sl  local_address rem_address   st tx_queue rx_queue
   0: 0100007F:1F90 00000000:0000 0A 00000000:00000000
   1: 0100007F:0BB8 00000000:0000 0A 00000000:00000000
   2: 00000000000000000000000000000000:0BB8 00000000000000000000000000000000:0000 0A 00000000:00000000
   3: 00000000000000000000000001000000:1435 00000000000000000000000000000000:0000 0A 00000000:00000000
   4: 0100007F:D431 0100007F:1F90 01 00000000:00000000
   5: 0100:0016 0:0 0A
   6: 0100007F:10000 0:0 0A
`

func TestReadListeners(t *testing.T) {
	listening := map[uint16]bool{}
	readListeners(strings.NewReader(socketTable), listening)
	if got, want := fmt.Sprint(listening), "map[3000:false 5173:true 8080:true]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// FuzzText reads its text as a guest's sockets, as a terminal's output and as a page's cursor.
func FuzzText(f *testing.F) {
	for _, seed := range []string{socketTable, `{"version":2}` + "\n" + `[0.5,"o","a"]` + "\n" + `[1,"r","80x24"]`, "1790000000000000.abc"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if got := flatten(text); !utf8.Valid(got) {
			t.Errorf("got the output %q", got)
		}
		event, _ := json.Marshal([]any{0.5, "o", string(text)})
		if got := flatten(append([]byte(`[0,"r","80x24"]`+"\n"), event...)); utf8.Valid(text) && !bytes.Equal(got, text) {
			t.Errorf("got the output %q", got)
		}
		c := &call{Request: &http.Request{URL: &url.URL{RawQuery: "next=" + url.QueryEscape(string(text))}}}
		if page, err := c.page(); err == nil && (page.After.ID == "") != (len(text) == 0) {
			t.Errorf("got the page %+v", page)
		}
		listening := map[uint16]bool{}
		readListeners(bytes.NewReader(text), listening)
		if _, zero := listening[0]; zero || len(listening) > bytes.Count(text, []byte(listenState)) {
			t.Errorf("got %v", listening)
		}
	})
}

func TestFlatten(t *testing.T) {
	const recording = `{"version":2,"width":80,"height":24}` + "\n" + `[0,"o","a\r\n"]` + "\n" + `[1,"r","90x30"]` + "\n" + `[2,"o","\u001b[1mb"]` + "\n" + `[3,"o","cu`
	if got := string(flatten([]byte(recording))); got != "a\r\n\x1b[1mb" {
		t.Errorf("got %q", got)
	}
}
