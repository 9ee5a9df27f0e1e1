package cold

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/tierq/tierq/message"
)

// FindSetAside returns the name of a set-aside file that may hold some of a queue's messages, or nothing.
// It judges a segment by the numbers in its name, and suspects any other file from the queue's folders.
func (a *Archive) FindSetAside(ctx context.Context, q message.QueueRef, sought func(first, last message.Seq) bool) (string, error) {
	folder := "/" + folderName(q.Tenant) + "/" + folderName(q.Name) + "/"
	for name, err := range a.objects.List(ctx, asideFolder) {
		if err != nil {
			return "", fmt.Errorf("list the set-aside files: %w", err)
		}
		var (
			id          uint64
			first, last message.Seq
		)
		if _, err := fmt.Sscanf(path.Base(name), "%16x-%20d-%20d", &id, &first, &last); err != nil {
			if strings.Contains(name, folder) || strings.Contains(name, q.ID.String()) {
				return name, nil
			}
		} else if message.QueueID(id) == q.ID && !strings.HasSuffix(name, sidecarSuffix) && sought(first, last) {
			return name, nil
		}
	}
	return "", nil
}
