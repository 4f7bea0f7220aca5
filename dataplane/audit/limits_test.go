package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLimitsOfARecordAndASegment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := must(Open(t.TempDir()))(t)
		defer l.Close()
		// record writes one whose line has that many bytes. A whole second keeps its time at one length.
		record := func(size int) error {
			time.Sleep(time.Second)
			line := must(json.Marshal(Event{Version: Version, Host: l.cfg.Host, Index: l.size, Time: time.Now().UTC(), Message: "x"}))(t)
			return l.Record(t.Context(), Event{Message: strings.Repeat("x", size-len(line))})
		}
		for range 7 {
			check(t, record(1<<20))
		}
		const last = 500
		if check(t, record(1<<20-last-int(l.segments[0].weight-7<<20))); l.open == nil {
			t.Error("the segment ended short of 8 MiB")
		}
		if check(t, record(last)); l.open != nil {
			t.Error("the segment goes on past 8 MiB")
		}
		for want, err := range map[string]error{
			"1048577 bytes is over the limit of 1048576":   record(1<<20 + 1),
			"16777217 bytes is over the limit of 16777216": l.RecordWith(t.Context(), Event{}, "text/plain", make([]byte, 16<<20+1)),
		} {
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	})
}

func TestLimitsOfShipping(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlane(t)
		l := must(Start(t.Context(), p.configOf("a")))(t)
		defer l.Close()
		wantShipped := func(after time.Duration) {
			t.Helper()
			for i, pause := range []time.Duration{after - 1, 1} {
				time.Sleep(pause)
				if synctest.Wait(); (l.Status().Unshipped == 0) != (i == 1) {
					t.Errorf("about %s later on a fake clock: %+v", after, l.Status())
				}
			}
		}
		p.record(l, "one")
		wantShipped(30 * time.Second)
		p.record(l, "two")
		p.bucket.down.Store(true)
		time.Sleep(30 * time.Second)
		synctest.Wait()
		p.bucket.down.Store(false)
		wantShipped(5 * time.Second)
	})
}

func TestLimitsOfShippedSegments(t *testing.T) {
	for what, age := range map[string]func(l *Log, extra int64){
		"7 days": func(l *Log, extra int64) {
			l.segments[1].after = time.Now().Add(-7*24*time.Hour + 1 - time.Duration(extra))
		},
		"1 GiB": func(l *Log, extra int64) { l.segments[0].length = 1<<30 - l.segments[1].length + extra },
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newPlane(t)
			l := p.start("a")
			p.ship(l, "one")
			p.ship(l, "two")
			for extra, want := range []int{2, 1} {
				age(l, int64(extra))
				if l.prune(); len(l.segments) != want {
					t.Fatalf("%d past %s: %d segments are on the host, want %d", extra, what, len(l.segments), want)
				}
			}
		})
	}
}

func TestLimitOfAClockStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for by, want := range map[time.Duration]bool{2000: false, 2001: true, -2000: false, -2001: true} {
			var c clock
			c.read(time.Now())
			c.next()
			if step := c.read(time.Now().Add(by * time.Millisecond)); (step != 0) != want {
				t.Errorf("a change of %d ms is a step of %s", by, step)
			}
		}
	})
}

// hangingBucket takes nothing more once it hangs.
type hangingBucket struct {
	Bucket
	hangs bool
}

func (b *hangingBucket) Create(ctx context.Context, key string, data []byte) error {
	if b.hangs {
		<-ctx.Done()
		return ctx.Err()
	}
	return b.Bucket.Create(ctx, key, data)
}

func TestLimitOfShippingAtAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := newPlane(t).configOf("a")
		bucket := &hangingBucket{Bucket: cfg.Bucket}
		cfg.Bucket = bucket
		l, start := must(Start(t.Context(), cfg))(t), time.Now()
		synctest.Wait()
		bucket.hangs = true
		if err := l.Close(); err == nil || time.Since(start) != 15*time.Second {
			t.Errorf("got %v after %s on a fake clock", err, time.Since(start))
		}
	})
}
