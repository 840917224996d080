package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// sample is one timed run.
type sample struct {
	start time.Time
	took  time.Duration
	peak  float64 // MiB, or 0 if unknown
}

// series is the runs behind one figure.
type series struct {
	values []float64 // seconds, unless the row has another unit
	peak   float64   // MiB
}

func single(value float64) series { return series{values: []float64{value}} }

func (s *series) add(one sample) {
	s.values, s.peak = append(s.values, one.took.Seconds()), max(s.peak, one.peak)
}

func (s *series) median() float64 {
	sorted := slices.Sorted(slices.Values(s.values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// yardstick is what a figure is a ratio to. One with no runs is none.
type yardstick struct {
	name string
	series
}

type unit string

const (
	seconds   unit = ""
	mebibytes unit = " MiB"
	ofACore   unit = "% of a core"
)

func (u unit) format(value float64) string {
	switch {
	case u != seconds:
		return threeDigits(value) + string(u)
	case value < 1:
		return threeDigits(1000*value) + " ms"
	default:
		return threeDigits(value) + " s"
	}
}

// threeDigits rounds to three significant digits, and never writes an exponent.
func threeDigits(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // it was just formatted
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// row is one figure.
type row struct {
	name string
	n    int
	series
	unit    unit
	against yardstick
	targets []target
	note    string
}

func (r *row) ratio() float64 {
	if len(r.against.values) == 0 {
		return math.NaN()
	}
	return r.median() / r.against.median()
}

// table prints each row as it comes, so that a run which is cut short still tells something.
type table struct {
	out                 io.Writer
	usual               map[string]float64 // each row's median at usualSize
	met, missed, failed int
}

func newTable(out io.Writer) *table {
	t := &table{out: out, usual: map[string]float64{}}
	t.line("Scenario", "N", "Median", "Range (runs)", "Beside", "Ratio", "Peak memory", "Target", "Note")
	t.line("---", "--:", "--:", "--:", "--:", "--:", "--:", "---", "---")
	return t
}

func (t *table) line(cells ...string) { fmt.Fprintf(t.out, "| %s |\n", strings.Join(cells, " | ")) }

func (t *table) add(r row) {
	if r.n == usualSize {
		t.usual[r.name] = r.median()
	}
	var spread, beside, ratio, peak string
	if len(r.values) > 1 {
		spread = fmt.Sprintf("%s to %s (%d)", r.unit.format(slices.Min(r.values)), r.unit.format(slices.Max(r.values)), len(r.values))
	}
	if len(r.against.values) > 0 {
		beside, ratio = r.against.name+" "+seconds.format(r.against.median()), threeDigits(r.ratio())+" x"
	}
	if r.peak > 0 {
		peak = mebibytes.format(r.peak)
	}
	t.line(r.name, strconv.Itoa(r.n), r.unit.format(r.median()), spread, beside, ratio, peak, t.verdicts(&r), r.note)
}

func (t *table) verdicts(r *row) string {
	var verdicts []string
	for _, target := range r.targets {
		if target.n != anySize && target.n != r.n {
			continue
		}
		text, figure := target.read(r, t.usual[r.name])
		switch {
		case math.IsNaN(figure):
			text += ": not judged"
		case figure <= target.limit:
			text += ": met"
			t.met++
		default:
			text += ": **missed**"
			t.missed++
		}
		verdicts = append(verdicts, text)
	}
	return strings.Join(verdicts, "; ")
}

func (t *table) fail(name string, n int) {
	t.failed++
	t.line(name, strconv.Itoa(n), "", "", "", "", "", "", "**failed**")
}

func (t *table) finish() error {
	fmt.Fprintf(t.out, "\nTargets met: %d. Missed: %d.\n", t.met, t.missed)
	if t.failed > 0 {
		return fmt.Errorf("failed scenarios: %d", t.failed)
	}
	return nil
}
