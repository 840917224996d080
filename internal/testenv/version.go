package testenv

import (
	"slices"

	"github.com/grantd/grantd/internal/tenant"
)

// Version is one of the servers that grantd is tested on.
type Version string

// The versions.
const (
	Postgres15 Version = "postgres-15"
	Postgres18 Version = "postgres-18"
	MySQL84    Version = "mysql-8.4"
	MySQL9     Version = "mysql-9"
	MariaDB    Version = "mariadb"
	Etcd34     Version = "etcd-3.4"
	Etcd37     Version = "etcd-3.7"
)

// Versions lists the versions of these kinds, or of all.
func Versions(kinds ...tenant.Kind) []Version {
	all := []Version{Postgres15, Postgres18, MySQL84, MySQL9, MariaDB, Etcd34, Etcd37}
	return slices.DeleteFunc(all, func(v Version) bool { return len(kinds) > 0 && !slices.Contains(kinds, v.Kind()) })
}

// Kind returns the kind of store that the version is.
func (v Version) Kind() tenant.Kind {
	switch v {
	case Postgres15, Postgres18:
		return tenant.Postgres
	case Etcd34, Etcd37:
		return tenant.Etcd
	default:
		return tenant.MySQL
	}
}

func (v Version) binDirs() []string {
	switch v {
	case Postgres15:
		return []string{"/usr/lib/postgresql/15/bin"}
	case MariaDB, Etcd34:
		return []string{"/usr/bin", "/usr/sbin"}
	default:
		return []string{cached(string(v))}
	}
}

// FindTool returns the path of one of the version's own programs. It fails with ErrMissing.
func (v Version) FindTool(name string) (string, error) { return find(name, v.binDirs()...) }

func (v Version) program() (string, error) {
	switch v {
	case Postgres15, Postgres18:
		return v.FindTool("postgres")
	case MariaDB:
		return v.FindTool("mariadbd")
	case Etcd34:
		return v.FindTool("etcd")
	case Etcd37:
		return etcd37()
	default:
		return v.FindTool("mysqld")
	}
}
