package amazon

import (
	"cmp"
	"regexp"
	"strings"
	"unicode"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/broker/fault"
)

// Terms is one service's words for the errors of the broker.
type Terms struct {
	Messages map[fault.Code]string // these replace the texts whose advice applies only to the native API
	Names    map[string]string     // the service's name for each native name
}

var commonMessages = map[fault.Code]string{
	exchange.Unauthenticated: "The request must be signed with the id and secret of a tierq key.",
	exchange.UnknownKey:      "The access key id or the token is wrong, or has been revoked, or is suspended after a restore.",
}

// termPattern matches a word. It also matches a whole quoted text, so that the user's own words are never translated.
var termPattern = regexp.MustCompile(`"(?:\\.|[^"\\])*"|[\w-]+(?:\.\w+)?`)

// batchIndex matches the start of an error about one message of a native send. Amazon names an entry by its Id, so this is dropped.
var batchIndex = regexp.MustCompile(`^messages\[\d+\]: `)

// Explain rewrites an error text of the broker or of package exchange as a sentence with the service's names.
func (t Terms) Explain(code fault.Code, detail string) string {
	if message := cmp.Or(t.Messages[code], commonMessages[code]); message != "" || detail == "" {
		return message
	}
	detail = batchIndex.ReplaceAllString(detail, "")
	keepsCase := strings.HasPrefix(detail, "tierq") || strings.ContainsFunc(t.Names[termPattern.FindString(detail)], unicode.IsUpper)
	detail = termPattern.ReplaceAllStringFunc(detail, func(word string) string { return cmp.Or(t.Names[word], word) })
	if first := detail[0]; first >= 'a' && first <= 'z' && !keepsCase {
		detail = string(first-'a'+'A') + detail[1:]
	}
	return strings.TrimSuffix(detail, ".") + "."
}
