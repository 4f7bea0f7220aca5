package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/durable"
)

const (
	// shipRetry is the wait after a failure, and shipTimeout the longest that one bundle may take.
	shipRetry   = 5 * time.Second
	shipTimeout = time.Minute

	// Shipped segments stay on the host, where sandboxes' logs are read from, within both of these.
	keepFor   = 7 * 24 * time.Hour
	keepBytes = 1 << 30
)

var errForked = errors.New("the bucket has another log in this host's name: does a copy of its directory run elsewhere? A restart goes on from the bucket's")

func (l *Log) shelf() shelf { return shelf{l.cfg.Bucket, l.cfg.Host} }

func (l *Log) wakeShipper() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// keepShipping ships even an idle log: its checkpoints prove that nothing happened.
func (l *Log) keepShipping(ctx context.Context) {
	for wait := l.cfg.Interval; ; {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		case <-time.After(wait):
		}
		wait = l.cfg.Interval
		if err := l.Flush(ctx); err != nil && ctx.Err() == nil {
			l.cfg.Logger.Error("the audit log is not reaching its bucket", "unshipped_bytes", l.Status().Unshipped, "error", err)
			wait = min(wait, shipRetry)
		}
	}
}

// Flush signs and ships all that has been recorded so far.
func (l *Log) Flush(ctx context.Context) error {
	if l.cfg.Bucket == nil {
		return nil
	}
	select {
	case l.shipping <- struct{}{}:
		defer func() { <-l.shipping }()
	case <-ctx.Done():
		return ctx.Err()
	}
	defer l.prune()
	// The backlog goes first, so that an outage does not cut the log into a segment for each retry.
	l.mu.Lock()
	size := l.size
	if l.open != nil {
		size = l.segments[len(l.segments)-1].first
	}
	l.mu.Unlock()
	if err := l.shipUpTo(ctx, size); err != nil {
		return err
	}
	l.mu.Lock()
	if l.closed && l.shipped.Closed && l.shipped.size == l.size {
		l.mu.Unlock()
		return nil
	} else if !l.closed {
		_, _ = l.settle(), l.admit() // what a full disk holds is shipped all the same
	}
	size, now := l.size, l.clock.next()
	l.cut(now)
	l.mu.Unlock()
	err := l.shipUpTo(ctx, size)
	for err == nil && !l.shipped.Time.Equal(now) {
		err = l.ship(ctx, &segment{first: size, oldest: now, until: now})
	}
	return err
}

func (l *Log) shipUpTo(ctx context.Context, size int64) (err error) {
	for err == nil && l.shipped.size < size {
		err = l.ship(ctx, l.nextToShip())
	}
	return err
}

// nextToShip returns the segment after the last checkpoint, if that has been cut.
func (l *Log) nextToShip() *segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	at, found := slices.BinarySearchFunc(l.segments, l.shipped.size, func(s *segment, first int64) int { return cmp.Compare(s.first, first) })
	if !found || at == len(l.segments)-1 && l.open != nil {
		return nil
	}
	return l.segments[at]
}

// ship adds the next checkpoint to the bucket, or takes account of what has its place there already.
func (l *Log) ship(ctx context.Context, s *segment) error {
	ctx, cancel := context.WithTimeout(ctx, shipTimeout)
	defer cancel()
	c := l.checkpointOf(s)
	signed, err := l.notary.sign(l.cfg.Now(), c.text)
	if err != nil {
		return fmt.Errorf("signing a checkpoint of the audit log: %w", err)
	}
	files, err := l.filesOf(s, c.Number)
	if err != nil {
		return fmt.Errorf("shipping the audit log: %w", err)
	}
	packed, err := pack(append([]file{{fileName(c.host, c.Number, checkpointExt), signed}}, files...), c.Time)
	if err == nil {
		err = l.cfg.Bucket.Create(ctx, fileName(c.host, c.Number, bundleExt), packed)
	}
	if err == nil {
		l.advance(c, signed, s)
	} else if errors.Is(err, fs.ErrExist) { // an earlier try arrived, and its reply did not
		err = l.adoptNext(ctx)
	}
	if err != nil {
		return fmt.Errorf("shipping the audit log: %w", err)
	}
	return nil
}

// lastNumber is the number after which the log goes on in the bucket.
func (l *Log) lastNumber() int64 { return max(l.shipped.Number, l.spoilt) }

func (l *Log) checkpointOf(s *segment) checkpoint {
	last := l.shipped
	grown := last.tree().with(s.leaves)
	c := checkpoint{host: l.cfg.Host, size: grown.size, Edge: grown.edge, Number: l.lastNumber() + 1, Time: s.until, Newest: last.Newest, SteppedBack: last.SteppedBack}
	if c.Time.After(c.Newest) {
		c.Newest = c.Time
	}
	if s.oldest.Before(last.Time) {
		c.SteppedBack = c.Number
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c.Closed, c.Heads = l.closed && len(l.owed) == 0 && c.size == l.size, l.unnamedHeads()
	return c
}

// filesOf reads a segment's files. One that has vanished is left out, for a verifier to name: waiting would stop the log.
func (l *Log) filesOf(s *segment, number int64) (files []file, _ error) {
	if len(s.leaves) == 0 {
		return nil, nil
	}
	add := func(name, path string, limit int64) error {
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			l.cfg.Logger.Error("a file of the audit log was removed before it was shipped", "path", path)
			return nil
		}
		files = append(files, file{name, data[:min(int64(len(data)), limit)]})
		return err
	}
	err := add(fileName(l.cfg.Host, number, recordsExt), s.path(l.cfg.Dir), s.length)
	files = append(files, file{fileName(l.cfg.Host, number, hashesExt), formatHashes(s.leaves)})
	for _, digest := range s.attachments {
		err = errors.Join(err, add(attachmentName(l.cfg.Host, digest), s.attachmentPath(l.cfg.Dir, digest), MaxAttachment))
	}
	return files, err
}

// adoptNext takes the bucket's next checkpoint as shipped, if it agrees with the host's records.
// Garbage in its place cannot be removed, so its number is passed over: records still leave the host, and a verifier names the garbage.
func (l *Log) adoptNext(ctx context.Context) error {
	next, err := l.shelf().list(ctx, l.lastNumber(), 1)
	if err != nil {
		return err
	} else if len(next) == 0 {
		return fmt.Errorf("checkpoint %d: %w", l.lastNumber()+1, fs.ErrNotExist)
	} else if err := l.shelf().fetch(ctx, &next[0]); err != nil {
		return err
	}
	c, err := next[0].checkpoint()
	if errors.Is(err, errDamaged) && !errors.Is(err, errNewer) && next[0].number == l.lastNumber()+1 {
		l.cfg.Logger.Error("the audit log passes over an object in its bucket that is none of its bundles", "error", err)
		l.spoilt = next[0].number
		return nil
	} else if err != nil {
		return err
	}
	s := l.nextToShip()
	if s == nil || c.size == l.shipped.size {
		s = &segment{}
	}
	if c.Number != l.lastNumber()+1 || c.tree().root() != l.shipped.tree().with(s.leaves).root() {
		return errForked
	}
	signed, err := next[0].read(checkpointExt)
	if err == nil {
		l.advance(c, signed, s)
	}
	return err
}

// advance notes that a checkpoint and its segment are in the bucket.
func (l *Log) advance(c checkpoint, signed []byte, s *segment) {
	for _, digest := range s.attachments {
		_ = os.Remove(s.attachmentPath(l.cfg.Dir, digest)) // or else the next start does
	}
	l.unsaved = signed
	l.save()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shipped, l.unshipped = c, l.unshipped-s.weight
	s.leaves, s.attachments = nil, nil
	for _, named := range c.Heads {
		if o := l.others[named.Host]; o != nil {
			o.named = named.Number
		}
	}
}

// prune removes the oldest shipped segments. On a full disk it keeps only the last.
func (l *Log) prune() {
	l.mu.Lock()
	var kept int64
	for _, s := range l.segments {
		kept += s.length
	}
	n, oldest := 0, l.cfg.Now().Add(-keepFor)
	for ; n+1 < len(l.segments) && l.segments[n].first < l.shipped.size; n++ {
		if !l.diskFull && kept-l.unshipped <= keepBytes && l.segments[n+1].after.After(oldest) {
			break
		}
		kept -= l.segments[n].length
	}
	pruned := l.segments[:n]
	l.segments, l.diskFull = l.segments[n:], false
	l.mu.Unlock()
	for _, s := range pruned {
		_ = os.Remove(s.path(l.cfg.Dir)) // or else the next start finds it again
	}
	l.save()
}

func (l *Log) save() {
	if l.unsaved == nil {
		return
	} else if err := durable.WriteFile(filepath.Join(l.cfg.Dir, shippedName), l.unsaved, 0o600); err != nil {
		l.cfg.Logger.Warn("noting what was shipped of the audit log; the next start will ask the bucket", "error", err)
		return
	}
	l.unsaved = nil
}
