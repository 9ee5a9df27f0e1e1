package auth_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/internal/stored"
)

func TestAChosenAccountIsStoredAndStaysUnique(t *testing.T) {
	c, s := setUp(t)
	taken := auth.Tenant{Name: "later"}.AccountNumber()
	_, err := open(t, c).ConfigureTenant("shop", &taken, func(*auth.Quota) {})
	require.NoError(t, err)

	r := open(t, c)
	require.Equal(t, taken, r.AccountOf("shop"))
	_, err = r.CreateKey(auth.Key{Tenant: "later", CreatedBy: auth.LocalID})
	require.ErrorContains(t, err, "belongs to the tenant shop")

	records, err := s.Load()
	require.NoError(t, err)
	require.Equal(t, stored.Encode(2), records[auth.FormatRecord])
	require.NoError(t, auth.CheckAccounts(records))
	records[auth.TenantRecord+"later"] = stored.Encode(auth.Tenant{Name: "later"})
	require.ErrorIs(t, auth.CheckAccounts(records), auth.ErrConflict)
}
