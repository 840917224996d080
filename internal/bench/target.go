package main

import (
	"fmt"
	"math"
)

const anySize = 0

// target is the most that a figure of a row may be. It holds at one size, and is not shown at others.
type target struct {
	n     int
	limit float64
	// read describes the target and returns its figure, or NaN if this run has none. It is given the
	// row's median at usualSize, or 0.
	read func(r *row, usual float64) (text string, figure float64)
}

// ratio bounds the median over the yardstick's.
func ratio(n int, limit float64) target {
	return target{n, limit, func(r *row, _ float64) (string, float64) { return threeDigits(limit) + " x", r.ratio() }}
}

// under bounds the median, in the row's unit.
func under(n int, limit float64) target {
	return target{n, limit, func(r *row, _ float64) (string, float64) { return r.unit.format(limit), r.median() }}
}

// flat bounds how much longer ten times the tenants may take.
func flat() target {
	const limit = 12
	return target{largeSize, limit, func(r *row, usual float64) (string, float64) {
		text := fmt.Sprintf("%d x the time at %d", limit, usualSize)
		if usual == 0 {
			return text, math.NaN()
		}
		return fmt.Sprintf("%s (is %s x)", text, threeDigits(r.median()/usual)), r.median() / usual
	}}
}

// lean bounds the peak memory at largeSize.
func lean() target {
	const limit = 300
	return target{largeSize, limit, func(r *row, _ float64) (string, float64) { return mebibytes.format(limit), r.peak }}
}

// known is a target whose figure is not one of the row's.
func known(text string, figure, limit float64) target {
	return target{anySize, limit, func(*row, float64) (string, float64) { return text, figure }}
}
