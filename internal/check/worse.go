package check

// Worse returns the result that more needs attention.
func Worse(a, b Result) Result {
	if a == Failed || b == Passed {
		return a
	}
	return b
}
