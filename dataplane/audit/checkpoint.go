package audit

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

// A checkpoint is a signed note of four lines: origin and the host, the tree's size, its root hash, and JSON.
const (
	originPrefix = "paddock-audit/v"
	origin       = originPrefix + "1/"
)

var errNewer = errors.New("newer than this release")

// checkpoint states what a host's log held at some time. Its segment is the records since the one before.
type checkpoint struct {
	host string
	size int64

	// Number counts the log's checkpoints, from 1.
	Number int64 `json:"number"`
	// Time is when the log held exactly these records.
	Time time.Time `json:"time"`
	// Newest is the latest Time so far. Unlike Time it never falls, so a log can be bisected by it.
	Newest time.Time `json:"newest"`
	// SteppedBack is the number of the latest checkpoint before whose segment the clock went back.
	SteppedBack int64 `json:"stepped_back,omitempty"`
	// Closed says that the daemon stopped in good order here.
	Closed bool `json:"closed,omitempty"`
	// Edge lets the log be continued, or verified, from here without the earlier records.
	Edge []tlog.Hash `json:"edge"`
	// Heads has the other hosts' latest checkpoints, where they have changed since this log last named them.
	Heads []head `json:"heads,omitempty"`
	signer
}

// head names a checkpoint.
type head struct {
	Host   string    `json:"host"`
	Number int64     `json:"number"`
	Root   tlog.Hash `json:"root"`
	Time   time.Time `json:"time"`
}

func (c checkpoint) tree() tree { return tree{size: c.size, edge: c.Edge} }

func (c checkpoint) head() head {
	return head{Host: c.host, Number: c.Number, Root: c.tree().root(), Time: c.Time}
}

func (c checkpoint) text(by signer) string {
	c.signer = by
	rest, _ := json.Marshal(c) // it fails only after the year 9999, when no root is valid
	return fmt.Sprintf("%s%s\n%d\n%s\n%s\n", origin, c.host, c.size, c.tree().root(), rest)
}

// parseCheckpoint reads a host's checkpoint and checks its signature, but not who vouches for the certificate.
func parseCheckpoint(data []byte, host string) (c checkpoint, cert *x509.Certificate, err error) {
	if err := resaved(data); err != nil {
		return c, nil, err
	}
	lines := strings.SplitN(string(data), "\n", 5)
	if version, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(lines[0], originPrefix), "/"+host)); version > 1 {
		return c, nil, fmt.Errorf("its format, %.40q, is %w", lines[0], errNewer)
	} else if len(lines) < 5 || !strings.HasPrefix(lines[0], origin) || json.Unmarshal([]byte(lines[3]), &c) != nil {
		return c, nil, errors.New("it is cut short or garbled")
	}
	if cert, err = c.check(data); err != nil {
		return c, nil, err
	}
	c.host = strings.TrimPrefix(lines[0], origin)
	if c.host != host || cert.Subject.CommonName != host {
		return c, nil, fmt.Errorf("it is of the log of %q and signed by %q, not %s", c.host, cert.Subject.CommonName, host)
	}
	c.size, err = strconv.ParseInt(lines[1], 10, 64)
	if err != nil || c.Number < 1 || !c.tree().valid() || c.tree().root().String() != lines[2] {
		return c, nil, errors.New("its size, root and edge disagree")
	}
	for _, named := range c.Heads {
		if !hostPattern.MatchString(named.Host) || named.Number < 1 {
			return c, nil, fmt.Errorf("it names checkpoint %d of %.80q, which cannot exist", named.Number, named.Host)
		}
	}
	return c, cert, nil
}
