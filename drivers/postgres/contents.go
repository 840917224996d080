package postgres

import (
	"context"
	_ "embed" // for the .sql files
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
)

var (
	//go:embed sql/schemas.sql
	schemasSQL string
	//go:embed sql/objects.sql
	objectsSQL string
	//go:embed sql/defaults.sql
	defaultsSQL string
	//go:embed sql/tables.sql
	tablesSQL string
)

// contents is what one database holds of some tenants.
type contents struct {
	schemas    map[string]*schema
	defaults   map[string][]defaultACL // those for the whole database, by the role that makes the objects
	extensions []string
	tables     map[fact.Object]table // those that grants name
	elsewhere  map[confined][]outsideRight
}

type table struct {
	columns   []string
	sequences []fact.Object // that its defaults draw on
}

type schema struct {
	name, owner string
	acl         acl
	batches     []batch
	columns     []batch // one for each column that has an access list
	defaults    []defaultACL
}

// batch is all the objects of one sort in a schema that have the same owner and access list.
type batch struct {
	kind    fact.ObjectType
	owner   string
	acl     acl
	definer bool // routines that run with their owner's rights
	// extension says that they are part of an extension or a type, which decides their privileges.
	extension bool
	names     []string
	details   []string // for each name, a routine's argument types or the name of a column
}

// defaultACL is a row of pg_default_acl.
type defaultACL struct {
	maker  string
	schema string // empty for all
	kind   fact.ObjectType
	acl    acl
}

// object returns the batch's i-th object.
func (b *batch) object(database, schema string, i int) fact.Object {
	o := fact.Object{Type: b.kind, Database: database, Schema: schema, Name: b.names[i]}
	if b.kind == routine {
		o.Detail = b.details[i]
	} else if b.details != nil {
		o.Column = b.details[i]
	}
	return o
}

// question says what to read in one database.
type question struct {
	wholeDatabase    bool
	schemas, makers  []string // otherwise
	confinement      confinement
	tables, inSchema []string // those that grants name
}

func questionFor(targets []*drivers.Target) *question {
	var q question
	for _, t := range targets {
		if t.Container.Schema == "" {
			q.wholeDatabase = true
		} else {
			q.schemas, q.makers = append(q.schemas, t.Container.Schema), append(q.makers, ownRoles(t)...)
		}
		for i := range t.Logins {
			for _, g := range t.Logins[i].User.Grants {
				if g.Table != "" {
					q.tables, q.inSchema = append(q.tables, g.Table), append(q.inSchema, schemaOf(&g, t.Container))
				}
			}
		}
	}
	return &q
}

// readContents takes two round trips, however much is asked.
func readContents(ctx context.Context, c *connection, q *question) (*contents, error) {
	in := &contents{
		schemas: map[string]*schema{}, defaults: map[string][]defaultACL{},
		tables: map[fact.Object]table{}, elsewhere: map[confined][]outsideRight{},
	}
	byOID := map[uint32]*schema{}
	err := c.ask(ctx, func(b *pgx.Batch) {
		var oid uint32
		var name, owner string
		var items []string
		each(b, schemasSQL, []any{q.wholeDatabase, q.schemas}, []any{&oid, &name, &owner, &items}, func() {
			in.schemas[name] = &schema{name: name, owner: owner, acl: parseACL(items)}
			byOID[oid] = in.schemas[name]
		})
		if q.wholeDatabase {
			each(b, "SELECT extname FROM pg_extension", nil, []any{&name}, func() { in.extensions = append(in.extensions, name) })
		}
		q.confinement.queue(b, in.elsewhere)
	})
	if err != nil || len(byOID) == 0 && !q.wholeDatabase {
		return in, err
	}
	return in, c.ask(ctx, func(b *pgx.Batch) {
		oids := slices.Collect(maps.Keys(byOID))
		queueObjects(b, oids, byOID)
		in.queueDefaults(b, q, oids, byOID)
		if len(q.tables) > 0 {
			in.queueTables(b, q, c.database)
		}
	})
}

func (in *contents) queueTables(b *pgx.Batch, q *question, database string) {
	var column string
	named := fact.Object{Type: fact.Table, Database: database}
	sequence := fact.Object{Type: fact.Sequence, Database: database}
	dest := []any{&named.Schema, &named.Name, &column, &sequence.Schema, &sequence.Name}
	each(b, tablesSQL, []any{q.inSchema, q.tables}, dest, func() {
		t := in.tables[named]
		if t.columns = append(t.columns, column); sequence.Name != "" {
			t.sequences = append(t.sequences, sequence)
		}
		in.tables[named] = t
	})
}

func queueObjects(b *pgx.Batch, oids []uint32, byOID map[uint32]*schema) {
	var oid uint32
	var items []string
	var found batch
	dest := []any{&oid, &found.kind, &found.owner, &items, &found.definer, &found.extension, &found.names, &found.details}
	each(b, objectsSQL, []any{oids}, dest, func() {
		found.acl = parseACL(items)
		if s := byOID[oid]; found.kind == fact.Table && found.details != nil {
			s.columns = append(s.columns, found)
		} else {
			s.batches = append(s.batches, found)
		}
	})
}

func (in *contents) queueDefaults(b *pgx.Batch, q *question, oids []uint32, byOID map[uint32]*schema) {
	var oid uint32
	var items []string
	var found defaultACL
	each(b, defaultsSQL, []any{q.wholeDatabase, q.makers, oids}, []any{&oid, &found.maker, &found.kind, &items}, func() {
		found.acl, found.schema = parseACL(items), ""
		if s := byOID[oid]; s != nil {
			found.schema = s.name
			s.defaults = append(s.defaults, found)
		} else {
			in.defaults[found.maker] = append(in.defaults[found.maker], found)
		}
	})
}

// schemasOf returns a container's schemas, in the order of their names.
func (in *contents) schemasOf(name string) []*schema {
	if name != "" {
		if s := in.schemas[name]; s != nil {
			return []*schema{s}
		}
		return nil
	}
	schemas := make([]*schema, 0, len(in.schemas))
	for _, name := range slices.Sorted(maps.Keys(in.schemas)) {
		schemas = append(schemas, in.schemas[name])
	}
	return schemas
}
