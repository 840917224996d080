package yamlx

import (
	"strconv"
	"strings"
)

// longestWord is the most of a person's text that a message repeats.
const longestWord = 80

// Quote shows a person's text in a message, escaped and of bounded length.
func Quote(word string) string {
	if len(word) > longestWord {
		word = strings.ToValidUTF8(word[:longestWord], "") + "..."
	}
	return strconv.Quote(word)
}

// Suggest returns `; did you mean "x"?` if word looks like a misspelling of a candidate, or else nothing.
func Suggest(word string, candidates []string) string {
	if closest := Closest(word, candidates); closest != "" {
		return "; did you mean " + Quote(closest) + "?"
	}
	return ""
}

// Closest returns the candidate that word is most likely a misspelling or the start of, or else nothing.
func Closest(word string, candidates []string) string {
	if len(word) > longestWord {
		return ""
	}
	word = squash(word)
	closest, least := "", min(len(word)/3, 2)+1
	for _, candidate := range candidates {
		if d := distance(word, squash(candidate)); d < least {
			closest, least = candidate, d
		}
	}
	for _, candidate := range candidates {
		if closest == "" && len(word) > 4 && strings.HasPrefix(squash(candidate), word) {
			closest = candidate
		}
	}
	return closest
}

func squash(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(word))
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, last, row = last, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := last[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, last[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
