package directory

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Voters lists the members of etcd that have a vote, by name. It asks only the member in use.
func (d *Directory) Voters(ctx context.Context) (names []string) {
	_ = d.attempt(ctx, attemptTimeout, func(ctx context.Context) error { // without etcd there are none to show
		list, err := d.client.MemberList(ctx, clientv3.WithSerializable())
		for i := 0; err == nil && i < len(list.Members); i++ {
			if !list.Members[i].IsLearner {
				names = append(names, list.Members[i].Name)
			}
		}
		return err
	})
	return names
}

// RemoveVoter removes the member of etcd that a node ran, if it ran one.
func (d *Directory) RemoveVoter(ctx context.Context, node string) error {
	err := d.retry(ctx, attemptTimeout, func(ctx context.Context) error {
		list, err := d.client.MemberList(ctx)
		for i := 0; err == nil && i < len(list.Members); i++ {
			if list.Members[i].Name == node {
				_, err = d.client.MemberRemove(ctx, list.Members[i].ID)
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUncertain, err)
	}
	return nil
}
