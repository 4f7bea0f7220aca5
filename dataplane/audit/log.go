package audit

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	// MaxAttachment is the most content that one event can keep.
	MaxAttachment = 16 << 20
	// DefaultInterval leaves time for several retries within the minute in which a record is shipped.
	DefaultInterval = 30 * time.Second
	// DefaultMaxUnshipped is what a host holds for a bucket that is down, before it refuses to record.
	DefaultMaxUnshipped = 512 << 20

	// closeTimeout keeps a bucket that is down from holding up a daemon that is stopping.
	closeTimeout = 15 * time.Second
)

// The reasons, besides the disk's own, for which nothing can be recorded.
var (
	ErrBacklog = errors.New("too much of the audit log has not reached its bucket")
	ErrClosed  = errors.New("the audit log is closed")
)

// Config describes a host's log.
type Config struct {
	// Dir holds the records until they are shipped, and for some days after.
	Dir  string
	Host string
	// Bucket is shared by the plane's hosts. Without one, nothing is signed or shipped.
	Bucket Bucket
	// Certify is the host's pki.Issuer.IssueAudit.
	Certify func(now time.Time) (*tls.Certificate, error)

	// The rest are optional.
	Interval     time.Duration
	MaxUnshipped int64
	Now          func() time.Time
	Logger       hclog.Logger
}

// Log is a host's log. It is safe for concurrent use.
type Log struct {
	// Observe, if set before the first event, sees each one that is given to the log, even if it cannot be written.
	Observe func(Event)

	cfg    Config
	notary notary
	stop   context.CancelFunc
	tasks  sync.WaitGroup
	// shipping holds a token while someone ships, and wake one when there is reason to.
	shipping, wake chan struct{}
	// unsaved is a shipped checkpoint that the disk would not take. It belongs to the holder of the shipping token.
	unsaved []byte
	// spoilt is the latest number that the log passed over, since the bucket has garbage in its place. It is that holder's too.
	spoilt int64

	mu       sync.Mutex
	segments []*segment // those on the disk, oldest first
	open     *os.File   // the last of them, until it is cut
	syncing  bool
	size     int64     // in records
	lastTime time.Time // of the last record
	clock    clock
	closed   bool
	// owed are the log's own events, which it writes before it takes another.
	owed     []Event
	refused  int
	diskFull bool // since the last pruning
	// shipped is the last checkpoint that is known to be in the bucket. Changing it takes the shipping token too.
	shipped   checkpoint
	unshipped int64 // in bytes
	others    map[string]*other
}

// Open returns a log in dir that is never signed or shipped.
func Open(dir string) (*Log, error) {
	return Start(context.Background(), Config{Dir: dir, Host: "local"})
}

// Start continues the log in the directory, or in the bucket if that is ahead, and ships it until ctx ends or Close is called.
func Start(ctx context.Context, cfg Config) (*Log, error) {
	if !hostPattern.MatchString(cfg.Host) {
		return nil, fmt.Errorf("opening the audit log: %q is not a host's ID", cfg.Host)
	}
	cfg.Interval, cfg.MaxUnshipped = cmp.Or(cfg.Interval, DefaultInterval), cmp.Or(cfg.MaxUnshipped, DefaultMaxUnshipped)
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	if cfg.Logger == nil {
		cfg.Logger = hclog.NewNullLogger()
	}
	l := &Log{cfg: cfg, notary: notary{certify: cfg.Certify}, shipping: make(chan struct{}, 1), wake: make(chan struct{}, 1), others: map[string]*other{}}
	if err := l.recover(ctx); err != nil {
		return nil, fmt.Errorf("opening the audit log: %w", err)
	}
	ctx, l.stop = context.WithCancel(ctx)
	if cfg.Bucket != nil {
		l.tasks.Go(func() { l.keepShipping(ctx) })
		l.tasks.Go(func() { l.keepWitnessing(ctx) })
	}
	return l, nil
}

// Record appends an event, with its place, the time and the context's actor. Once it returns nil, the event survives
// the daemon's death. After an error, the action that the event describes must not happen.
func (l *Log) Record(ctx context.Context, event Event) error {
	event.Attachment = nil
	return l.record(ctx, event, "")
}

// RecordWith is Record for an event with content, which is shipped, exported and verified with it.
func (l *Log) RecordWith(ctx context.Context, event Event, mediaType string, content []byte) error {
	if len(content) > MaxAttachment {
		return fmt.Errorf("recording an event: an attachment of %d bytes is over the limit of %d", len(content), MaxAttachment)
	}
	staged, err := writeTemporary(l.cfg.Dir, content)
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.refuse(err)
	}
	defer os.Remove(staged)
	event.Attachment = &Attachment{SHA256: digestOf(content), Size: int64(len(content)), MediaType: mediaType}
	return l.record(ctx, event, staged)
}

func (l *Log) record(ctx context.Context, event Event, staged string) error {
	if l.Observe != nil {
		l.Observe(event)
	}
	event.Actor = ActorOf(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.admit()
	if err == nil {
		err = l.append(event, staged)
	}
	if err != nil {
		return l.refuse(err)
	}
	return nil
}

// refuse counts an event that was not recorded, so that the log can tell of it later.
func (l *Log) refuse(cause error) error {
	if l.refused++; errors.Is(cause, syscall.ENOSPC) && !l.diskFull {
		l.diskFull = true
		l.wakeShipper()
	}
	return fmt.Errorf("recording an event: %w", cause)
}

// Err returns why Record would fail now, as far as that is known without an event to write.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.admit()
}

func (l *Log) admit() error {
	if l.closed {
		return ErrClosed
	} else if l.cfg.Bucket != nil && l.unshipped >= l.cfg.MaxUnshipped {
		return fmt.Errorf("%w: the limit is %d bytes", ErrBacklog, l.cfg.MaxUnshipped)
	}
	if err := l.settle(); err != nil || l.refused == 0 {
		return err
	}
	count := strconv.Itoa(l.refused)
	err := l.append(Event{Type: typeRefused, Message: count + " events could not be recorded", Warning: true, Detail: map[string]string{"count": count}}, "")
	if err == nil {
		l.refused = 0
	}
	return err
}

// settle reads the clock and writes what is owed.
func (l *Log) settle() error {
	if step := l.clock.read(l.cfg.Now()); step != 0 {
		if step < 0 {
			l.cut(l.clock.beforeStep) // times rise within a segment
		}
		l.owed = append(l.owed, Event{
			Type: typeClockStepped, Message: "the host's clock stepped by " + step.String(), Warning: true, Detail: map[string]string{"step": step.String()},
		})
	}
	for ; len(l.owed) > 0; l.owed = l.owed[1:] {
		if err := l.append(l.owed[0], ""); err != nil {
			return err
		}
	}
	return nil
}

// Status is how far a log has got.
type Status struct {
	Host    string
	Records int64
	// Unshipped is in bytes, with attachments.
	Unshipped int64
	// Proven is the time of the last checkpoint in the bucket.
	Proven time.Time
}

// Status returns the log's.
func (l *Log) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Status{Host: l.cfg.Host, Records: l.size, Unshipped: l.unshipped, Proven: l.shipped.Time}
}

// Close records that the log ends here, and ships it. What cannot be shipped waits on the disk for the next start.
func (l *Log) Close() error {
	l.stop()
	l.tasks.Wait()
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return nil
	}
	_ = l.admit() // it tells of refusals, if it can
	l.owed, l.closed = append(l.owed, Event{Type: typeClosed, Message: "the log was closed"}), true
	err := l.settle()
	if l.open != nil {
		err = errors.Join(err, l.open.Sync())
	}
	l.cut(l.lastTime)
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err = errors.Join(err, l.Flush(ctx)); err != nil {
		return fmt.Errorf("closing the audit log in %s: %w", l.cfg.Dir, err)
	}
	return nil
}
