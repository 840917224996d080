// Package check is the result of one check by doctor or verify.
package check

// Result says how a check went.
type Result string

// The results. A warning is something that grantd cannot cure, and that does not stop it.
const (
	Passed  Result = "ok"
	Warning Result = "warning"
	Failed  Result = "failed"
)

// Finding is the outcome of one check.
type Finding struct {
	Result  Result `json:"result"`
	Message string `json:"message"`
	Mend    string `json:"mend,omitempty"` // the exact statement, rule or command that mends it
}

// Pass reports a check that passed.
func Pass(message string) Finding { return Finding{Result: Passed, Message: message} }

// Warn reports something that a person should know.
func Warn(message, mend string) Finding {
	return Finding{Result: Warning, Message: message, Mend: mend}
}

// Fail reports a check that failed.
func Fail(message, mend string) Finding { return Finding{Result: Failed, Message: message, Mend: mend} }
