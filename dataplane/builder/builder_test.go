package builder

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox/mask"
)

func TestExpand(t *testing.T) {
	s := settings{User: "user", Env: map[string]string{"A": "one two", "RAW": `$A\n`, "HOME2": ""}}
	for text, want := range map[string]string{
		"/opt/bin:$PATH":             "/opt/bin:" + guestv1.DefaultPath,
		"$HOME/${A}s":                "/home/user/one twos",
		"[$UNSET] ${UNSET:-d} $RAW":  `[] d $A\n`,
		"${A:+set}${HOME2:+unset}":   "set",
		`\$A C:\dir "$A" '$A' $ end`: `$A C:\dir "one two" 'one two' $ end`,
		"$(id) `id` <<EOF\n  $A":     "$(id) `id` <<EOF\n  one two",
		`no \dollar "here`:           `no \dollar "here`,
	} {
		if got, err := s.expand(text); got != want || err != nil {
			t.Errorf("%s: got %q, %v, want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"${hunter2", "${A//o/hunter2}", "${A:?hunter2}", strings.Repeat("$A", maxEnv)} {
		if _, err := s.expand(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.30s: got %v, want an error that does not quote it", text, err)
		}
	}
}

func TestSettingsFollowSteps(t *testing.T) {
	s := settings{User: "user"}
	for _, step := range []Step{
		{Type: "ENV", Args: []string{"A", "1", "WHO", "root"}}, {Type: "ENV", Args: []string{"A", "2", "B", "$A"}},
		{Type: "WORKDIR", Args: []string{"app"}}, {Type: "WORKDIR", Args: []string{"v$A"}}, {Type: "USER", Args: []string{"$WHO"}},
	} {
		var err error
		if s, err = s.after(step); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := fmt.Sprint(s), "{root /app/v2 map[A:2 B:1 WHO:root]}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, step := range []Step{{Type: "USER", Args: []string{"-o; id"}}, {Type: "ENV", Args: []string{"A=B", ""}}, {Type: "ENV", Args: []string{"A", strings.Repeat("x", maxEnv)}}} {
		if _, err := s.after(step); err == nil {
			t.Errorf("%s was accepted", step)
		}
	}
}

func TestQuoteKeepsTextAsText(t *testing.T) {
	for _, text := range []string{"", "a b", `'; echo no; '`, "$(echo no) `echo no` \\ \" \n*"} {
		if got, err := exec.CommandContext(t.Context(), "sh", "-c", "printf %s "+quote(text)).Output(); string(got) != text || err != nil {
			t.Errorf("got %q, %v, want %q", got, err, text)
		}
	}
}

func TestLog(t *testing.T) {
	var got []string
	down := true
	log := buildLog{hide: func() mask.Mask { return mask.New("a-stored-secret") }, write: func(_ context.Context, position int, entries []catalog.BuildEntry) error {
		if down {
			return errors.New("the catalog is down")
		} else if position != len(got) {
			t.Errorf("got position %d after %d entries", position, len(got))
		}
		for _, entry := range entries {
			got = append(got, entry.Step+" "+entry.Message)
		}
		return nil
	}}
	log.enter("1")
	fmt.Fprint(&log, "one\r\n\x1b[2Jtw")
	fmt.Fprint(&log, "o\na-stored-secret\nunended")
	log.enter("2")
	if log.flush(t.Context()) == nil {
		t.Error("a flush hid its error")
	}
	down = false
	fmt.Fprint(&log, strings.Repeat("x", maxLine+1)+"\n"+strings.Repeat("y\n", maxOutputLines))
	log.printf(catalog.Info, "the end")
	if err := log.flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	if first := strings.Join(got[:4], "|"); !strings.HasPrefix(first, "1 one|1 [2Jtwo|1 ") || !strings.HasSuffix(first, "|1 unended") || strings.Contains(first, "secret") {
		t.Errorf("got %q", first)
	}
	if len(got[4]) != 2+maxLine || got[5] != "2 x" || len(got) != maxOutputLines+2 || !strings.Contains(got[len(got)-2], "left out") || got[len(got)-1] != "2 the end" {
		t.Errorf("got %d entries, which end %q", len(got), got[len(got)-3:])
	}
}

// FuzzText reads its text as a step's words and as a command's output.
func FuzzText(f *testing.F) {
	f.Add("one\r\n\x1b[2Jtwo\rthree")
	f.Add(`${A:-$B} \$C $A${`)
	f.Fuzz(func(t *testing.T, text string) {
		s := settings{Env: map[string]string{"A": "$B", "B": "b"}}
		if got, err := s.expand(text); err == nil && len(got) > len(text)+maxEnv {
			t.Errorf("%q grew to %d bytes", text, len(got))
		}
		if got, err := s.expand(strings.ReplaceAll(text, "$", `\$`)); got != text || err != nil {
			t.Errorf("got %q, %v, from %q with its dollars escaped", got, err, text)
		}
		var log buildLog
		text = text[:min(len(text), maxLine)]
		for piece := range slices.Chunk([]byte(text), 3) {
			_, _ = log.Write(piece)
		}
		log.endLine()
		lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' })
		if !slices.EqualFunc(log.pending, lines, func(e catalog.BuildEntry, line string) bool { return e.Message == printable(line) }) {
			t.Errorf("got %+v, want %q", log.pending, lines)
		}
	})
}
