package tenant

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestDurationsReadDaysAndPrintAsTheyRead(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "1ms": time.Millisecond, "90s": 90 * time.Second, "10m": 10 * time.Minute, "24h": day, "30d": 30 * day, "1.5d": 36 * time.Hour, "7d12h": 180 * time.Hour,
	} {
		got, err := ParseDuration(text)
		again, againErr := ParseDuration(got.String())
		if err != nil || got.Std() != want || againErr != nil || again != got {
			t.Errorf("%s reads as %s (%v), and that as %s (%v)", text, got, err, again, againErr)
		}
	}
	for _, text := range []string{"", "30", "d", "-1h", "-1d", "1d-1h", "1e3d", "Infd", "1w", "999999d"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q reads as %s", text, got)
		}
	}
}

func TestShortenedNamesFitAndStayApart(t *testing.T) {
	long := strings.Repeat("é", 40)
	a, b := Shorten(long+"a", 32), Shorten(long+"b", 32)
	if a == b || len(a) > 32 || !utf8.ValidString(a) || Shorten("short", 32) != "short" {
		t.Errorf("they are %q and %q", a, b)
	}
}
