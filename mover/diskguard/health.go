package diskguard

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/tierq/tierq/internal/health"
)

// Findings reports each disk that is full, or has less than a tenth of its size left above the reserve.
func (g *Guard) Findings() (found []health.Finding) {
	for _, v := range g.Volumes() {
		switch {
		case v.Refusing:
			found = append(found, v.finding(health.DiskFull, "full, so sends are refused"))
		case v.Low:
			found = append(found, v.finding(health.DiskLow, "too full for the archive, so messages stay in the warm tier"))
		case v.Free-v.Reserve < v.Total/10:
			found = append(found, v.finding(health.DiskLow, "nearly full"))
		}
	}
	return found
}

func (v Volume) finding(code health.Code, state string) health.Finding {
	size := func(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
	room := fmt.Sprintf("%s of %s is free, and the reserve is %s", size(v.Free), size(v.Total), size(v.Reserve))
	return health.Found(code, v.Folder, "The disk under %s is %s: %s.", v.Folder, state, room)
}
