package deploy_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

const alerts = "monitoring/alerts.yaml"

func TestAlertsFireWhenTheyShouldAndNotOtherwise(t *testing.T) {
	tool(t, "promtool", "check", "rules", alerts)
	tool(t, "promtool", "test", "rules", "monitoring/alerts_test.yaml")
	cases := string(readFile(t, "monitoring/alerts_test.yaml"))
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(readFile(t, alerts)), -1) {
		if !strings.Contains(cases, `"`+alert[1]+`"`) {
			t.Errorf("no case makes %s fire", alert[1])
		}
	}
}

func TestDashboardQueriesAreValid(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(readFile(t, "monitoring/dashboard.json"), &dashboard))
	var rules []string
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules = append(rules, fmt.Sprintf("{record: panel_%d_%d, expr: %q}", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m")))
		}
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	tool(t, "promtool", "check", "rules", writeFile(t, t.TempDir(), "rules.yaml", "groups: [{name: dashboard, rules: ["+strings.Join(rules, ", ")+"]}]"))
}
