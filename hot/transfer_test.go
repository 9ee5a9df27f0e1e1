package hot_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/hottest"
	"github.com/tierq/tierq/message"
)

func TestACopyLoadsOnceWhereverItIsInterrupted(t *testing.T) {
	ctx, server := t.Context(), hottest.Start(t)
	from := hottest.Open(t, server, "from")
	_, err := from.TakeOver(ctx, "store", 1<<50)
	require.NoError(t, err)
	var blocks []hot.Block
	for i, size := range []int{small, large, 700 << 10, small, 700 << 10, large, small} {
		blocks = append(blocks, block(message.Seq(i+1), size))
		require.NoError(t, from.Commit(ctx, commit(uint64(i+1), blocks[i])))
	}
	require.NoError(t, from.Trim(ctx, 4))
	require.NoError(t, from.SwapManifest(ctx, 1, []byte("\xffmanifest")))
	var saved bytes.Buffer
	require.NoError(t, from.Save(ctx, &saved))
	whole := saved.Bytes()

	const cuts = 8
	for i := range cuts + 1 {
		into := hottest.Open(t, server, fmt.Sprint("into", i))
		require.Error(t, into.Load(ctx, bytes.NewReader(whole[:(len(whole)-1)*i/cuts])))
		head, err := into.Head(ctx)
		require.NoError(t, err)
		require.Zero(t, head)

		require.NoError(t, into.Load(ctx, bytes.NewReader(whole)))
		_, err = into.TakeOver(ctx, "store", 1)
		require.NoError(t, err)
		requireBlocks(t, into, blocks...)
		records, err := journal(t, into, 4)
		require.NoError(t, err)
		require.Equal(t, []byte{5, 6, 7}, records)
		manifest, err := into.Manifest(ctx)
		require.NoError(t, err)
		require.Equal(t, "\xffmanifest", string(manifest))

		require.NoError(t, into.Drop(ctx, blocks[0].Ref, blocks[1].Ref))
		require.NoError(t, into.Load(ctx, bytes.NewReader(whole)), "a node that was slow")
		requireBlocks(t, into, blocks[2:]...)
		require.NoError(t, into.Commit(ctx, commit(8)))
	}

	client := hottest.Client(t, server)
	require.NoError(t, client.Del(ctx, client.Keys(ctx, "tierq:{from}:large:*").Val()[0]).Err())
	require.ErrorIs(t, from.Save(ctx, &saved), hot.ErrDamaged)
}

func FuzzParseFormerGroup(f *testing.F) {
	for address, name := range map[string]string{
		"redis+sentinel://a:1,b:2/g": "g", "rediss+sentinel://u:p%40ss@[::1]:1,b:2/my-group?sentinel_password=x": "my-group",
		"redis://a:1/g": "", "redis+sentinel://a:1": "", "redis+sentinel://:p/ss@a:1/g": "",
	} {
		group, err := hot.ParseFormerGroup(address)
		require.Equal(f, name, group.Name)
		require.Equal(f, name == "", err != nil)
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		group, err := hot.ParseFormerGroup(address)
		require.Equal(t, group.Name == "", err != nil)
	})
}
