package audit

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

func wantNotes(tb testing.TB, got []string, want ...string) {
	tb.Helper()
	if !slices.Equal(got, want) {
		tb.Fatalf("got %.40q, want %.40q", got, want)
	}
}

func TestTreeIsTlogs(t *testing.T) {
	var ours tree
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, index := range indexes {
			hashes = append(hashes, stored[index])
		}
		return hashes, nil
	})
	for n := range int64(300) {
		if want := must(tlog.TreeHash(n, reader))(t); !ours.valid() || ours.root() != want {
			t.Fatalf("with %d leaves got %v, want %v", n, ours.root(), want)
		}
		record := fmt.Append(nil, n)
		stored = append(stored, must(tlog.StoredHashes(n, record, reader))(t)...)
		ours = ours.with([]tlog.Hash{tlog.RecordHash(record)})
	}
}

func TestRestart(t *testing.T) {
	p := newPlane(t)
	first := p.start("a")
	p.ship(first, "one\n{\"sandbox\":\"b\"}")
	p.record(first, "two")
	check(t, first.Close())
	if err := first.Record(t.Context(), Event{}); !errors.Is(err, ErrClosed) {
		t.Errorf("after Close got %v", err)
	}
	if report := must(Verify(p.copyBucket(), p.roots))(t); !report.Hosts[0].Closed || report.Signer != "" {
		t.Errorf("got %+v, want a closed log and no signer", report)
	}
	second := p.start("a")
	p.record(second, "three")
	before := time.Now()
	report, got := p.proven(second)
	wantNotes(t, got, "one\n{\"sandbox\":\"b\"}", "two", "three")
	wantNotes(t, notes(t, second.Events(Filter{})), got...)
	if host := report.Hosts[0]; host.Closed || len(host.Unclosed) > 0 || host.Records != 6 || host.Until.Before(before) || report.Signer != "a" {
		t.Errorf("got %+v, want 6 records of an open log, proven up to the export", report)
	}
}

func TestCrashWithATornLine(t *testing.T) {
	p := newPlane(t)
	first := p.start("a")
	p.ship(first, "shipped")
	check(t, first.RecordWith(t.Context(), Event{Type: "test.note", Message: "not shipped"}, "text/plain", []byte("output")))
	must(first.open.WriteAt([]byte(`{"v":1,"mess`), first.segments[1].length))(t)
	second := p.start("a")
	p.record(second, "after")
	report, got := p.proven(second)
	wantNotes(t, got, "shipped", "not shipped", "after")
	opened := collect(t, second.Events(Filter{Type: typeOpened}))
	if len(report.Hosts[0].Unclosed) != 1 || opened[1].Detail["torn_bytes"] != "12" {
		t.Errorf("got %+v and %+v, want the crash and the torn line told", report, opened)
	}
}

func TestDamageOnTheHost(t *testing.T) {
	edit := func(l *Log, old, edited string) {
		path := l.segments[len(l.segments)-1].path(l.cfg.Dir)
		check(t, os.WriteFile(path, bytes.Replace(must(os.ReadFile(path))(t), []byte(old), []byte(edited), 1), 0o600))
	}
	t.Run("while it runs, is shipped for the verifier to name", func(t *testing.T) {
		p := newPlane(t)
		l := p.start("a")
		p.record(l, "one", "two")
		edit(l, "two", "owt")
		_, err := Verify(p.export(l), p.roots)
		if line := wantProblem(t, err, Edited, "a/000000000001.jsonl"); line != 3 {
			t.Errorf("got %v, want line 3", err)
		}
	})
	t.Run("while it is down, is set aside with what follows", func(t *testing.T) {
		p := newPlane(t)
		l := p.start("a")
		p.record(l, "one", "two", "three")
		edit(l, `"two"`, "\x00\x00\x00\x00\x00")
		l = p.start("a")
		_, got := p.proven(l)
		wantNotes(t, got, "one")
		aside := collect(t, l.Events(Filter{Type: typeSetAside}))[0]
		if kept := must(os.ReadFile(filepath.Join(p.export(l), attachmentName("a", aside.Attachment.SHA256))))(t); !bytes.Contains(kept, []byte("three")) {
			t.Errorf("got %q attached, want the later record", kept)
		}
	})
}

func TestLostReplies(t *testing.T) {
	for _, restart := range []bool{false, true} {
		p := newPlane(t)
		l := p.start("a")
		p.ship(l, "one")
		for _, messages := range [][]string{nil, {"two"}} { // an empty checkpoint, then one with records
			p.record(l, messages...)
			p.bucket.mute.Store(true)
			if err := l.Flush(t.Context()); !errors.Is(err, errDown) {
				t.Fatalf("got %v", err)
			}
			if p.bucket.mute.Store(false); restart {
				l = p.start("a")
			}
			p.ship(l, "more")
		}
		_, got := p.proven(l)
		wantNotes(t, got, "one", "more", "two", "more")
	}
}

func TestLostOrRestoredDirectory(t *testing.T) {
	p := newPlane(t)
	l, backup := p.start("a"), t.TempDir()
	p.ship(l, "one")
	p.record(l, "two")
	check(t, os.CopyFS(backup, os.DirFS(l.cfg.Dir)))
	p.ship(l, "three")

	check(t, os.RemoveAll(l.cfg.Dir))
	l = p.start("a")
	p.ship(l, "four")

	check(t, errors.Join(os.RemoveAll(l.cfg.Dir), os.CopyFS(l.cfg.Dir, os.DirFS(backup))))
	l = p.start("a")
	p.record(l, "five")
	_, got := p.proven(l)
	wantNotes(t, got, "one", "two", "three", "four", "five")
	wantNotes(t, notes(t, l.Events(Filter{})), got...)
	if aside := collect(t, l.Events(Filter{Type: typeSetAside})); len(aside) != 1 || aside[0].Attachment == nil {
		t.Errorf("got %+v, want the backup's open segment attached", aside)
	}
}

func TestGarbageAtTheNextKey(t *testing.T) {
	for _, restart := range []bool{false, true} {
		p := newPlane(t)
		l := p.start("a")
		p.ship(l, "one")
		p.record(l, "two")
		for _, name := range []string{"a/000000000002.tar.gz", "a/000000000003.tar.gz"} {
			check(t, p.bucket.Create(t.Context(), name, []byte("garbage")))
		}
		if restart {
			l = p.start("a")
		}
		p.ship(l)
		if status := l.Status(); status.Unshipped != 0 {
			t.Errorf("got %+v, want all shipped", status)
		}
		since, later := p.now(), t.TempDir()
		p.ship(l, "three")
		_, err := Verify(p.export(l), p.roots)
		wantProblem(t, err, Edited, "a/000000000002.damaged")
		check(t, l.ExportTo(t.Context(), later, since))
		must(Verify(later, p.roots))(t)
		wantNotes(t, notes(t, Exported(later)), "three")
	}
}

func TestANewerReleasesBundleIsNotPassedOver(t *testing.T) {
	p := newPlane(t)
	l := p.start("a")
	p.ship(l, "one")
	packed := must(pack([]file{{"a/000000000002.checkpoint", []byte(originPrefix + "2/a\n")}}, p.now()))(t)
	check(t, p.bucket.Create(t.Context(), "a/000000000002.tar.gz", packed))
	if err := l.Flush(t.Context()); !errors.Is(err, errNewer) {
		t.Errorf("got %v", err)
	}
}

func TestTwoHostsWithOneName(t *testing.T) {
	p := newPlane(t)
	l := p.start("a")
	p.dir = t.TempDir()
	clone := p.start("a")
	p.ship(l, "one")
	if err := clone.Flush(t.Context()); !errors.Is(err, errForked) {
		t.Errorf("got %v", err)
	}
	_, got := p.proven(l)
	wantNotes(t, got, "one")
}

func TestBucketDown(t *testing.T) {
	p := newPlane(t)
	p.config.MaxUnshipped = 4000
	p.bucket.down.Store(true)
	if _, err := Start(t.Context(), p.configOf("a")); !errors.Is(err, errDown) {
		t.Fatalf("a first start got %v", err)
	}
	p.bucket.down.Store(false)
	l := p.start("a")
	p.ship(l)
	p.bucket.down.Store(true)
	l = p.start("a")
	var want []string
	for l.Err() == nil {
		want = append(want, fmt.Sprint(len(want)))
		p.record(l, want[len(want)-1])
		if err := l.Flush(t.Context()); !errors.Is(err, errDown) {
			t.Fatalf("got %v", err)
		}
	}
	for range 3 {
		if err := l.Record(t.Context(), Event{Type: "test.note"}); !errors.Is(err, ErrBacklog) {
			t.Fatalf("got %v", err)
		}
	}
	p.bucket.down.Store(false)
	p.ship(l)
	p.record(l, "again")
	_, got := p.proven(l)
	wantNotes(t, got, append(want, "again")...)
	if refused := collect(t, l.Events(Filter{Type: typeRefused})); len(refused) != 1 || refused[0].Detail["count"] != "3" || l.shipped.Number > 4 {
		t.Errorf("got %+v and %d checkpoints, want 3 refusals told and no checkpoint for each retry", refused, l.shipped.Number)
	}
}

func TestKeyService(t *testing.T) {
	p := newPlane(t)
	issue, calls, down := p.configOf("a").Certify, 0, false
	p.config.Certify = func(now time.Time) (*tls.Certificate, error) {
		if calls++; down {
			return nil, errors.New("the key service is down")
		}
		return issue(now)
	}
	l := p.start("a")
	p.ship(l, "one")
	if p.ship(l, "two"); calls != 1 {
		t.Errorf("the root signed %d times", calls)
	}
	down = true
	p.step(20 * time.Hour)
	p.ship(l, "three")
	p.step(20 * time.Hour)
	if p.record(l, "four"); l.Flush(t.Context()) == nil {
		t.Error("an expired key signed")
	}
	down = false
	p.step(365 * 24 * time.Hour)
	_, got := p.proven(l)
	wantNotes(t, got, "one", "two", "three", "four")
}

func TestClockSteps(t *testing.T) {
	p := newPlane(t)
	l, start := p.start("a"), p.now()
	p.record(l, "right")
	p.step(-time.Second)
	p.record(l, "slipped")
	p.step(time.Second + 48*time.Hour)
	p.ship(l, "far ahead")
	p.record(l, "still ahead")
	p.step(-48 * time.Hour)
	p.ship(l, "right again")
	events := collect(t, l.Events(Filter{Type: "test"}))
	if !events[1].Time.After(events[0].Time) || events[4].Time.After(time.Now().Add(maxSlip)) {
		t.Errorf("got %+v, want a slip hidden and a step followed", events)
	}
	if report, _ := p.proven(l); len(report.Hosts[0].ClockSteps) != 2 || report.Hosts[0].Until.After(time.Now().Add(maxSlip)) {
		t.Errorf("got %+v, want two steps, and nothing proven of the future", report)
	}
	today, later := Filter{Since: start, Until: start.Add(time.Hour)}, Filter{Since: start.Add(time.Hour)}
	wantNotes(t, notes(t, Search(t.Context(), p.bucket, today)), "right", "slipped", "right again")
	wantNotes(t, notes(t, Search(t.Context(), p.bucket, later)), "far ahead", "still ahead")
	wantNotes(t, notes(t, l.Events(later)), "far ahead", "still ahead")

	p.step(-30 * 24 * time.Hour)
	if err := l.Flush(t.Context()); err == nil || !strings.Contains(err.Error(), "the clock reads") {
		t.Errorf("before the root existed got %v", err)
	}
}

func TestPruning(t *testing.T) {
	p := newPlane(t)
	l := p.start("a")
	p.ship(l, "one")
	p.ship(l, "two")
	p.step(keepFor + time.Hour)
	p.ship(l, "three")
	if left := must(filepath.Glob(filepath.Join(l.cfg.Dir, "*"+recordsExt)))(t); len(left) != 1 {
		t.Errorf("got %q, want one segment left", left)
	}
	wantNotes(t, notes(t, l.Events(Filter{})), "one", "two", "three")
	wantNotes(t, notes(t, l.Events(Filter{From: map[string]int64{"a": 2}})), "two", "three")

	p.record(l, "four")
	check(t, os.Remove(filepath.Join(l.cfg.Dir, shippedName)))
	_, got := p.proven(p.start("a"))
	wantNotes(t, got, "one", "two", "three", "four")
}

func TestLimits(t *testing.T) {
	p := newPlane(t)
	l := p.start("a")
	for _, err := range []error{
		l.Record(t.Context(), Event{Message: strings.Repeat("x", maxRecord)}),
		l.RecordWith(t.Context(), Event{}, "text/plain", make([]byte, MaxAttachment+1)),
	} {
		if err == nil || !strings.Contains(err.Error(), "over the limit") {
			t.Errorf("got %v", err)
		}
	}
	long := slices.Repeat([]string{strings.Repeat("x", maxRecord-200)}, 10)
	p.record(l, long...)
	check(t, l.RecordWith(t.Context(), Event{}, "text/plain", make([]byte, MaxAttachment)))
	_, got := p.proven(l)
	if wantNotes(t, got, long...); len(l.segments) != 2 || l.Status().Unshipped != 0 {
		t.Errorf("got %d segments and %+v, want 2, both shipped", len(l.segments), l.Status())
	}
}

func TestShipsByItselfUnderLoad(t *testing.T) {
	p := newPlane(t)
	p.config.Interval = 5 * time.Millisecond
	a, b := must(Start(t.Context(), p.configOf("a")))(t), must(Start(t.Context(), p.configOf("b")))(t)
	var writers sync.WaitGroup
	for _, l := range []*Log{a, a, a, b, b} {
		writers.Go(func() {
			for i := range 200 {
				if err := l.Record(context.Background(), Event{Type: "test.note"}); err != nil {
					t.Error(err)
				} else if i%10 == 0 {
					time.Sleep(time.Millisecond)
				}
			}
		})
	}
	for range 3 {
		p.proven(a)
	}
	writers.Wait()
	for idle := time.Now(); b.Status().Proven.Before(idle); {
		time.Sleep(time.Millisecond)
	}
	if _, got := p.proven(a); len(got) != 1000 {
		t.Errorf("got %d records, want 1000", len(got))
	}
	check(t, errors.Join(a.Close(), b.Close()))
}

func BenchmarkRecord(b *testing.B) {
	l := must(Open(b.TempDir()))(b)
	event := Event{Type: "egress.connection", Project: "default", Sandbox: "s1", Message: "Allowed example.com:443", Detail: map[string]string{"name": "example.com", "port": "443"}}
	b.Run("log", func(b *testing.B) {
		for b.Loop() {
			check(b, l.Record(b.Context(), event))
		}
	})
	b.Run("plain JSON lines", func(b *testing.B) {
		file := must(os.Create(filepath.Join(b.TempDir(), "lines")))(b)
		defer file.Close()
		for encoder := json.NewEncoder(file); b.Loop(); {
			check(b, encoder.Encode(event))
		}
	})
}
