// Package state is the journal: a SQLite file with the last good revision, each tenant's record and
// status, and every change. One process writes it, and commands read it and add requests beside that.
package state

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

const (
	// format is the journal's version, kept in SQLite's user_version.
	format      = 1
	journalFile = "journal.db"
	// damageFile is left by whoever finds the journal damaged, for the next writer to act on.
	damageFile = "journal.damaged"
)

//go:embed schema.sql
var schema string

// Errors from opening or reading a journal.
var (
	ErrNoJournal = errors.New("there is no journal yet; run `grantd apply` or `grantd run` first")
	ErrDamaged   = errors.New("the journal is damaged; the next `grantd apply` or `grantd run` rebuilds it from the stores' ledgers")
)

// Journal is an open journal. Its methods may run at once.
type Journal struct {
	db     *sql.DB
	dir    string
	file   fs.FileInfo
	writes sync.Mutex // SQLite would make writers poll for their turn
}

// Open opens an existing journal, to read it or to add requests.
func Open(ctx context.Context, dir string) (*Journal, error) {
	j, version, err := open(ctx, dir)
	if err == nil && version == 0 {
		return nil, errors.Join(ErrNoJournal, j.Close())
	}
	return j, err
}

// Create opens the journal for the process that holds the directory's Lock, and makes it if it is
// missing. A journal that was found damaged is first moved to the path that Create returns.
func Create(ctx context.Context, dir string) (j *Journal, setAside string, err error) {
	if setAside, err = setAsideDamaged(dir); err != nil {
		return nil, "", err
	}
	if err := touch(filepath.Join(dir, journalFile)); err != nil {
		return nil, "", fmt.Errorf("create journal: %w", err)
	}
	j, version, err := open(ctx, dir)
	if err != nil {
		return nil, "", err
	}
	err = j.write(ctx, func(w *writer) {
		if version == 0 {
			w.exec(fmt.Sprintf("%s PRAGMA user_version = %d", schema, format))
		}
		w.exec(`UPDATE outcomes SET outcome = 'interrupted' WHERE outcome = 'intended'`)
	})
	if err != nil {
		return nil, "", errors.Join(err, j.Close())
	}
	return j, setAside, nil
}

func open(ctx context.Context, dir string) (j *Journal, version int, err error) {
	path := filepath.Join(dir, journalFile)
	j = &Journal{dir: dir}
	if j.file, err = os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, 0, ErrNoJournal
	} else if err != nil {
		return nil, 0, fmt.Errorf("open journal: %w", err)
	}
	dsn := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"mode":    {"rw"},
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)", "foreign_keys(ON)", "journal_size_limit(4194304)"},
	}.Encode()}
	if j.db, err = sql.Open("sqlite", dsn.String()); err != nil {
		return nil, 0, fmt.Errorf("open journal: %w", err)
	}
	j.db.SetMaxOpenConns(4)
	err = j.explain("open journal", j.db.QueryRowContext(ctx, `PRAGMA user_version`).Scan(&version))
	if err == nil && version > format {
		err = fmt.Errorf("the journal %s has format %d, and this grantd reads format %d: upgrade grantd", path, version, format)
	}
	if err != nil {
		return nil, 0, errors.Join(err, j.Close())
	}
	return j, version, nil
}

// Close closes the journal.
func (j *Journal) Close() error { return j.db.Close() }

// Lost reports whether the journal was removed, replaced or found damaged since it was opened.
func (j *Journal) Lost() bool {
	file, err := os.Stat(filepath.Join(j.dir, journalFile))
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(file, j.file) {
		return true
	}
	_, err = os.Stat(filepath.Join(j.dir, damageFile))
	return err == nil
}

func setAsideDamaged(dir string) (string, error) {
	marker := filepath.Join(dir, damageFile)
	if _, err := os.Stat(marker); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	path := filepath.Join(dir, journalFile)
	aside := path + ".damaged-" + time.Now().UTC().Format("20060102T150405")
	for _, suffix := range []string{"-shm", "-wal", ""} {
		if err := os.Rename(path+suffix, aside+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("set aside the damaged journal: %w", err)
		}
	}
	return aside, os.Remove(marker)
}

// explain wraps an error, and leaves word for the next writer if it shows damage.
func (j *Journal) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	_, damaged := errors.AsType[*jsontext.SyntacticError](err)
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		code := e.Code() & 0xff // the low byte is the primary code
		damaged = code == codes.SQLITE_CORRUPT || code == codes.SQLITE_NOTADB
	}
	if damaged {
		return errors.Join(fmt.Errorf("%s: %w: %w", doing, err, ErrDamaged), touch(filepath.Join(j.dir, damageFile)))
	}
	return fmt.Errorf("%s: %w", doing, err)
}
