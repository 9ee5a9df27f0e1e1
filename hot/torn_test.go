package hot_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/hottest"
)

func TestRedisStartsAfterATornWrite(t *testing.T) {
	for _, landed := range []string{"", "*3\r\n$3\r\nSET\r\n$4\r\nkept\r\n$100\r\nhalf"} {
		options := hot.ServerOptions{Dir: t.TempDir()}
		server, err := hot.StartServer(t.Context(), options)
		require.NoError(t, err)
		require.NoError(t, hottest.Client(t, server).Set(t.Context(), "kept", "confirmed", 0).Err())
		require.NoError(t, server.Close())

		file, err := os.OpenFile(filepath.Join(options.Dir, "appendonlydir", "appendonly.aof.1.incr.aof"), os.O_APPEND|os.O_WRONLY, 0)
		require.NoError(t, err)
		_, err = file.WriteString(landed + strings.Repeat("\x00", 100_000))
		require.NoError(t, err)
		require.NoError(t, file.Close())

		server, err = hot.StartServer(t.Context(), options)
		require.NoError(t, err)
		require.Equal(t, "confirmed", hottest.Client(t, server).Get(t.Context(), "kept").Val())
		require.NoError(t, server.Close())
	}
}
