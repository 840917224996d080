package testenv

import "regexp"

var (
	etcdWrite = regexp.MustCompile(`^(Put|DeleteRange|Txn|Compact|Lease(Grant|Revoke)|Auth(En|Dis)able|(User|Role)(Add|Delete|Change|Grant|Revoke)\w*)$`)
	sqlProse  = regexp.MustCompile(`(?is)--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|\x60[^\x60]*\x60|\bshow\s+create\b`)
	sqlWrite  = regexp.MustCompile(`(?i)\b(create|alter|drop|rename|grant|revoke|reassign|insert|update|delete|replace\s+into|` +
		`truncate|copy|call|do|kill|flush|set\s+password|pg_terminate_backend)\b`)
	sqlCommit = regexp.MustCompile(`(?i)\bcommit\b`)
)

// Writes reports whether one of Proxy.Requests may change a server's data, logins or connections.
func Writes(request string) bool {
	return etcdWrite.MatchString(request) || sqlWrite.MatchString(sqlProse.ReplaceAllString(request, " "))
}

// Commits reports whether one of Proxy.Requests ends an SQL transaction for good.
func Commits(request string) bool {
	return sqlCommit.MatchString(sqlProse.ReplaceAllString(request, " "))
}
