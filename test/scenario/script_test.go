package scenario

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	steps, err := parse("# why\r\n\r\nsend q m9..m11 a.b=1 a.c=@dead d=text => x1..x2\r\npurge q")
	require.NoError(t, err)
	require.Equal(t, []step{
		{line: 3, verb: "send", subject: "q", names: []string{"m9", "m10", "m11"}, fields: []string{"a.b=1", "a.c=@dead", "d=text"}, want: "x1 x2"},
		{line: 4, verb: "purge", subject: "q", want: "ok"},
	}, steps)
	request, err := json.Marshal(steps[0].request("own-"))
	require.NoError(t, err)
	require.JSONEq(t, `{"a": {"b": 1, "c": "own-dead"}, "d": "text"}`, string(request))

	_, err = parse("put q\nsned q a")
	require.ErrorContains(t, err, "line 2")
}

func FuzzParse(f *testing.F) {
	f.Add("send q m1..m3 a.b=1 a=@x => ok")
	f.Fuzz(func(t *testing.T, script string) {
		steps, _ := parse(script)
		for _, s := range steps {
			_, err := json.Marshal(s.request(""))
			require.NoError(t, err)
		}
	})
}
