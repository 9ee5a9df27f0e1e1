package directory

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/auth"
)

func TestASuspensionInManyStepsLosesNoKey(t *testing.T) {
	const keys = 2*MaxChanges + 7
	access, changes := auth.Records{}, auth.Records{}
	for i := range keys {
		access[fmt.Sprint("live/", i)] = []byte("key")
		changes[fmt.Sprint("live/", i)], changes[fmt.Sprint("suspended/", i)] = nil, []byte("key")
	}
	for isMarked := true; isMarked; {
		var c Change
		require.NoError(t, suspension{access, &c}.Write(changes))
		require.LessOrEqual(t, len(c.ops), MaxChanges+1)
		for _, op := range c.ops {
			if key := string(op.KeyBytes()); key == suspendKey {
				isMarked = false
			} else if name := key[len(accessKey):]; op.IsDelete() {
				delete(access, name)
			} else {
				access[name] = changes[name]
			}
		}
		for i := range keys {
			isLive, isSuspended := access[fmt.Sprint("live/", i)] != nil, access[fmt.Sprint("suspended/", i)] != nil
			require.True(t, isLive && isMarked || !isLive && isSuspended, i)
		}
	}
}
