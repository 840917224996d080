package web_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

// docs/status-page.png is many-light-1180.png, from -tenants 10000 -screenshots DIR.
var (
	tenants     = flag.Int("tenants", 250, "how many tenants the large journal has")
	screenshots = flag.String("screenshots", "", "a folder in which to save pictures of the pages")
)

const (
	names = `$$("#tenants tbody th").map(e => e.innerText)`
	// contrast is the lowest WCAG ratio of any text to the colours that lie behind it.
	contrast = `(() => {
		const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
		const luminance = colours => {
			for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
			const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => (v /= 255) <= .04045 ? v / 12.92 : ((v + .055) / 1.055) ** 2.4);
			return .2126 * r + .7152 * g + .0722 * b + .05;
		};
		const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
		return Math.min(...$$("body *").filter(e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim())).map(e => {
			const ratio = luminance(behind(e)) / luminance([getComputedStyle(e).color]);
			return Math.max(ratio, 1 / ratio);
		}));
	})()`
)

func TestInABrowser(t *testing.T) {
	b := startBrowser(t)
	// Each server outlives its subtest, since the browser fetches a page's icon when it pleases.
	site := func(update state.Update) string { return serve(t, update).URL }
	few, many := site(fleet(3)), site(fleet(*tenants))
	run := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			b.t, b.complaints = t, nil
			b.emulate(1180, "light")
			if test(t); len(b.complaints) > 0 {
				t.Errorf("the browser complained: %q", b.complaints)
			}
		})
	}

	run("problems come first, and a tenant shows its access, credentials and history", func(*testing.T) {
		b.open(few)
		b.expect(names, "warehouse,acme,control-plane")
		b.follow(`$$("#tenants a")[1].click()`)
		b.expect(`$$("#access tr").map(r => [...r.cells].map(c => c.innerText.trim()).join("|")).join("\n")`,
			"Object|migrator|app|reports|billing\n"+
				"all of database acme|owner|readwrite|readonly|–\n"+
				"table customers|via owner|via readwrite|via readonly|select (id, country)\n"+
				"table invoices|via owner|via readwrite|via readonly|select insert")
		b.expect(`$$("#credentials time").slice(1, 4).map(e => e.innerText)`, "3h ago,in 21h,in 3d")
		b.expect(`$$("#history summary strong").map(e => e.innerText)`, "drift,rotation,declared")
		b.expect(`$("#history [open] .remove").innerText`, `revoke delete on table "public"."customers" from "acme_reports"`)
	})

	run("many tenants are paged, filtered and searched", func(*testing.T) {
		b.open(many)
		b.expect(names+".slice(0, 3)", "warehouse,webshop,acme")
		b.follow(`$("[rel=next]").click()`)
		b.expect(`[$(".pages span").innerText, `+names+".length]", "101–200 of "+humanize.Comma(int64(*tenants))+",100")
		b.follow(`$("[name=q]").value = "CUSTOMER_0234_app"; $("form").requestSubmit()`)
		b.expect(names, "customer-0234")
		b.follow(`$(".stores a[href$=my]").click()`)
		b.follow(`$(".tools .retired").click()`)
		b.expect(names, "wiki")
		b.expect(`$$(".tools nav a").map(e => e.innerText)`, "all 2,blocked 1,pending 0,ready 0,retired 1")
	})

	run("a grant on a schema or a prefix shows on what lies within it", func(*testing.T) {
		read := []string{"read"}
		for container, c := range map[tenant.Container]struct {
			wide, narrow []tenant.Grant
			want         string
		}{
			{Database: "acme"}: {
				[]tenant.Grant{{Schema: "public", Privileges: []string{"select"}}},
				[]tenant.Grant{{Table: "a", Privileges: []string{"insert"}}, {Schema: "audit", Table: "b", Privileges: []string{"insert"}}},
				"all of database acme|–,schema public|select,table audit.b|–,table a|via select",
			},
			{Prefix: "/acme/"}: {
				[]tenant.Grant{{Prefix: "/acme/a/", Privileges: read}},
				[]tenant.Grant{{Prefix: "a/b/", Privileges: read}, {Prefix: "c/", Privileges: read}},
				"all of prefix /acme/|–,prefix a/|read,prefix a/b/|via read,prefix c/|–",
			},
		} {
			update := fleet(1)
			record := update.Records[0]
			record.Container = container
			record.Users = []tenant.UserRecord{{Declared: tenant.User{Name: "wide", Grants: c.wide}}, {Declared: tenant.User{Name: "narrow", Grants: c.narrow}}}
			b.open(site(update) + "/tenant?name=acme")
			b.expect(`$$("#access tbody tr").map(r => r.cells[0].innerText + "|" + r.cells[1].innerText)`, c.want)
		}
	})

	run("a routine shows only what lets a user run it", func(*testing.T) {
		for store, reader := range map[string]string{"pg": "via readonly, unless SECURITY DEFINER", "my": "–"} {
			update := fleet(1)
			record := update.Records[0]
			record.Spec.Store, update.Statuses[0].Store = store, store
			record.Users = []tenant.UserRecord{
				{Declared: tenant.User{Name: "reader", Access: tenant.ReadOnly}},
				{Declared: tenant.User{Name: "wide", Grants: []tenant.Grant{{Privileges: []string{"select", "execute"}}}}},
				{Declared: tenant.User{Name: "narrow", Grants: []tenant.Grant{{Routine: "pay", Privileges: []string{"execute"}}}}},
			}
			b.open(site(update) + "/tenant?name=acme")
			b.expect(`$$("#access tbody tr:last-child td").map(c => c.innerText.trim()).join("|")`, reader+"|via execute|execute")
		}
	})

	run("people's text stays text", func(*testing.T) {
		const markup = `<img src=x>"&../`
		update := fleet(1)
		update.Source.Author = markup
		update.Statuses = []tenant.Status{{Name: markup, State: tenant.StateBlocked, Message: markup + "\u202e"}}
		b.open(site(update))
		b.expect(`[$$("main img").length, $("#tenants .message").innerText]`, "0,"+markup+`\u202e`)
		b.follow(`$("#tenants a").click()`)
		b.expect(`[$$("main img").length, $("h1").firstChild.data.trim()]`, "0,"+markup)
	})

	run("it is legible in light and dark, wide and narrow, with nothing from outside", func(t *testing.T) {
		for name, url := range map[string]string{"few": few, "many": many, "tenant": few + "/tenant?name=acme"} {
			b.open(url)
			b.expect(`performance.getEntriesByType("resource").every(r => r.name.startsWith(location.origin))`, "true")
			backgrounds := map[string]bool{}
			for _, scheme := range []string{"light", "dark"} {
				for _, width := range []int{390, 1180} {
					b.emulate(width, scheme)
					b.expect("document.documentElement.scrollWidth <= innerWidth", "true")
					if *screenshots != "" {
						b.screenshot(*screenshots, fmt.Sprintf("%s-%s-%d", name, scheme, width))
					}
				}
				b.expect("Math.min(4.5, "+contrast+")", "4.5")
				backgrounds[b.eval("getComputedStyle(document.body).backgroundColor")] = true
			}
			if len(backgrounds) != 2 {
				t.Errorf("%s: light and dark have the backgrounds %v", name, backgrounds)
			}
		}
	})
}
