package server

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-sandbox/paddock/api/envd/process"
	"github.com/paddock-sandbox/paddock/api/interpreter"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
)

// FuzzRequest gives its text to the parser of one part of a request.
func FuzzRequest(f *testing.F) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, "\x0a\x04\x0a\x02ls")
	zipper.Close()
	parsers := []struct {
		check func(*testing.T, string)
		seeds []string
	}{
		{checkCall, []string{"\x0a\x04\x0a\x02ls", "\x00\x00\x00\x00\x02{}", zipped.String()}},
		{checkCell, []string{`{"code":"a","Code":"<b>","env_vars":{"A":"\ud800"},"other":1}`, "\ufeff{}", `{"code":1} x`}},
		{checkTargets, []string{`[{"webSocketDebuggerUrl":"ws://localhost/devtools/a?b","devtoolsFrontendUrl":"x"},1]`, `{"webSocketDebuggerUrl":"@example.net"}`}},
		{checkToken, []string{tokenAfter(catalog.Position{Time: time.UnixMicro(1), ID: "a.b"})}},
		{checkHost, []string{"80-abc.Example.com.:443", "example.com", "a.b.example.com", "[::1]:80"}},
		{checkSigned, []string{"path=/a&username=u&signature_expiration=99999999999&signature=v1_a+b"}},
	}
	for i, parser := range parsers {
		for _, seed := range parser.seeds {
			f.Add(uint8(i), seed)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) { parsers[int(which)%len(parsers)].check(t, text) })
}

func checkCall(t *testing.T, body string) {
	read := func(codec, encoding, body string) (*process.StartRequest, error) {
		call := &process.StartRequest{}
		err := readCall(http.Header{"Content-Type": {"application/" + codec}, "Content-Encoding": {encoding}}, []byte(body), strings.HasPrefix(codec, "connect+"), call)
		if err != nil && refusal.KindOf(err) != refusal.Invalid {
			t.Errorf("got %v, want a refusal", err)
		}
		return call, err
	}
	framed := string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body)))) + body
	for _, codec := range []string{"json", "proto"} {
		want, wantErr := read(codec, "", body)
		if got, err := read("connect+"+codec, "", framed); (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(got, want) {
			t.Errorf("got %v (%v) in a stream, and %v (%v) alone", got, err, want, wantErr)
		}
		if _, err := read("connect+"+codec, "", framed+framed); err == nil {
			t.Error("a second message went unrecorded")
		}
	}
	_, _ = read("connect+proto", "", body)
	_, _ = read("proto", "gzip", body)
}

// checkCell checks that the guest is sent the cell that is recorded, and nothing else.
func checkCell(t *testing.T, body string) {
	r := &http.Request{Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
	cell, err := readCell(httptest.NewRecorder(), r)
	if err != nil {
		if refusal.KindOf(err) == 0 {
			t.Errorf("got %v, want a refusal", err)
		}
		return
	}
	sent, _ := io.ReadAll(r.Body)
	var got interpreter.Cell
	err = unmarshal(sent, &got)
	if len(cell.EnvVars)+len(got.EnvVars) == 0 {
		got.EnvVars = cell.EnvVars
	}
	if err != nil || !reflect.DeepEqual(got, cell) || r.ContentLength != int64(len(sent)) {
		t.Errorf("recorded %+v and sent %s: %v", cell, sent, err)
	}
}

func checkTargets(t *testing.T, body string) {
	const host = "9222-abc.example.com"
	list, err := retarget(strings.NewReader(body), host)
	if err != nil {
		return
	}
	if list[0] != '[' {
		list = slices.Concat([]byte("["), list, []byte("]"))
	}
	var targets []any
	if err := json.Unmarshal(list, &targets); err != nil {
		t.Fatal(err)
	}
	for _, target := range targets {
		fields, _ := target.(map[string]any)
		if given, ok := fields["webSocketDebuggerUrl"]; ok {
			if u, err := url.Parse(given.(string)); err != nil || u.Scheme != "wss" || u.Host != host || u.User != nil {
				t.Errorf("a client would send its token to %q", given)
			}
		}
	}
}

func checkToken(t *testing.T, text string) {
	positions := []catalog.Position{{Time: time.UnixMicro(int64(len(text))), ID: "a" + text}}
	if position, err := parseToken(text); err == nil && text != "" {
		positions = append(positions, position)
	}
	for _, want := range positions {
		if got, err := parseToken(tokenAfter(want)); err != nil || got != want {
			t.Errorf("got %v and %v, want %v", got, err, want)
		}
	}
}

func checkHost(t *testing.T, host string) {
	s := &Server{}
	s.Domains = []string{"example.com", "b.example.com"}
	label, domain, ok := s.splitHost(host)
	if ok && (!slices.Contains(s.Domains, domain) || strings.Contains(label, ".") || !strings.Contains(strings.ToLower(host), strings.TrimPrefix(label+"."+domain, "."))) {
		t.Errorf("got %q and %q", label, domain)
	}
}

func checkSigned(t *testing.T, query string) {
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		if checkSignature(&http.Request{Method: method, URL: &url.URL{RawQuery: query}}, sandbox.Tokens{Daemon: "token"}) == nil {
			t.Errorf("%s was signed without the token", method)
		}
	}
}
