package mysql

import (
	"errors"
	"slices"

	gomysql "github.com/go-sql-driver/mysql"
)

// The servers' error numbers.
const (
	errDatabaseDenied         = 1044
	errAccessDenied           = 1045
	errUnknownDatabase        = 1049
	errServerShutdown         = 1053
	errSyntax                 = 1064
	errUnknownThread          = 1094
	errKillDenied             = 1095
	errHostNotPrivileged      = 1130
	errNoSuchGrant            = 1141
	errTableDenied            = 1142
	errColumnDenied           = 1143
	errNoSuchTable            = 1146
	errNoSuchTableGrant       = 1147
	errTooManyUserConnections = 1203
	errLockWaitTimeout        = 1205
	errUserLimit              = 1226
	errPrivilegeNeeded        = 1227
	errSubqueryRows           = 1242
	errOptionPrevents         = 1290
	errRoutineDenied          = 1370
	errNoSuchRoutineGrant     = 1403
	errPluginNotLoaded        = 1524
	errDeniedWithoutPassword  = 1698
	errMustChangePassword     = 1820
	errPasswordExpired        = 1862
	errConnectionKilled       = 1927 // MariaDB
	errAccountLocked          = 3118
	errAccountBlocked         = 3955 // by too many failed logins
	errDefinerInUse           = 4006
	errIdleTooLong            = 4031
	errMariaDBAccountLocked   = 4151
)

func isCode(err error, codes ...uint16) bool {
	refusal, ok := errors.AsType[*gomysql.MySQLError](err)
	return ok && slices.Contains(codes, refusal.Number)
}

// answered reports whether the server refused one statement and kept the connection.
func answered(err error) bool {
	_, ok := errors.AsType[*gomysql.MySQLError](err)
	return ok && !isCode(err, errServerShutdown, errConnectionKilled, errIdleTooLong)
}

// refusesKey reports whether the server turned down a login's credential. MySQL hides that an
// account is missing by asking for some other plugin, which the client may not speak.
func refusesKey(err error) bool {
	return errors.Is(err, gomysql.ErrUnknownPlugin) || errors.Is(err, gomysql.ErrCleartextPassword) ||
		isCode(err, errAccessDenied, errDeniedWithoutPassword, errPluginNotLoaded, errMustChangePassword,
			errPasswordExpired, errAccountLocked, errAccountBlocked, errMariaDBAccountLocked)
}

// denied reports whether a statement failed for want of a privilege.
func denied(err error) bool {
	return isCode(err, errDatabaseDenied, errAccessDenied, errKillDenied, errTableDenied, errColumnDenied,
		errPrivilegeNeeded, errRoutineDenied, errDeniedWithoutPassword)
}
