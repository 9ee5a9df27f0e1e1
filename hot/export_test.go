package hot

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// CheckReplicatedVersion judges a server of a group that reports the given version.
func CheckReplicatedVersion(version string) error {
	info := redis.NewInfoCmd(context.Background())
	info.SetVal(map[string]map[string]string{"Server": {"redis_version": version}})
	return checkKind(info, oldestReplicated)
}
