// Package preview makes and checks the links that open one private port of one sandbox in a browser.
//
// A link is stored nowhere: its token is sealed for its sandbox, port and ID, so any host can check it. Each link has
// a host name, and so an origin, of its own. Opening it trades the token in the URL for a cookie that scripts cannot
// read and that the guest is never sent.
package preview

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/keyring"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	// DefaultSeconds is how long a link lasts unless its maker says.
	DefaultSeconds = 3600
	maxSeconds     = 24 * 3600
	// maxPath keeps the token, which holds the path, within the 4 KiB of a cookie.
	maxPath = 2048
)

// Scope is what a token is good for.
type Scope struct {
	Sandbox string
	// Holds counts the sandbox's quarantines and releases, so that one ends its links for good.
	Holds int64
	Port  int
	ID    string
}

// place has the version of the token's format.
func (s Scope) place() string {
	return fmt.Sprintf("preview v1 %s %d %d %s", s.Sandbox, s.Holds, s.Port, s.ID)
}

// Link is a preview link.
type Link struct {
	Scope
	// Path is where the link leads, with any query.
	Path    string
	Expires time.Time
	token   string
}

// New makes a link, and gives its scope an ID.
func New(keys *keyring.Keyring, scope Scope, path string, seconds int, now time.Time) (Link, error) {
	if !policy.PortMayBePreviewed(scope.Port) {
		return Link{}, refusal.Invalid.Errorf("port %d cannot be previewed: choose one from 1 to 65535 that is not the daemon's, the interpreter's, CDP's or MCP's", scope.Port)
	}
	if seconds < 1 || seconds > maxSeconds {
		return Link{}, refusal.Invalid.Errorf("expiresIn is %d: it must be from 1 to %d seconds", seconds, maxSeconds)
	}
	path, err := cleanPath(path)
	if err != nil {
		return Link{}, err
	}
	scope.ID = "pv" + strings.ToLower(rand.Text()[:16])
	link := Link{Scope: scope, Path: path, Expires: time.Unix(now.Unix()+int64(seconds), 0).UTC()}
	link.token = base64.RawURLEncoding.EncodeToString(keys.Seal(scope.place(), fmt.Appendf(nil, "%d %s", link.Expires.Unix(), path)))
	return link, nil
}

// cleanPath refuses what a browser would take for another origin.
func cleanPath(path string) (string, error) {
	u, err := url.Parse(path)
	// String may undo an escape, so that /%2f becomes two slashes.
	if err != nil || !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") || strings.HasPrefix(u.String(), "//") || strings.HasPrefix(u.Path, ownPaths) {
		return "", refusal.Invalid.Errorf("path must be a URL's path, which starts with one slash and not with %s", ownPaths)
	}
	if path = u.String(); len(path) > maxPath {
		return "", refusal.Invalid.Errorf("path is past the limit of %d bytes", maxPath)
	}
	return path, nil
}

// URL is the link as it is handed out, under one of the plane's domains.
func (l Link) URL(domain string) string {
	return fmt.Sprintf("https://%d-%s-%s.%s%s?%s=%s", l.Port, l.Sandbox, l.ID, domain, openPath, tokenParam, l.token)
}

var labelForm = regexp.MustCompile(`^\d+-[a-z0-9]+-(pv[a-z2-7]{16})$`)

// IDOf returns the ID in the first label of a link's host name, or "" if the label is no link's.
func IDOf(label string) string {
	if match := labelForm.FindStringSubmatch(label); match != nil {
		return match[1]
	}
	return ""
}

var errInvalid = refusal.Forbidden.Errorf("this preview needs its whole link, and a browser that keeps cookies; a link also ends when it expires or its sandbox is quarantined")

func open(keys *keyring.Keyring, scope Scope, token string, now time.Time) (Link, error) {
	sealed, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || !policy.PortMayBePreviewed(scope.Port) {
		return Link{}, errInvalid
	}
	content, err := keys.Open(scope.place(), sealed)
	if err != nil {
		return Link{}, errInvalid
	}
	expiry, path, _ := strings.Cut(string(content), " ")
	seconds, _ := strconv.ParseInt(expiry, 10, 64) // zero has expired
	link := Link{Scope: scope, Path: path, Expires: time.Unix(seconds, 0).UTC(), token: token}
	if !now.Before(link.Expires) {
		return Link{}, refusal.Forbidden.Errorf("this preview link expired at %s: ask for a new one", link.Expires.Format(time.RFC3339))
	}
	return link, nil
}
