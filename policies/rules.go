package policies

import (
	"fmt"
	"reflect"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/ext"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/internal/yamlx"
)

// costLimit stops one rule on one tenant within some tens of milliseconds.
const costLimit = 1_000_000

// File is a file of rules.
type File struct {
	Path string
	Data []byte
}

// Rules is the operator's rules, ready to run.
type Rules struct {
	rules []rule
}

type ruleFile struct {
	Rules []typedRule `yaml:"rules"`
}

type typedRule struct {
	Name    string `yaml:"name"`
	Each    scope  `yaml:"each"`
	When    string `yaml:"when"`
	Require string `yaml:"require"`
	Message string `yaml:"message"`
}

// scope is what a rule is asked about, and so where its denial points.
type scope string

const (
	eachTenant scope = "tenant"
	eachUser   scope = "user"
	eachGrant  scope = "grant"
)

type rule struct {
	typedRule
	at            tenant.Position
	when, require cel.Program // when may be nil
}

func format() *yamlx.Format[ruleFile] {
	return yamlx.NewFormat[ruleFile](yamlx.Options{
		RefuseBlank: true,
		Keywords:    map[reflect.Type][]string{reflect.TypeFor[scope](): yamlx.Words(eachTenant, eachUser, eachGrant)},
		Keys: map[string]yamlx.Key{
			"ruleFile.rules":    {Doc: "Rules that every tenant must pass.", Required: true},
			"typedRule.name":    {Doc: "The rule's name, shown in each denial.", Required: true},
			"typedRule.each":    {Doc: "What the rule is asked about. Default: tenant."},
			"typedRule.when":    {Doc: "A CEL condition. The rule applies only where it is true. Default: everywhere."},
			"typedRule.require": {Doc: "A CEL condition that must be true.", Required: true},
			"typedRule.message": {Doc: "What a denial says: the rule in words, and how to meet it.", Required: true},
		},
	})
}

// Schema describes a file of rules for editors.
func Schema() *jsonschema.Schema {
	schema := format().Schema()
	schema.Schema, schema.Title = yamlx.Dialect, "grantd policies"
	return schema
}

// Compile reads and type-checks rules. Faults are returned together, as tenant.Problems.
func Compile(files []File) (*Rules, error) {
	rules := &Rules{}
	if len(files) == 0 {
		return rules, nil
	}
	environments, err := newEnvironments()
	if err != nil {
		return nil, fmt.Errorf("prepare CEL: %w", err)
	}
	var problems tenant.Problems
	named := map[string]tenant.Position{}
	for _, file := range files {
		documents, faults := yamlx.ParseFile(file.Path, file.Data)
		if problems = append(problems, faults...); len(documents)+len(faults) == 0 {
			problems = append(problems, tenant.Problem{Position: tenant.Position{File: file.Path}, Message: "the file is empty; write rules: [] if it should hold none"})
		}
		for _, document := range documents {
			var typed ruleFile
			report := format().Decode(document, &typed)
			for i, typed := range typed.Rules {
				field := yamlx.Item("rules", i)
				r := rule{typedRule: typed, at: report.At(field)}
				if first, twice := named[r.Name]; twice {
					report.Addf(field+".name", "rule %s is already at %s; rename one", yamlx.Quote(r.Name), first)
				}
				named[r.Name] = r.at
				r.Message = text.Printable(strings.Join(strings.Fields(r.Message), " "))
				if r.Each == "" && report.Typed(field+".each") { // it is misspelt, which is fault enough
					r.Each = eachGrant
				}
				r.when = compile(environments[r.Each], report, field+".when", r.When)
				r.require = compile(environments[r.Each], report, field+".require", r.Require)
				rules.rules = append(rules.rules, r)
			}
			problems = append(problems, report.Sorted()...)
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return rules, nil
}

// newEnvironments declares each scope's variables with their types, so that a misspelt field is
// found when the rules load and not when a tenant first meets them.
func newEnvironments() (map[scope]*cel.Env, error) {
	tenants, err := cel.NewEnv(
		ext.NativeTypes(reflect.TypeFor[tenantView](), reflect.TypeFor[storeView](), ext.ParseStructTags(true)),
		ext.Strings(), ext.Sets(), cel.OptionalTypes(),
		cel.Variable("tenant", cel.ObjectType("policies.tenantView")),
		cel.Variable("store", cel.ObjectType("policies.storeView")),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateRegexLiterals()),
	)
	if err != nil {
		return nil, err
	}
	users, err := tenants.Extend(cel.Variable("user", cel.ObjectType("policies.userView")))
	if err != nil {
		return nil, err
	}
	grants, err := users.Extend(cel.Variable("grant", cel.ObjectType("policies.grantView")))
	return map[scope]*cel.Env{"": tenants, eachTenant: tenants, eachUser: users, eachGrant: grants}, err
}

func compile(env *cel.Env, report *yamlx.Report, field, expression string) cel.Program {
	if expression == "" {
		return nil
	}
	ast, issues := env.Compile(expression)
	for _, issue := range issues.Errors() {
		message := strings.TrimSuffix(issue.Message, " (in container '')")
		switch {
		case strings.HasSuffix(message, "reference to 'user'"):
			message += "; add each: user to the rule"
		case strings.HasSuffix(message, "reference to 'grant'"):
			message += "; add each: grant to the rule"
		case strings.Contains(message, "invalid duration"):
			message += "; CEL counts in h, m and s, so 30 days is '720h'"
		}
		report.Addf(field, "at %d:%d of the expression: %s", issue.Location.Line(), issue.Location.Column()+1, text.Printable(message))
	}
	if issues.Err() != nil {
		return nil
	}
	if !ast.OutputType().IsExactType(cel.BoolType) {
		report.Addf(field, "must be true or false, but its type is %s", ast.OutputType())
		return nil
	}
	program, err := env.Program(ast, cel.CostLimit(costLimit), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		report.Addf(field, "%s", text.Printable(err.Error()))
	}
	return program
}
