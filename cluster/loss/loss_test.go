package loss

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/message"
)

func TestTheLastReportHasTheWorstOfEachPartitionAsFirstStored(t *testing.T) {
	folder, err := cold.OpenFolder(t.TempDir())
	require.NoError(t, err)
	at := func(second int64) time.Time { return time.Unix(second, 0).UTC() }
	save := func(id, part string, queues ...Queue) {
		require.NoError(t, Report{Recovery: id, Queues: queues}.Save(t.Context(), folder, part))
	}
	dropped := Queue{Name: "q", Missing: 7, Dropped: true}
	save("1", "s0", Queue{Name: "earlier"})
	save("2", "s0", Queue{Name: "q", SendsFrom: at(1), AcksFrom: at(4), Missing: 2}, dropped)
	save("2", "s1", Queue{Name: "q", SendsFrom: at(2), AcksFrom: at(3), Missing: 3, KeptHot: true})
	save("2", "s0", Queue{Name: "q", SendsFrom: at(9), AcksFrom: at(9)})
	got, err := Last(t.Context(), folder)
	require.NoError(t, err)
	require.Equal(t, []Queue{{Name: "q", SendsFrom: at(1), AcksFrom: at(3), Missing: 5}, dropped}, got.Queues)

	require.NoError(t, folder.Put(t.Context(), Folder+"/3/s0.json", func(w io.Writer) error {
		_, err := io.WriteString(w, `{"format": 2}`)
		return err
	}))
	_, err = Last(t.Context(), folder)
	require.ErrorIs(t, err, message.ErrNewerFormat)
}
