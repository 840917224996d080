package text

import "testing"

func TestPrintableEscapesOnlyWhatATerminalWouldActOn(t *testing.T) {
	for typed, want := range map[string]string{
		`Größe "名" \n`: `Größe "名" \n`, "a\r\nb\t": `a\r\nb\t`, "\x1b[2J\u009b": `\x1b[2J\u009b`, "\u202egnp\u2028": `\u202egnp\u2028`, "\xff": `\ufffd`,
	} {
		if got := Printable(typed); got != want {
			t.Errorf("%q gives %s", typed, got)
		}
	}
}
