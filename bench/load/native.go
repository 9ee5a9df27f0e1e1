package load

import (
	"context"

	"github.com/tierq/tierq/bench/driver"
)

// native is a driver whose clients use tierq's JSON API in a way that a workload sets.
type native struct {
	driver.Driver
	open func() *driver.Conn
}

// useNative sends the run's further traffic over connections from open.
func (r *run) useNative(open func() *driver.Conn) { r.driver = native{r.tierq, open} }

func (d native) Producer(context.Context) (driver.Producer, error) { return d.open(), nil }

func (d native) Consumer(_ context.Context, batch int) (driver.Consumer, error) {
	return d.open().Taking(batch), nil
}

func (d native) Depth(ctx context.Context) (int64, error) {
	conn := d.open()
	defer conn.Close()
	return conn.Depth(ctx)
}
