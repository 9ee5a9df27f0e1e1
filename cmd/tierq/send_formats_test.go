package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/tierq/tierq/client"
)

func fileOf(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// bodiesOf stops at the first error.
func bodiesOf(format inputFormat, input string, o inputOptions) (bodies []string, err error) {
	for e, err := range format(strings.NewReader(input), o) {
		if err != nil {
			return bodies, fmt.Errorf("%d: %w", e.line, err)
		}
		bodies = append(bodies, string(e.Body))
	}
	return bodies, nil
}

// asPeopleSave returns the same text with other line endings and encodings.
func asPeopleSave(t *testing.T, clean string) []string {
	t.Helper()
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	return []string{clean, crlf, "\ufeff" + crlf, utf16, strings.ReplaceAll(clean, "\n", "\r"), "\n \n" + clean + "\n\n", strings.TrimSuffix(clean, "\n")}
}

var fromTheStart = inputOptions{first: 1}

func TestTheDefaultFormatSendsNothingOfAFileWhoseRecordsSpanLines(t *testing.T) {
	_, q := serveQueue(t)
	for input, want := range map[string]string{
		"id,note\n" + strings.Repeat("1,short\n", 3000) + "2,\"two\n\nlines\"\n":             "line 3002: the input looks like CSV",
		"id;note;n\n1;\"say \"\"hi\"\"\nand go\";2\n":                                        "--format csv",
		"note\n\"two\nlines\"\n":                                                             "--format csv",
		"<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?>\n<order id=\"1\"/>\n":               "--format whole",
		"<order>first\n  <item/>\n</order>\n":                                                "XML",
		"<!DOCTYPE html>\n<p>one<br>\n<p>two\n":                                              "--format whole",
		"<orders>\n" + strings.Repeat("<order>"+strings.Repeat("x", 9000)+"</order>\n", 900): "XML",
		"{\"order\": 1,\n \"items\": []}\n":                                                  "JSON",
		"[{\"order\": 1},\n {\"order\": 2}]\n":                                               "JSON",
		"{}\n{\n  \"order\": 2\n}\n":                                                         "line 2: the input looks like JSON",
		"{\n  \"Messages\": [{\"Body\": \"not from SQS\"}]\n}\n":                             "JSON",
	} {
		_, err := run(t, "send q --file "+fileOf(t, input))
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "Nothing was sent")
		require.Equal(t, exitBadInput, exitStatus(err))
	}
	require.Zero(t, statsOf(t, q).Totals.Sent)

	_, err := feed(t, "id,note\n1,\"two\nlines\"\n", "send q")
	require.ErrorContains(t, err, "line 2: the input looks like CSV")
	require.ErrorContains(t, err, "Confirmed: line 1")
}

func TestLinesThatAreOnlyBrokenOrOddAreStillBodies(t *testing.T) {
	for _, lines := range [][]string{
		{`{"order":`, `{"order":2}`, `{"order":3,"no`, `{"order":4,`, `[1,`, `{"order":5}`, `{"order":6}`},
		{`"never closed`, `{"a":"b"}`, `a 5" disk`, `1,"open`, `and "more" text`, `"last`},
		{`<order id="1"/>`, `<order id="2"/>`},
		{`<?xml version="1.0"?><a/>`, `<?xml version="1.0"?><b/>`},
		{`<34>Jan 15 host up`, `[warn] disk`, `<ada> hello`},
		{`{"Messages":[{"Body":"x"}]}`, `{"Messages":[]}`},
		{`{}`, `{"Messages":[{"Body":"x","ReceiptHandle":"r"}]}`},
	} {
		bodies, err := bodiesOf(defaultFormat, strings.Join(lines, "\n"), fromTheStart)
		require.NoError(t, err)
		require.Equal(t, lines, bodies)
	}
}

func TestFormatWholeSendsTheInputAsOneMessage(t *testing.T) {
	_, q := serveQueue(t)
	const document = "\ufeff<a>\r\n\n\xff</a>\n"
	for _, want := range []string{"sent 1 message to q\n", "tierq: left out 1 message that had been stored before\nsent 0 messages to q\n"} {
		require.Equal(t, want, mustRun(t, "send q --format whole --dedup-id d --file "+fileOf(t, document)))
	}
	require.Equal(t, document+"\n", mustRun(t, "receive q --raw"))
	mustFail(t, "send q --format whole --file "+fileOf(t, strings.Repeat("x", maxMessageBytes+1)), exitBadInput, "at most 1.0 MiB\nNothing was sent")
	require.Zero(t, statsOf(t, q).Ready)
}

func TestFormatCSVSendsAJSONObjectOfEachRow(t *testing.T) {
	const clean = "id,note\n007,\"two\n\n\"\"lines\"\", é\"\n8,\n"
	want := []string{`{"id":"007","note":"two\n\n\"lines\", é"}`, `{"id":"8","note":""}`}
	for _, input := range append(asPeopleSave(t, clean),
		"id;note\n007;\"two\n\n\"\"lines\"\", é\"\n8;\n", "sep=;\nid;note\n007;\"two\n\n\"\"lines\"\", é\"\n8;\n",
		",,\n id , note,\n007,\"two\n\n\"\"lines\"\", é\",\n,,\n8,,\n",
	) {
		bodies, err := bodiesOf(readCSV, input, fromTheStart)
		require.NoError(t, err, "%q", input)
		require.Equal(t, want, bodies, "%q", input)
	}
	for input, want := range map[string]string{
		"Orders\nid,note\n1,a\n":  `2: it has a value in column 2, which has no name`,
		"Orders,\nid,note\n1,a\n": `starts with "Orders"`,
		"a,b\n\n1\n":              "3: it has 1 columns",
		"a,a\n1,2\n":              "two columns",
		"a;b,c\n1;2\n":            "--delimiter",
		"a,b\n1,2\na,b\n":         "3: it repeats the header",
		"\na,b\n1,\"open\n2,x\n":  "3: it is not valid CSV",
		"a,b\n1,caf\xe9\n":        "UTF-8",
		"a\n\"" + strings.Repeat(strings.Repeat("x", 9999)+"\n", 800): "too long",
	} {
		_, err := bodiesOf(readCSV, input, fromTheStart)
		require.ErrorContains(t, err, want)
		require.Equal(t, exitBadInput, exitStatus(err))
	}

	serveQueue(t)
	const input = "a;b,c\n\"1\n2\";3\n4;5\"\n6;7\n"
	_, err := feed(t, input, "send q --format csv --delimiter ;")
	require.ErrorContains(t, err, "leave it out with --resume 5")
	mustSend(t, input, "q --format csv --delimiter ; --resume 5")
	require.Equal(t, `{"a":"1\n2","b,c":"3"}`+"\n"+`{"a":"6","b,c":"7"}`+"\n", mustRun(t, "receive q"))
}

func FuzzCSVCellsArriveAsTheyWere(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		var cell strings.Builder
		for range random.IntN(8) {
			cell.WriteString([]string{"\n", `"`, ",", ";", " ", "é", `\`, "\t"}[random.IntN(8)])
		}
		f.Add(cell.String())
	}
	f.Fuzz(func(t *testing.T, cell string) {
		for _, format := range []inputFormat{readCSV, readSQS, defaultFormat} { // none may panic on any text
			_, _ = bodiesOf(format, cell, fromTheStart)
		}
		if !isText([]byte(cell)) || strings.ContainsAny(cell, "\r\ufeff") {
			return
		}
		var table bytes.Buffer
		require.NoError(t, csv.NewWriter(&table).WriteAll([][]string{{"id", "cell"}, {"1", cell}}))
		bodies, err := bodiesOf(readCSV, table.String(), fromTheStart)
		require.NoError(t, err)
		var row map[string]string
		require.NoError(t, json.Unmarshal([]byte(strings.Join(bodies, "")), &row))
		require.Equal(t, map[string]string{"id": "1", "cell": cell}, row)

		_, err = bodiesOf(defaultFormat, table.String(), fromTheStart)
		require.Equal(t, strings.Contains(cell, "\n"), err != nil, "refused")
	})
}

const sqsOutput = `{
    "Messages": [
        {
            "MessageId": "5fea7756-0ea4-451a-a703-a558b933e274",
            "ReceiptHandle": "AQEB1",
            "Body": "two\nlines",
            "Attributes": {"SentTimestamp": "1800000000000", "MessageGroupId": "g"},
            "MessageAttributes": {
                "kind": {"StringValue": "order", "DataType": "String"},
                "n": {"StringValue": "7", "StringListValues": [], "DataType": "Number"},
                "b": {"BinaryValue": "/gE=", "DataType": "Binary"}
            }
        },
        {
            "ReceiptHandle": "AQEB2",
            "Body": "/wA=",
            "MessageAttributes": {"tierq.body-encoding": {"StringValue": "base64", "DataType": "String"}}
        }
    ]
}
`

func TestTheOutputOfTheAWSCLIIsSentAsItsMessages(t *testing.T) {
	var compact bytes.Buffer
	require.NoError(t, json.Compact(&compact, []byte(sqsOutput)))
	list := strings.TrimSuffix(strings.TrimPrefix(compact.String(), `{"Messages":`), "}")
	for _, input := range append(asPeopleSave(t, sqsOutput), compact.String(), list, sqsOutput+"{}\n{\"Messages\": []}") {
		for _, format := range []inputFormat{defaultFormat, inputFormats["jsonl"], readSQS} {
			bodies, err := bodiesOf(format, input, fromTheStart)
			require.NoError(t, err)
			require.Equal(t, []string{"two\nlines", "\xff\x00"}, bodies)
		}
	}
	bodies, err := bodiesOf(defaultFormat, "{\n    \"Messages\": []\n}\n", fromTheStart)
	require.NoError(t, err)
	require.Empty(t, bodies)
	for _, broken := range []string{sqsOutput[:len(sqsOutput)-4], sqsOutput + `{"QueueUrls": []}`, sqsOutput + `[{"MessageId": "1"}]`} {
		_, err := bodiesOf(defaultFormat, broken, fromTheStart)
		require.ErrorContains(t, err, "3: it is not as")
	}

	_, q := serveQueue(t)
	mustSend(t, sqsOutput, "q")
	mustSend(t, sqsOutput+sqsOutput, "q --resume 4")
	messages, _, err := q.Receive(t.Context(), client.ReceiveOptions{Max: 10})
	require.NoError(t, err)
	require.Len(t, messages, 3)
	for _, m := range messages {
		if m.Group != "g" {
			require.Equal(t, "\xff\x00", string(m.Body))
			require.Empty(t, m.Attributes)
			continue
		}
		require.Equal(t, []client.Attribute{{Name: "b", Type: "Binary", Value: "\xfe\x01"}, {Name: "kind", Value: "order"}, {Name: "n", Type: "Number", Value: "7"}}, m.Attributes)
	}
}
