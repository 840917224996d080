package main

import (
	"strings"
	"testing"
)

func TestTheTableJudgesMediansAgainstTheTargetsOfTheirSize(t *testing.T) {
	var out strings.Builder
	results := newTable(&out)
	script := yardstick{"script", series{values: []float64{12, 8}}}
	targets := []target{ratio(usualSize, 0.75), flat(), lean()}
	for _, c := range []struct {
		row  row
		want string
	}{
		{
			row{name: "a", n: smallSize, series: single(0.01234), targets: targets},
			"| a | 10 | 12.3 ms |  |  |  |  |  |  |",
		},
		{
			row{name: "a", n: usualSize, series: series{[]float64{30, 7, 7.5}, 64}, against: script, targets: targets},
			"| a | 1000 | 7.5 s | 7 s to 30 s (3) | script 10 s | 0.75 x | 64 MiB | 0.75 x: met |  |",
		},
		{
			row{name: "b", n: usualSize, series: single(7.501), against: script, targets: targets},
			"| b | 1000 | 7.5 s |  | script 10 s | 0.75 x |  | 0.75 x: **missed** |  |",
		},
		{
			row{name: "a", n: largeSize, series: series{[]float64{97.5}, 299}, targets: targets},
			"| a | 10000 | 97.5 s |  |  |  | 299 MiB | 12 x the time at 1000 (is 13 x): **missed**; 300 MiB: met |  |",
		},
		{
			row{name: "c", n: largeSize, series: series{[]float64{1234}, 301}, targets: targets},
			"| c | 10000 | 1230 s |  |  |  | 301 MiB | 12 x the time at 1000: not judged; 300 MiB: **missed** |  |",
		},
		{
			row{name: "d", n: smallSize, series: single(0.4), unit: ofACore, targets: []target{under(anySize, 1), known("no failure", 2, 0)}},
			"| d | 10 | 0.4% of a core |  |  |  |  | 1% of a core: met; no failure: **missed** |  |",
		},
	} {
		out.Reset()
		results.add(c.row)
		if line := strings.TrimSpace(out.String()); line != c.want {
			t.Errorf("got  %s\nwant %s", line, c.want)
		}
	}

	out.Reset()
	if err := results.finish(); err != nil || !strings.Contains(out.String(), "met: 3. Missed: 4.") {
		t.Errorf("the table ends with %q and %v", &out, err)
	}
	results.fail("e", smallSize)
	if results.finish() == nil {
		t.Error("a failed scenario is no error")
	}
}
