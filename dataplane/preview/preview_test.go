package preview

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/keyring"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
)

const console = "https://console.example.com"

var now = time.Unix(1_800_000_000, 0)

func newKeys(tb testing.TB) *keyring.Keyring {
	keys, err := keyring.New(map[int][]byte{1: keyring.NewDataKey()})
	if err != nil {
		tb.Fatal(err)
	}
	return keys
}

func newLink(t *testing.T, keys *keyring.Keyring, path string) Link {
	link, err := New(keys, Scope{Sandbox: "abc", Port: 8000}, path, 60, now)
	if err != nil {
		t.Fatal(err)
	}
	return link
}

// request has the link's cookie, and headers in pairs.
func request(link Link, path string, headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "https://preview.example.com"+path, nil)
	r.Header.Set("Cookie", cookieName+"="+link.token)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

func TestNewRefuses(t *testing.T) {
	keys := newKeys(t)
	want := func(port int, path string, seconds int, text string) {
		t.Helper()
		if _, err := New(keys, Scope{Port: port}, path, seconds, now); refusal.KindOf(err) != refusal.Invalid || !strings.Contains(err.Error(), text) {
			t.Errorf("port %d, path %.40q, %d s: got %v, want %q", port, path, seconds, err, text)
		}
	}
	for _, port := range []int{0, -1, 65536 + 8000, 49983, 49999, 9222, 50005} {
		want(port, "/", 1, "cannot be previewed")
	}
	for _, path := range []string{"", "page", "//example.com", "https://example.com/", "/\t/example.com", "/%zz", "/.paddock/enter", "/%2Epaddock/open"} {
		want(8000, path, 1, "path must be")
	}
	want(8000, "/"+strings.Repeat("é", 400), 1, "2048 bytes")
	want(8000, "/", 0, "from 1 to 86400")
	want(8000, "/", 86401, "from 1 to 86400")
}

func TestATokenIsGoodForOneScopeUntilItExpires(t *testing.T) {
	keys := newKeys(t)
	link := newLink(t, keys, "/")
	if _, err := Admit(keys, link.Scope, request(link, "/"), console, link.Expires.Add(-time.Second)); err != nil {
		t.Error(err)
	}
	if _, err := Admit(keys, link.Scope, request(link, "/"), console, link.Expires); err == nil {
		t.Error("an expired link was admitted")
	}
	if _, err := Admit(newKeys(t), link.Scope, request(link, "/"), console, now); err == nil {
		t.Error("another plane admitted the link")
	}
	for _, scope := range []Scope{{"abd", 0, 8000, link.ID}, {"abc", 2, 8000, link.ID}, {"abc", 0, 8001, link.ID}, newLink(t, keys, "/").Scope} {
		if _, err := Admit(keys, scope, request(link, "/"), console, now); err == nil {
			t.Errorf("the link was admitted for %+v", scope)
		}
	}
}

func TestOnlyItsOwnOriginUsesTheCookie(t *testing.T) {
	keys := newKeys(t)
	link := newLink(t, keys, "/")
	for _, test := range []struct {
		path    string
		headers []string
		want    bool
	}{
		{"/", nil, true},
		{"/", []string{"Sec-Fetch-Site", "none"}, true},
		{"/", []string{"Sec-Fetch-Site", "same-origin", "Origin", "null"}, true},
		{"/", []string{"Origin", "https://preview.example.com"}, true},
		{"/", []string{"Origin", "https://8000-other.example.com"}, false},
		{"/", []string{"Origin", "null"}, false},
		{"/", []string{"Sec-Fetch-Site", "same-site"}, false},
		{"/", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate"}, false},
		{"/worker.js", []string{"Sec-Fetch-Site", "same-origin", "Service-Worker", "script"}, false},
		{enterPath, []string{"Sec-Fetch-Site", "cross-site"}, true},
		{"/admin?token=" + link.token, nil, false},
		{enterPath + "?token=" + link.token, nil, false},
		{"/admin?token=the-apps-own", nil, true},
		{openPath + "?token=" + link.token, nil, true},
		{openPath, nil, false},
		{ownPaths + "other", nil, false},
	} {
		if _, err := Admit(keys, link.Scope, request(link, test.path, test.headers...), console, now); (err == nil) != test.want {
			t.Errorf("%s with %q: got %v, want admitted to be %t", test.path, test.headers, err, test.want)
		}
	}
}

func TestThePathStaysText(t *testing.T) {
	keys := newKeys(t)
	link := newLink(t, keys, `/\example.com?q="><script>`)
	visit, err := Admit(keys, link.Scope, request(link, enterPath, "Sec-Fetch-Dest", "document"), console, now)
	if err != nil {
		t.Fatal(err)
	}
	w := httptest.NewRecorder()
	if !visit.Answer(w) || !strings.Contains(w.Body.String(), `"0;url=/%5Cexample.com?q=&#34;&gt;&lt;script&gt;"`) {
		t.Errorf("got %q", w.Body)
	}
}

func TestTheGuestNeitherSeesNorSetsTheCookie(t *testing.T) {
	visit := Visit{Link: newLink(t, newKeys(t), "/"), console: console}
	sent := request(visit.Link, "/", "Cookie", `a="1 2"; `+cookieName+"=old; b=2", "Referer", visit.URL("example.com")).Header
	if visit.Conceal(sent); len(sent) != 1 || sent.Get("Cookie") != `a="1 2"; b=2` {
		t.Errorf("the guest got %q", sent)
	}
	reply := http.Header{"Set-Cookie": {cookieName + " =x", "a=1", "=" + cookieName + "=x"}, "Nel": {"{}"}}
	if visit.Confine(reply); !slices.Equal(reply["Set-Cookie"], []string{"a=1"}) || reply.Get("Nel") != "" {
		t.Errorf("the browser got %q", reply)
	}
}

func TestAReplyTouchesNoOtherHostsCookies(t *testing.T) {
	reply := http.Header{
		"Set-Cookie":      {"a=1; Domain=example.com; Secure", "domain=2;\tDOMAIN =.example.com;domain=example.com", "b=domain=3; Path=/domain="},
		"Clear-Site-Data": {`"*"`},
	}
	Visit{console: console}.Confine(reply)
	if want := []string{"a=1; Secure", "domain=2", "b=domain=3; Path=/domain="}; !slices.Equal(reply["Set-Cookie"], want) || reply.Get("Clear-Site-Data") != "" {
		t.Errorf("the browser got %q, want only the cookies %q", reply, want)
	}
}

func FuzzLink(f *testing.F) {
	for _, path := range []string{"/", "/a b?c=d#e", `/\example.com`, "/%2f/example.com", "/%2f\xf1", "/%2fexample.com/a b", "a=b; " + cookieName + "=c", "a=b;\tDomain =example.com; Path=/"} {
		f.Add(path)
	}
	keys := newKeys(f)
	f.Fuzz(func(t *testing.T, text string) {
		checkCookies(t, text)
		scope := Scope{Sandbox: "abc", Port: 8000}
		if _, err := open(keys, scope, text, now); err == nil {
			t.Errorf("%q passed for a token", text)
		}
		link, err := New(keys, scope, text, 60, now)
		if err != nil {
			return
		}
		u, err := url.Parse(link.URL("example.com"))
		if err != nil || IDOf(strings.TrimSuffix(u.Host, ".example.com")) != link.ID {
			t.Fatalf("got the URL %v and %v", u, err)
		}
		opened, err := open(keys, link.Scope, u.Query().Get(tokenParam), now)
		if err != nil || opened != link || len(cookieName+link.token) > 4096 {
			t.Errorf("got %+v and %v, want %+v", opened, err, link)
		}
		if link.Path[0] != '/' || strings.HasPrefix(link.Path, "//") || strings.HasPrefix(link.Path, `/\`) || strings.ContainsAny(link.Path, "\t\r\n") {
			t.Errorf("%q leaves the origin", link.Path)
		}
	})
}

// checkCookies holds what passes between a browser and a guest to how net/http reads it.
func checkCookies(t *testing.T, line string) {
	var visit Visit
	visit.token = "the-token"
	request, reply := &http.Request{Header: http.Header{"Cookie": {line}}}, &http.Response{Header: http.Header{"Set-Cookie": {line}}}
	visit.Conceal(request.Header)
	visit.Confine(reply.Header)
	for _, cookie := range append(request.Cookies(), reply.Cookies()...) {
		if cookie.Name == cookieName || cookie.Domain != "" {
			t.Errorf("%q passed as %q", line, cookie)
		}
	}
}
