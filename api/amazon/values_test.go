package amazon

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzIsText(f *testing.F) {
	for _, seed := range []string{"", "plain words, long enough", "1234567\x1f", " \x00      ", "\t\n\r\x7f\ufffd😀", "1234567\xff", "\uffff", "\xed\xa0\x80"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want := utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
			return r < ' ' && !strings.ContainsRune("\t\n\r", r) || r == 0xfffe || r == 0xffff
		})
		require.Equal(t, want, IsText(text))
		require.True(t, IsText(AsText(text)))
	})
}
